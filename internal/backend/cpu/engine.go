// Package cpu does threaded arithmetic on plain slices.
//
// It cuts each operation into tasks for package workers, and each task runs the
// loops of package simd. Unless a function says otherwise:
//
//   - It gives the same bits for any number of threads. Each output has one
//     owner, and sums run over pieces that depend on the shape alone.
//   - Its inputs may be empty.
//   - add means += rather than =. Without it the output's old contents are never read.
//   - An elementwise or row-wise output may be the very slice of an input.
//   - Lengths that don't fit together are the caller's bug, and panic.
package cpu

import (
	"cmp"
	"fmt"
	"os"
	"runtime"

	"gonum.org/v1/gonum/blas"

	"github.com/gradus-ml/gradus/internal/backend/cpu/mixed"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/backend/cpu/workers"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Float is an element type that has arithmetic.
type Float = simd.Float

// MaxThreads is the most threads that an engine may have.
const MaxThreads = 4096

// setVariable names the environment variable that forces a kernel set.
const setVariable = "GRADUS_KERNEL"

// Options configures an Engine. The zero value suits most uses.
type Options struct {
	Threads int           // 0 means every CPU that the process may use
	Team    *workers.Team // if not nil, in place of Threads
	Set     string        // empty means $GRADUS_KERNEL, or else the best that the processor can run
	BLAS    blas.Float32  // if not nil, does the float32 products of Multiply
	Mixed   bool          // does large float32 products in int16, where that is faster
	Warn    func(string)  // nil means standard error
}

// An Engine holds the threads, the buffers and the kernel set that operations run on.
// It is safe for concurrent use, and needs no closing.
type Engine struct {
	set    *simd.Set
	blas   blas.Float32
	pool   *pool.Pool
	team   *workers.Team
	serial *Engine
	mixed  *mixed.Kernels // nil for float32 products
	exact  *Engine
}

// New returns an engine, or an error if the options ask for what this machine can't do.
func New(o Options) (*Engine, error) {
	if o.Threads < 0 || o.Threads > MaxThreads {
		return nil, fmt.Errorf("can't use %d threads: choose from 1 to %d, or 0 for every CPU", o.Threads, MaxThreads)
	}
	if o.Threads == 0 {
		o.Threads = min(runtime.GOMAXPROCS(0), MaxThreads)
	}
	set, err := selectSet(o.Set)
	if err != nil {
		return nil, err
	}
	if o.Warn != nil {
		set.Warn = o.Warn
	}
	if set.Warning != "" {
		set.Warn(set.Warning)
	}
	team := cmp.Or(o.Team, workers.New(o.Threads))
	e := withSerial(Engine{set: set, blas: o.BLAS, pool: pool.New(), team: team})
	if o.Mixed && o.BLAS == nil {
		fast := *e
		if fast.mixed = mixed.For(set); fast.mixed != nil {
			exact := e
			e = withSerial(fast)
			e.exact, e.serial.exact = exact, exact.serial
		}
	}
	return e, nil
}

func withSerial(e Engine) *Engine {
	serial := e
	serial.team = workers.New(1)
	serial.serial, e.serial = &serial, &serial
	serial.exact, e.exact = &serial, &e
	return &e
}

func selectSet(name string) (*simd.Set, error) {
	if name != "" {
		return simd.Select(name)
	}
	set, err := simd.Select(os.Getenv(setVariable))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setVariable, err)
	}
	return set, nil
}

// Name returns the name of the kernel set, such as "avx2".
func (e *Engine) Name() string { return e.set.Name }

// Mixed returns the name of the int16 kernels, or "" if all products are float32.
func (e *Engine) Mixed() string {
	if e.mixed == nil {
		return ""
	}
	return e.mixed.Name
}

// Exact returns an engine with the same threads and pool, all of whose products are float32.
func (e *Engine) Exact() *Engine { return e.exact }

// Threads returns how many threads share an operation.
func (e *Engine) Threads() int { return e.team.Threads() }

// Pool returns the engine's buffers.
func (e *Engine) Pool() *pool.Pool { return e.pool }

// Set returns the engine's single-threaded loops.
func (e *Engine) Set() *simd.Set { return e.set }

// Serial returns an engine with the same set and pool and one thread, for use inside a task.
func (e *Engine) Serial() *Engine { return e.serial }

// Run calls fn for every task from 0 to tasks-1, in parallel, and returns when all are done.
// Concurrent and nested calls are safe, and a panic in a task reaches the caller.
// Tasks must not wait for each other.
func (e *Engine) Run(tasks int, fn func(task int)) {
	e.team.Run(tasks, func(_, task int) { fn(task) })
}

// runEach is Run for tasks that can use threads themselves, and do if they are too few to keep all busy.
func (e *Engine) runEach(tasks int, fn func(e *Engine, task int)) {
	inner := e
	if tasks >= 2*e.Threads() {
		inner = e.serial
	}
	e.Run(tasks, func(task int) { fn(inner, task) })
}

// Split is Run over the pieces of the range from 0 to n. Every piece but the last has grain
// elements, so lo/grain numbers them.
func (e *Engine) Split(n, grain int, fn func(lo, hi int)) {
	size := max(grain, 1)
	e.team.Run(ceilDiv(n, size), func(_, task int) { fn(task*size, task*size+min(size, n-task*size)) })
}
