// Package gates is the arithmetic of a GRU step between its matrix products, for one row of a batch.
//
// A row has four slots of Width values, which forward and backward rewrite in place:
//
//	slot                    Q                    R    Z    C
//	before Blend            h·Uc + ec, or r⊙h    pr   pz   x·Wc + bc, or pc
//	after the gradients     δq, or still r⊙h     δr   δz   δc
//
// The first of two is for reset-after. So the three slots that face the input weights lie side by
// side, and so do those that face the recurrent ones. In between, R, Z and C hold what backward needs:
// the activations' results if they are sigmoid and tanh on a vector set, and otherwise their arguments.
package gates

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// The slots of a row.
const (
	Q = iota
	R
	Z
	C
	Slots
)

// ScratchSlots is the room that a Cell works in, in widths.
const ScratchSlots = 3

// Config chooses a step's formulas.
type Config struct {
	Width           int
	ResetAfter      bool
	Gate, Candidate Activation
}

// A Cell computes steps. Its methods panic on a slice of the wrong length.
type Cell[T simd.Float] struct {
	Config
	loops   *simd.Loops[T]
	kernels kernels[T]
	fused   bool
	a, b, c []T // scratch
}

// New returns a cell that computes with set. Each goroutine needs a copy from [Cell.WithScratch].
func New[T simd.Float](config Config, set *simd.Set) Cell[T] {
	return newCell(config, simd.For[T](set), kernelsFor[T](set))
}

func newCell[T simd.Float](config Config, loops *simd.Loops[T], k kernels[T]) Cell[T] {
	fused := k.blend != nil && config.Gate == Sigmoid && config.Candidate == Tanh
	return Cell[T]{Config: config, loops: loops, kernels: k, fused: fused}
}

// WithScratch returns a copy of c that works in scratch, of ScratchSlots·Width values.
func (c *Cell[T]) WithScratch(scratch []T) Cell[T] {
	own, n := *c, c.Width
	own.a, own.b, own.c = scratch[:n], scratch[n:2*n], scratch[2*n:3*n]
	return own
}

// slots cuts row, and checks the lengths of the vectors that go with it.
func (c *Cell[T]) slots(row []T, vectors ...[]T) (q, r, z, candidate []T) {
	n := c.Width
	fits := len(row) >= Slots*n
	for _, v := range vectors {
		fits = fits && len(v) == n
	}
	if !fits {
		panic(fmt.Sprintf("gates: a row or a vector doesn't have the width %d", n))
	}
	return row[Q*n:][:n], row[R*n:][:n], row[Z*n:][:n], row[C*n:][:n]
}

// Reset sets slot Q to r⊙h. It is for reset-before, ahead of the candidate's product.
func (c *Cell[T]) Reset(row, h []T) {
	q, r, _, _ := c.slots(row, h)
	value := c.a
	if c.fused {
		value = r
	}
	c.activate(c.Gate, value, r)
	c.loops.Mul(q, value, h)
}

// Blend finishes a step from the state h, and sets next to the new one. keep is 1 minus the attention score.
func (c *Cell[T]) Blend(next, row, h []T, keep T) {
	q, r, z, candidate := c.slots(row, next, h)
	if c.fused {
		closed := row[R*c.Width : C*c.Width]
		if !c.ResetAfter {
			closed, q = z, nil
		}
		c.loops.Map(simd.Sigmoid, closed, closed)
		c.kernels.blend(next, candidate, z, r, q, h, keep)
		return
	}
	l, u, value := c.loops, c.a, c.b
	if c.ResetAfter {
		c.activate(c.Gate, value, r)
		l.MulAdd(candidate, value, q)
	}
	c.activate(c.Candidate, value, candidate)
	c.activate(c.Gate, u, z)
	l.Scale(u, u, keep)
	l.Mul(next, u, value)
	l.Sub(next, value, next)
	l.MulAdd(next, u, h)
}

// BlendGrad is the gradient of Blend. It takes the new state's gradient in carry, and leaves there
// what reaches h directly. It sets δz and δc, under reset-after δr and δq too, and returns the gradient of keep.
func (c *Cell[T]) BlendGrad(carry, row, h []T, keep T) (dKeep T) {
	q, r, z, candidate := c.slots(row, carry, h)
	if c.fused {
		dKeep = c.kernels.blendGrad(carry, candidate, z, h, keep)
	} else {
		dKeep = c.blendGrad(carry, candidate, z, h, keep)
	}
	if c.ResetAfter {
		c.resetGrad(q, r, candidate, q, false)
	}
	return dKeep
}

func (c *Cell[T]) blendGrad(carry, pc, pz, h []T, keep T) (dKeep T) {
	l, z, candidate, d := c.loops, c.a, c.b, c.c
	c.activate(c.Gate, z, pz)
	c.activate(c.Candidate, candidate, pc)
	l.Sub(d, h, candidate)
	l.Mul(d, d, carry) // δu
	dKeep = l.Dot(d, z)
	l.Scale(d, d, keep)
	c.activateGrad(c.Gate, pz, d, z)

	u := z
	l.Scale(u, z, keep)
	l.Scale(d, u, -1)
	l.Shift(d, d, 1)
	l.Mul(d, d, carry)
	c.activateGrad(c.Candidate, pc, d, candidate)
	l.Mul(carry, carry, u)
	return dKeep
}

// ResetGrad is the gradient of Reset. From m, the gradient of r⊙h, it sets δr and adds h's share to carry.
func (c *Cell[T]) ResetGrad(carry, row, m, h []T) {
	_, r, _, _ := c.slots(row, carry, m, h)
	c.resetGrad(carry, r, m, h, true)
}

// resetGrad takes m, the gradient of r⊙v, and sets δr and dv. dv may be v itself.
func (c *Cell[T]) resetGrad(dv, r, m, v []T, add bool) {
	if c.fused {
		c.kernels.resetGrad(dv, r, m, v, add)
		return
	}
	l, value, d := c.loops, c.a, c.b
	c.activate(c.Gate, value, r)
	l.Mul(d, m, v)
	c.activateGrad(c.Gate, r, d, value)
	if add {
		l.MulAdd(dv, m, value)
	} else {
		l.Mul(dv, m, value)
	}
}
