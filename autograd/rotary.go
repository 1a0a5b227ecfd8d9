package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// RotaryTable returns the table that [Var.Rotate] takes, for int32 positions x [...] and a vector of size/2
// frequencies, in radians a position. It is [..., size]: the cosines of the angles, and then their sines. One table serves
// all layers of a pass, and it has no gradient.
func (x *Var) RotaryTable(frequencies *Var) *Var {
	frequencies.layout("RotaryTable")
	return run("RotaryTable", func(c *tape.Call) {
		if len(c.Shape(0)) != 1 || c.NeedsGrad(0) {
			c.Fail("the frequencies must be a vector that needs no gradient")
		}
		c.Math().RotaryTable(c.Out(append(slices.Clone(c.Shape(1)), 2*c.Shape(0)[0])...), c.Ints(1), c.In(0))
	}, frequencies, x)
}

// Rotate gives rotary positions to queries or keys x [batch, positions, heads, size], from a [Var.RotaryTable] of
// shape [positions, size] or [batch, positions, size]. Values i and i+size/2 of a head turn together, as in transformers.
func (x *Var) Rotate(table *Var) *Var { return run("Rotate", rotate, x, table) }

func rotate(c *tape.Call) {
	shape, table := c.Shape(0), c.Shape(1)
	if len(shape) != 4 || shape[3]%2 != 0 {
		c.Fail("the input must be [batch, positions, heads, size], with an even size")
	}
	if want := []int{shape[0], shape[1], shape[3]}; !slices.Equal(table, want) && !slices.Equal(table, want[1:]) {
		c.Fail("the table must have the shape %v or %v", want[1:], want)
	}
	if c.NeedsGrad(1) {
		c.Fail("the table gets no gradient: Detach it")
	}
	c.Math().Rotate(backend.Rotation{Heads: shape[2], Size: shape[3], Table: c.In(1)}, c.Out(shape...), c.In(0), false)

	c.Keep(1)
	c.OnBackward(func(c *tape.Call) {
		dx, add := c.InGrad(0)
		c.Math().Rotate(backend.Rotation{Heads: shape[2], Size: shape[3], Table: c.In(1), Inverse: true}, dx, c.OutGrad(0), add)
	})
}
