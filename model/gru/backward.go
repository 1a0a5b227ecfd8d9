package gru

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/gates"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

type backwardPass[T cpu.Float] struct {
	pass[T]
	loops      *simd.Loops[T]
	recurrence *recurrence[T]
	carry      cpu.Matrix[T] // [B, H] by rank: the gradient of the state
	dGated     cpu.Matrix[T] // [B, H] by rank: that of r⊙h, under reset-before
	dOutputs   []T           // nil if the loss doesn't depend on the outputs
	dScores    []T
}

// backward walks the steps to turn the saved rows into the gates' gradients. All others are then large products.
func backward[T cpu.Float](c *tape.Call, p *plan) {
	b := backwardPass[T]{
		pass:  newPass(c, p, tape.Saved[T](c, savedRows), tape.Saved[T](c, savedPrevious)),
		loops: simd.For[T](c.Engine().Set()),
	}
	b.walk()
	b.inputGradients()
	b.recurrentGradient()
	b.biasGradients()
}

func (b *backwardPass[T]) walk() {
	c := b.call
	b.carry, b.dGated = b.temp(b.batch(), b.Width), b.temp(b.batch(), b.Width)
	if dFinal := tape.OutGrad[T](c, outFinal); dFinal == nil {
		clear(b.carry.Data)
	} else {
		for rank, row := range b.ranked {
			copy(rowOf(b.carry, rank), dFinal[row*b.Width:])
		}
	}
	if !b.lastOnly {
		b.dOutputs = tape.OutGrad[T](c, outSequence)
	}
	b.dScores = tape.InGradZeroed[T](c, inScores)

	b.recurrence = b.newRecurrence(true)
	defer b.recurrence.release()
	b.eachStep(true, b.step)
	c.AddFlops(b.flops(b.Width))

	if dState, add := tape.InGrad[T](c, inState); dState != nil {
		for rank, row := range b.ranked {
			put(b.loops, dState[row*b.Width:][:b.Width], rowOf(b.carry, rank), add)
		}
	}
}

func (b *backwardPass[T]) step(s *slab[T]) {
	add, carry := cpu.Epilogue[T]{Add: true}, rowsOf(b.carry, s.rank, s.rows.Rows)
	for i := range s.rows.Rows {
		rank, row, d := s.rank+i, rowOf(s.rows, i), rowOf(carry, i)
		if b.dOutputs != nil {
			b.loops.Add(d, d, b.dOutputs[b.place(s.step, rank)*b.Width:][:b.Width])
		}
		dKeep := s.cell.BlendGrad(d, row, rowOf(s.previous, i), b.keep(s.step, rank))
		if b.dScores != nil {
			b.dScores[b.scorePlace(s.step, rank)] -= dKeep
		}
		clear(row[gates.Slots*b.Width:]) // biasGradients sums whole rows.
	}
	if b.ResetAfter {
		b.recurrence.multiply(s.engine, carry, b.slots(s.rows, gates.Q, 1), gates.C, add)
	} else {
		dGated := rowsOf(b.dGated, s.rank, s.rows.Rows)
		b.recurrence.multiply(s.engine, dGated, b.slots(s.rows, gates.C, 1), gates.C, cpu.Epilogue[T]{})
		for i := range s.rows.Rows {
			s.cell.ResetGrad(rowOf(carry, i), rowOf(s.rows, i), rowOf(dGated, i), rowOf(s.previous, i))
		}
	}
	b.recurrence.multiply(s.engine, carry, b.slots(s.rows, gates.R, 1), gates.R, add)
	b.recurrence.multiply(s.engine, carry, b.slots(s.rows, gates.Z, 1), gates.Z, add)
}

// inputGradients finds those of x and W.
func (b *backwardPass[T]) inputGradients() {
	c, deltas := b.call, b.slots(b.rows, gates.R, 3)
	if dx, add := tape.InGrad[T](c, inX); dx != nil {
		b.sequenceGradient(cpu.RowMajor(dx, b.steps*b.batch(), b.inputs), deltas, add)
		c.AddFlops(b.flops(b.inputs))
	}
	if c.NeedsGrad(inW) {
		dW := b.temp(b.inputs, 3*b.Width)
		cpu.Multiply(b.engine, dW, b.packedInput().T(), deltas, cpu.Epilogue[T]{})
		b.putGradient(inW, dW, gates.R)
		c.AddFlops(b.flops(b.inputs))
	}
}

func (b *backwardPass[T]) sequenceGradient(dx, deltas cpu.Matrix[T], add bool) {
	w := b.joined(tape.In[T](b.call, inW)).T()
	if b.alreadyPacked() {
		cpu.Multiply(b.engine, dx, deltas, w, cpu.Epilogue[T]{Add: add})
		return
	}
	packed := b.temp(b.total(), b.inputs)
	cpu.Multiply(b.engine, packed, deltas, w, cpu.Epilogue[T]{})
	if !add && b.padded() {
		cpu.Fill(b.engine, dx.Data, 0)
	}
	b.eachLive(b.engine, b.inputs, func(at, place int) { put(b.loops, rowOf(dx, place), rowOf(packed, at), add) })
}

func (b *backwardPass[T]) recurrentGradient() {
	if !b.call.NeedsGrad(inU) {
		return
	}
	var overwrite cpu.Epilogue[T]
	dU, first := b.temp(b.Width, 3*b.Width), gates.R
	if b.ResetAfter {
		first = gates.Q
		cpu.Multiply(b.engine, dU, b.previous.T(), b.slots(b.rows, first, 3), overwrite)
	} else {
		cpu.Multiply(b.engine, b.slots(dU, 0, 2), b.previous.T(), b.slots(b.rows, first, 2), overwrite)
		cpu.Multiply(b.engine, b.slots(dU, 2, 1), b.slots(b.rows, gates.Q, 1).T(), b.slots(b.rows, gates.C, 1), overwrite)
	}
	b.putGradient(inU, dU, first)
	b.call.AddFlops(b.flops(b.Width))
}

func (b *backwardPass[T]) biasGradients() {
	if !b.call.NeedsGrad(inBias) && !b.call.NeedsGrad(inRecurrentBias) {
		return
	}
	sums := b.temp(1, b.stride())
	cpu.SumRows(b.engine, sums.Data, b.rows.Data, false)
	b.putGradient(inBias, b.slots(sums, gates.R, 3), gates.R)
	b.putGradient(inRecurrentBias, b.slots(sums, gates.Q, 3), gates.Q)
}
