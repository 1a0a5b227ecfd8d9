package device

// queue runs jobs one after another, concurrently with the goroutine that adds them. After
// a failure it skips the rest until drained. Empty, it has no goroutine.
type queue struct {
	last    *job
	onError func(error)
	// inline runs each job as it is added. A device queues work itself, and needs its collectives in one order.
	inline bool
}

type job struct {
	done chan struct{}
	err  error
}

func (q *queue) add(work func() error) *job { return q.addWithCleanup(work, func() {}) }

// addWithCleanup adds work that owns buffers: release runs after it, even if it is skipped.
func (q *queue) addWithCleanup(work func() error, release func()) *job {
	before, j := q.last, &job{done: make(chan struct{})}
	q.last = j
	run := func() {
		defer close(j.done)
		defer release()
		j.err = before.wait()
		if j.err != nil {
			return
		}
		j.err = work()
		if j.err != nil {
			q.onError(j.err)
		}
	}
	if q.inline {
		run()
	} else {
		go run()
	}
	return j
}

// drain waits for all jobs, and returns the first failure.
func (q *queue) drain() error {
	last := q.last
	q.last = nil
	return last.wait()
}

// wait returns the failure of the job or of one before it. A nil job has succeeded.
func (j *job) wait() error {
	if j == nil {
		return nil
	}
	<-j.done
	return j.err
}
