package cpu

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/core/pool"
)

// The sizes of a task, in elements. Each is a microsecond or two of work: far more than claiming
// the task costs, and little enough to give a hundred cores a share of one layer's activations.
const (
	lightGrain = 8192 // for loops that only move memory
	heavyGrain = 4096 // for loops with an exponential, or several passes
)

// How many tasks each thread gets, so that one which finishes early has something to steal.
const (
	fewTasks  = 4 // where each task repeats some work, or restarts a stream from memory
	manyTasks = 8
)

// lineValues is a whole number of cache lines of any Float.
const lineValues = 16

func ceilDiv(n, d int) int {
	if n <= 0 {
		return 0
	}
	return (n-1)/d + 1
}

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

// oddLines rounds n values up to an odd number of cache lines, so that data that far apart uses all of a cache's sets.
func oddLines(n int) int { return roundUp(n, lineValues) | lineValues }

// A cut divides a length into nearly equal parts that begin at multiples of a unit.
type cut struct{ length, unit, parts int }

// cutInto makes the given number of parts, or one for each unit if there are fewer.
func cutInto(length, unit, parts int) cut {
	return cut{length, unit, max(min(parts, ceilDiv(length, unit)), 1)}
}

// cutAtMost makes as few parts as keep each within limit, a multiple of unit.
func cutAtMost(length, unit, limit int) cut { return cutInto(length, unit, ceilDiv(length, limit)) }

func (c cut) part(i int) (lo, hi int) {
	if c.parts == 1 {
		return 0, c.length
	}
	units := ceilDiv(c.length, c.unit)
	each, extra := units/c.parts, units%c.parts
	return (i*each + min(i, extra)) * c.unit, min(((i+1)*each+min(i+1, extra))*c.unit, c.length)
}

// wantTasks returns how many tasks to make of work that could fill at most worthwhile of them.
// It depends on the number of threads, so it may only guide cuts that don't change bits.
func (e *Engine) wantTasks(each int, worthwhile float64) int {
	threads := e.Threads()
	if threads == 1 || worthwhile < 2 {
		return 1
	}
	tasks := int(min(worthwhile, float64(each*threads)))
	if tasks > threads {
		tasks -= tasks % threads
	}
	return tasks
}

// A scratch is working memory with a part for each worker. The pool hands the same buffer to the
// next operation, so a worker finds its part still in cache.
type scratch[T Float] struct {
	buffer []T
	each   int
}

func newScratch[T Float](e *Engine, each int) scratch[T] {
	each = roundUp(each, lineValues)
	return scratch[T]{pool.Get[T](e.pool, each*e.Threads()), each}
}

func (s scratch[T]) of(worker int) []T { return s.buffer[worker*s.each:][:s.each] }

func (s scratch[T]) release(e *Engine) { pool.Put(e.pool, s.buffer) }

// sumPieces adds up fn over the pieces of [Engine.Split], in their order.
func sumPieces(e *Engine, n, grain int, fn func(lo, hi int) float64) float64 {
	if n <= grain {
		return fn(0, n)
	}
	parts := pool.Get[float64](e.pool, ceilDiv(n, grain))
	defer pool.Put(e.pool, parts)
	e.Split(n, grain, func(lo, hi int) { parts[lo/grain] = fn(lo, hi) })
	total := 0.0
	for _, part := range parts {
		total += part
	}
	return total
}

// window returns s[lo:hi], or nil for an optional slice that is absent.
func window[T any](s []T, lo, hi int) []T {
	if len(s) == 0 {
		return nil
	}
	return s[lo:hi]
}

// sameLength panics unless all the lengths equal the first.
func sameLength(op string, want int, lengths ...int) {
	for _, length := range lengths {
		if length != want {
			panic(fmt.Sprintf("cpu: %s: a slice has %d values, not %d", op, length, want))
		}
	}
}

// optionalLength is sameLength for slices that may be absent.
func optionalLength(op string, want int, lengths ...int) {
	for _, length := range lengths {
		if length != 0 {
			sameLength(op, want, length)
		}
	}
}

// rowsOf returns how many rows of cols values make up length, and panics unless they do so exactly.
func rowsOf(op string, length, cols int) int {
	if length == 0 {
		return 0
	}
	if cols <= 0 || length%cols != 0 {
		panic(fmt.Sprintf("cpu: %s: %d values are not rows of %d", op, length, cols))
	}
	return length / cols
}

// rowGrain returns how many rows of cols values make a task of about grain elements.
func rowGrain(grain, cols int) int { return max(grain/max(cols, 1), 1) }
