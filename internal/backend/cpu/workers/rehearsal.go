package workers

import (
	"slices"
	"time"
)

// These stand in for what one thread can't measure.
const (
	// loopCost is for posting a loop and for hearing of its end, over a few cache lines that all cores want.
	loopCost = 2 * time.Microsecond
	// threadCost is each thread's turn at those lines.
	threadCost = 50 * time.Nanosecond
)

// A Rehearsal estimates what a larger team than the machine has would take. Its team cuts work for all its threads,
// but runs the tasks one after another, and times each. It serves one goroutine.
type Rehearsal struct {
	Team *Team
	// Spent is the time that loops have taken here, and Estimated what they would on the team's threads.
	Spent, Estimated time.Duration

	inLoop bool
	times  []time.Duration
}

// NewRehearsal returns a rehearsal for that many threads.
func NewRehearsal(threads int) *Rehearsal {
	r := &Rehearsal{Team: New(threads)}
	r.Team.rehearsal = r
	return r
}

// SetThreads changes the size of the team, between loops.
func (r *Rehearsal) SetThreads(threads int) { r.Team.threads = threads }

// run counts a loop inside a task as part of that task.
func (r *Rehearsal) run(tasks int, fn func(worker, task int)) {
	r.inLoop, r.times = true, r.times[:0]
	defer func() { r.inLoop = false }()
	began, before := time.Now(), time.Duration(0)
	for task := range tasks {
		fn(0, task)
		now := time.Since(began)
		r.times, before = append(r.times, now-before), now
	}
	used := min(tasks, r.Team.threads)
	r.Estimated += makespan(r.times, used) + loopCost + time.Duration(used)*threadCost
	r.Spent += time.Since(began)
}

// makespan returns when the last of the workers would finish, if each claims tasks as [job.work] does.
func makespan(times []time.Duration, workers int) time.Duration {
	spans, clocks := make([][]time.Duration, workers), make([]time.Duration, workers)
	for i := range spans {
		spans[i] = times[i*len(times)/workers : (i+1)*len(times)/workers]
	}
	for range times {
		worker := slices.Index(clocks, slices.Min(clocks))
		victim := worker
		for len(spans[victim]) == 0 {
			victim = (victim + 1) % workers
		}
		if span := spans[victim]; victim == worker {
			clocks[worker], spans[victim] = clocks[worker]+span[0], span[1:]
		} else {
			clocks[worker], spans[victim] = clocks[worker]+span[len(span)-1], span[:len(span)-1]
		}
	}
	return slices.Max(clocks)
}
