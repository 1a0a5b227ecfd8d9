package tape

import (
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
	if runtime := c.tape.runtime(); runtime.OnDevice() {
		_ = runtime.Wait() // so that the time is this call's. The pass's own wait reports a failure.
		event.Duration, event.FellBack = time.Since(c.started), c.usedCPU || c.on == backend.Backend(runtime.CPU())
	}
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
	c.tape.options.Observer.Observe(event)
}
