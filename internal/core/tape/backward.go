package tape

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/param"
)

// backward sends a gradient of 1 from loss back through the recorded calls, and returns the loss.
func (t *Tape) backward(loss *Var) float64 {
	t.reversing = true
	seed := t.begin("Backward", loss)
	value := seed.Result(loss.dtype, 1)
	seed.on.Copy(backend.Contiguous(value), backend.Contiguous(seed.In(0)))
	seed.Out()
	seed.OnBackward(func(c *Call) { c.PassGrad(0) })
	seed.quiet = true
	root := seed.End()[0].gradient
	root.store = t.newStore(seed.on, loss.dtype, 1)
	seed.Math().Fill(root.store.buffer, 1)
	t.releaseFrom(0, nil)

	for _, use := range t.used {
		use.discards = use.param.Discards()
	}
	t.checkGradients()
	var expected []*param.Param
	for _, use := range t.used {
		if use.pending > 0 && use.param.Keeper() != nil {
			expected = append(expected, use.param)
		}
	}
	if t.keeper != nil {
		Stop(t.keeper.BeginBackward(expected))
	}
	t.unwind(0)
	t.checkGradients() // Backward runs users' code too.
	t.wait()
	return value.Host().At(0)
}

// unwind runs the backward of the calls recorded after the first mark, newest first.
func (t *Tape) unwind(mark int) {
	for len(t.calls) > mark {
		last := len(t.calls) - 1
		c := t.calls[last]
		t.prefetchFor(last)
		c.reverse()
		c.discard()
		t.calls[last], t.calls = nil, t.calls[:last]
		for _, in := range c.inputs {
			if g := in.gradient; g != nil {
				g.pending--
				if g.pending == 0 && g.param != nil && g.param.Keeper() != nil {
					Stop(g.param.Keeper().GradientDone(g.param))
				}
			}
		}
	}
}

func (c *Call) reverse() {
	if !slices.ContainsFunc(c.outputs, func(out operand) bool { return out.gradient != nil && out.gradient.store != nil }) {
		return
	}
	if c.backward == nil {
		c.Fail("the operation has no backward: give it one, or Detach its inputs")
	}
	c.reversed = true
	var room [4]*param.Param
	if !c.runsUserCode {
		defer unlockGradients(c.lockGradients(room[:0]))
	}
	c.enter()
	c.backward(c)
	if c.runsUserCode {
		defer unlockGradients(c.lockGradients(room[:0]))
	}
	for _, each := range c.deferred {
		c.accumulate(each.input, each.values)
	}
	c.exit()
}
