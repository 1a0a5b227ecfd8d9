// Package workers runs short parallel loops with little delay.
//
// A training step is thousands of loops of a few microseconds to a few
// milliseconds, and waking a thread for each would cost as much as the loop. So
// helpers spin for a moment after one loop in the hope of another, and exit if
// none comes: an idle Team has no goroutines and needs no closing.
package workers

import (
	"math"
	"math/bits"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	spinTime  = 500 * time.Microsecond // before a helper exits or a caller sleeps
	yieldTime = 50 * time.Microsecond  // between a spinner's offers of its processor to other goroutines
	maxJobs   = 32                     // loops shared at once; any more run on their callers alone
	cacheLine = 128                    // two lines on x86, which fetches them in pairs
)

// A Team shares loops among a fixed number of threads, the caller's included.
// It is safe for concurrent and nested use.
type Team struct {
	threads   int
	rehearsal *Rehearsal    // nil in a real team
	crowded   bool          // more threads than processors: spinners must yield at once
	alive     []atomic.Bool // by worker; worker 0 is the caller
	helpers   atomic.Int32  // how many are alive
	taken     atomic.Uint32 // a bit for each job in use
	jobs      [maxJobs]atomic.Pointer[job]
	_         [cacheLine]byte
	posted    atomic.Uint32 // counts loops; idle helpers watch it
	_         [cacheLine]byte
}

// New returns a team of the given number of threads, at least one.
func New(threads int) *Team {
	threads = max(threads, 1)
	return &Team{threads: threads, crowded: threads > runtime.GOMAXPROCS(0), alive: make([]atomic.Bool, threads)}
}

// Threads returns the size of the team.
func (t *Team) Threads() int { return t.threads }

// Run calls fn for every task from 0 to tasks-1 and returns when all are done.
// Tasks must not wait for each other. If one panics, those not yet started are
// skipped and Run panics with the same value.
//
// No two tasks of one Run have the same worker, which is below Threads, at the
// same time, so it can index scratch memory. Each worker starts on its own
// contiguous run of tasks, and so meets the same data in successive loops.
func (t *Team) Run(tasks int, fn func(worker, task int)) {
	slot := -1
	switch {
	case tasks <= 1 || t.threads == 1 || int64(tasks) > math.MaxInt32:
	case t.rehearsal == nil:
		slot = t.takeSlot()
	case !t.rehearsal.inLoop:
		t.rehearsal.run(tasks, fn)
		return
	}
	if slot < 0 {
		for task := range tasks {
			fn(0, task)
		}
		return
	}
	j := t.jobs[slot].Load()
	if j == nil {
		j = newJob(t.threads)
		t.jobs[slot].Store(j)
	}
	j.post(tasks, fn)
	t.posted.Add(1)
	t.startHelpers(min(tasks, t.threads))
	defer t.finish(slot, j) // deferred, so that helpers are waited for even if a task ends this goroutine
	j.work(0)
}

// finish waits for the tasks that helpers took, frees the job and passes on a panic.
func (t *Team) finish(slot int, j *job) {
	if !t.spin(func() bool { return j.pending.Load() == 0 }) {
		j.sleep()
	}
	failure := j.failure.Swap(nil)
	j.fn = nil
	t.taken.And(^(uint32(1) << slot))
	if failure != nil {
		failure.raise()
	}
}

func (t *Team) takeSlot() int {
	for {
		taken := t.taken.Load()
		slot := bits.TrailingZeros32(^taken)
		if slot == maxJobs {
			return -1
		}
		if t.taken.CompareAndSwap(taken, taken|1<<slot) {
			return slot
		}
	}
}

func (t *Team) startHelpers(workers int) {
	if int(t.helpers.Load()) == t.threads-1 {
		return
	}
	for worker := 1; worker < workers; worker++ {
		if !t.alive[worker].Load() && t.alive[worker].CompareAndSwap(false, true) {
			t.helpers.Add(1)
			go t.help(worker)
		}
	}
}

// help works on every loop that is posted until none has come for a while. A loop posted just as
// it leaves loses a helper and nothing else, since a caller can finish alone.
func (t *Team) help(worker int) {
	defer func() {
		t.helpers.Add(-1)
		t.alive[worker].Store(false)
	}()
	for {
		seen := t.posted.Load()
		for taken := t.taken.Load(); taken != 0; taken &= taken - 1 {
			if j := t.jobs[bits.TrailingZeros32(taken)].Load(); j != nil {
				j.work(worker)
			}
		}
		if !t.spin(func() bool { return t.posted.Load() != seen }) {
			return
		}
	}
}

// spin polls ready for at most spinTime and reports whether it came true.
func (t *Team) spin(ready func() bool) bool {
	var start time.Time
	var yielded time.Duration
	for {
		for range 256 {
			if ready() {
				return true
			}
		}
		if start.IsZero() {
			start = time.Now()
		}
		waited := time.Since(start)
		if waited > spinTime {
			return false
		}
		// A coarse clock stands still, and without preemption nothing else would ever run.
		if t.crowded || waited == 0 || waited-yielded > yieldTime {
			yielded = waited
			runtime.Gosched()
		}
	}
}
