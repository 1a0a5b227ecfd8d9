package tape

import (
	"sync"
	"time"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/param"
)

// Observer is told of every operation that runs. Without one, the clock is never read.
type Observer interface{ Observe(Event) }

// Event is the forward or the backward of one call. A recomputed forward counts as a forward.
type Event struct {
	Op       string
	Backward bool
	FellBack bool         // it ran on the CPU, beside another back end
	Module   any          // of the innermost scope, or nil
	Param    *param.Param // the first among the inputs, or nil
	Start    time.Time
	Duration time.Duration
	Flops    float64
	Bytes    int64 // of activations, gradients and temporaries that the pass holds as the call ends
	Moved    int64 // roughly the bytes that the call read and wrote
}

// moved counts each operand once, and in backward its gradient too.
func (c *Call) moved() (bytes int64) {
	for _, operands := range [][]operand{c.inputs, c.outputs} {
		for _, v := range operands {
			if v.dtype != 0 {
				bytes += int64(v.layout.Size()) * int64(v.dtype.Size())
			}
		}
	}
	for _, s := range c.saved {
		if s.buffer.Len() > 0 {
			bytes += int64(s.buffer.Len()) * int64(s.buffer.DType().Size())
		}
	}
	if c.reversed {
		bytes *= 2
	}
	return bytes
}

func (c *Call) report() {
	if c.quiet {
		return
	}
	event := Event{
		Op: c.name, Backward: c.reversed, Start: c.started, Duration: time.Since(c.started),
		Flops: c.flops, Bytes: c.tape.held, Moved: c.moved(),
	}
	runtime := c.tape.runtime()
	event.FellBack = runtime.OnDevice() && (c.usedCPU || c.on == backend.Backend(runtime.CPU()))
	if c.scope != nil {
		event.Module = c.scope.module
	}
	for i, in := range c.inputs {
		if in.gradient != nil && in.gradient.param != nil {
			event.Param = in.gradient.param
		} else if c.Has(i) {
			event.Param = in.store.param
		}
		if event.Param != nil {
			break
		}
	}
	if timer, ok := c.on.(backend.Timer); ok {
		c.tape.timed = append(c.tape.timed, timedEvent{new(event), c.began, c.tape.mark(timer)})
		return
	}
	c.tape.options.Observer.Observe(event)
}

// A timedEvent waits for the end of the pass, when the device can say how long the call took.
// One without an event only sees that a mark is read.
type timedEvent struct {
	event        *Event
	began, ended func() time.Time
}

func (t *Tape) mark(timer backend.Timer) func() time.Time {
	reached := sync.OnceValue(timer.Mark())
	t.timed = append(t.timed, timedEvent{ended: reached})
	return reached
}

func (t *Tape) reportTimed() {
	for _, timed := range t.timed {
		if ended := timed.ended(); timed.event != nil {
			timed.event.Start, timed.event.Duration = timed.began(), ended.Sub(timed.began())
			t.options.Observer.Observe(*timed.event)
		}
	}
	t.timed = nil
}
