package gru

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/gates"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

const (
	// leastSlab is the fewest rows worth a thread, which must read all the recurrent weights.
	leastSlab = 4
	// fixedSlab is the rows of a slab where their number affects the bits.
	fixedSlab = 16
	// leastThreadedWork is the fewest multiply-adds worth waking threads for.
	leastThreadedWork = 1 << 18
	// leastSharedWidth is the least width at which idle threads gain from sharing each step's products.
	leastSharedWidth = 512
	// workBetweenChecks is the multiply-adds after which the threads meet, to see if the pass was cancelled.
	workBetweenChecks = 1 << 32
)

// A slab is some rows of the batch at one step. Rows don't depend on each other, so one thread takes
// a slab through step after step, and waits for no other.
type slab[T cpu.Float] struct {
	engine *cpu.Engine
	cell   gates.Cell[T]

	step, rank     int // rank is that of its first row
	rows, previous cpu.Matrix[T]
}

// slabBounds cuts the batch's ranks into slabs.
func (p *pass[T]) slabBounds() []int {
	_, single := any(T(0)).(float32)
	switch {
	case !p.reusesWeights() || p.flops(p.Width)/2 < leastThreadedWork:
		return p.cutEvenly(1)
	case single && p.engine.Name() != simd.Portable: // A row's bits from a packed product don't depend on the other rows.
		return p.cutEvenly(min(p.engine.Threads(), p.batch()/leastSlab))
	}
	return p.cutEvenly(p.batch() / fixedSlab)
}

// eachStep calls fn for each slab at each step at which it has live rows, in order or backwards.
func (p *pass[T]) eachStep(backwards bool, fn func(*slab[T])) {
	bounds := p.slabBounds()
	slabs := make([]slab[T], len(bounds)-1)
	inner := p.engine
	if 2*len(slabs) > inner.Threads() || p.Width < leastSharedWidth {
		inner = inner.Serial()
	}
	cell := gates.New[T](p.Config, inner.Set())
	for i := range slabs {
		slabs[i] = slab[T]{engine: inner, cell: cell.WithScratch(tape.Temp[T](p.call, gates.ScratchSlots*p.Width)), rank: bounds[i]}
	}
	stretch := int(min(workBetweenChecks/(3*float64(p.batch())*float64(p.Width)*float64(p.Width)), 1<<14)) + 1
	for first := 0; first < p.longest(); first += stretch {
		p.call.CheckCancelled()
		p.engine.Run(len(slabs), func(i int) {
			s := slabs[i] // a copy, which shares no cache line with another thread's
			for n := first; n < min(first+stretch, p.longest()); n++ {
				s.step = n
				if backwards {
					s.step = p.longest() - 1 - n
				}
				if count := min(bounds[i+1], p.live(s.step)) - s.rank; count > 0 {
					at := p.start[s.step] + s.rank
					s.rows, s.previous = rowsOf(p.rows, at, count), rowsOf(p.previous, at, count)
					fn(&s)
				}
			}
		})
	}
}
