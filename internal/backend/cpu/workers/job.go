package workers

import (
	"runtime"
	"sync/atomic"
)

// A job is one loop in progress. Jobs are reused, and a late helper may look at one at any time.
// That is safe because it reads fn only after claiming a task, and the loop that the task belongs
// to can't end before the helper reports it done.
type job struct {
	fn       func(worker, task int)
	spans    []span       // the unclaimed tasks, by worker
	used     atomic.Int32 // how many spans this loop filled
	failure  atomic.Pointer[failure]
	sleeping atomic.Bool
	wake     chan struct{}
	_        [cacheLine]byte
	pending  atomic.Int32 // tasks not yet reported done
	_        [cacheLine]byte
}

func newJob(threads int) *job {
	return &job{spans: make([]span, threads), wake: make(chan struct{}, 1)}
}

func (j *job) post(tasks int, fn func(worker, task int)) {
	used := min(tasks, len(j.spans))
	j.fn = fn
	j.pending.Store(int32(tasks))
	j.used.Store(int32(used))
	for i := range uint64(used) {
		lo, hi := i*uint64(tasks)/uint64(used), (i+1)*uint64(tasks)/uint64(used)
		j.spans[i].bounds.Store(lo<<32 | hi)
	}
}

// work runs the worker's own tasks from the front, then steals the others' from the back.
func (j *job) work(worker int) {
	claimed, returned := int32(0), false
	defer func() {
		if !returned {
			j.failure.CompareAndSwap(nil, &failure{recover()})
			claimed += j.discard()
		}
		j.report(claimed)
	}()
	used := int(j.used.Load())
	for i := range used {
		victim := (worker + i) % used
		for {
			task, ok := j.spans[victim].claim(victim == worker)
			if !ok {
				break
			}
			claimed++
			j.fn(worker, task)
		}
	}
	returned = true
}

// discard claims every task that is left and returns their number.
func (j *job) discard() (tasks int32) {
	for i := range j.spans {
		bounds := j.spans[i].bounds.Swap(0)
		tasks += int32(uint32(bounds) - uint32(bounds>>32))
	}
	return tasks
}

func (j *job) report(done int32) {
	if done > 0 && j.pending.Add(-done) == 0 && j.sleeping.Load() {
		select {
		case j.wake <- struct{}{}:
		default:
		}
	}
}

// sleep blocks until no task is pending. A wake-up may be left over from an earlier loop.
func (j *job) sleep() {
	j.sleeping.Store(true)
	for j.pending.Load() != 0 {
		<-j.wake
	}
	j.sleeping.Store(false)
}

// A span is a range of tasks, with both ends in one word so that one swap claims from either.
type span struct {
	bounds atomic.Uint64
	_      [cacheLine - 8]byte
}

func (s *span) claim(front bool) (task int, ok bool) {
	for {
		bounds := s.bounds.Load()
		lo, hi := uint32(bounds>>32), uint32(bounds)
		switch {
		case lo == hi:
			return 0, false
		case front && s.bounds.CompareAndSwap(bounds, bounds+1<<32):
			return int(lo), true
		case !front && s.bounds.CompareAndSwap(bounds, bounds-1):
			return int(hi - 1), true
		}
	}
}

// A failure is how a task ended early: with a panic's value, or with nil for runtime.Goexit.
type failure struct{ value any }

func (f *failure) raise() {
	if f.value == nil {
		runtime.Goexit()
	}
	panic(f.value)
}
