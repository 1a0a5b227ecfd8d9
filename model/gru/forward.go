package gru

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/gates"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

type forwardPass[T cpu.Float] struct {
	pass[T]
	recurrence     *recurrence[T]
	candidateBias  []T // ec
	final, outputs cpu.Matrix[T]
}

func forward[T cpu.Float](c *tape.Call, p *plan) {
	rows, previous := tape.Save[T](c, p.total()*p.stride()), tape.Save[T](c, p.total()*p.Width)
	f := forwardPass[T]{pass: newPass(c, p, rows, previous)}
	f.startOutputs()
	f.projectInputs()
	f.recurrence = f.newRecurrence(false)
	defer f.recurrence.release()
	f.eachStep(false, f.step)
	c.AddFlops(p.flops(p.inputs + p.Width))

	c.Keep(inU, inScores)
	if c.NeedsGrad(inX) {
		c.Keep(inW)
	}
	if c.NeedsGrad(inW) {
		c.Keep(inX)
	}
	c.OnBackward(func(c *tape.Call) { backward[T](c, p) })
}

// startOutputs makes the outputs as they are for rows of no length, and gives step 0 its states.
func (f *forwardPass[T]) startOutputs() {
	c, batch := f.call, f.batch()
	f.final = cpu.RowMajor(tape.Out[T](c, batch, f.Width), batch, f.Width)
	if copy(f.final.Data, tape.In[T](c, inState)) == 0 {
		clear(f.final.Data)
	}
	for rank, row := range f.ranked {
		if f.length(rank) > 0 {
			copy(rowOf(f.previous, rank), rowOf(f.final, row))
		}
	}
	if f.lastOnly {
		return
	}
	shape := c.Shape(inX)
	f.outputs = cpu.RowMajor(tape.Out[T](c, shape[0], shape[1], f.Width), f.steps*batch, f.Width)
	if f.padded() {
		cpu.Fill(f.engine, f.outputs.Data, 0)
	}
}

// fewSteps is the most live steps for which joining the input weights costs more than it saves.
const fewSteps = 64

// projectInputs fills slots R, Z and C with x·W and the biases that can go with it.
func (f *forwardPass[T]) projectInputs() {
	bias := f.joined(tape.In[T](f.call, inBias))
	if f.ResetAfter {
		// ec is multiplied by the reset gate, so it stays apart.
		e, gated := f.joined(tape.In[T](f.call, inRecurrentBias)).Data, 2*f.Width
		cpu.Add(f.engine, bias.Data[:gated], bias.Data[:gated], e[:gated])
		f.candidateBias = e[gated:]
	}
	x, w := f.packedInput(), tape.In[T](f.call, inW)
	if x.Rows > fewSteps {
		cpu.Multiply(f.engine, f.slots(f.rows, gates.R, 3), x, f.joined(w), cpu.Epilogue[T]{Bias: bias.Data})
		return
	}
	for n := range 3 {
		ep := cpu.Epilogue[T]{Bias: rowOf(f.slots(bias, n, 1), 0)}
		cpu.Multiply(f.engine, f.slots(f.rows, gates.R+n, 1), x, f.gateOf(w, gates.R+n), ep)
	}
}

func (f *forwardPass[T]) step(s *slab[T]) {
	add, q := cpu.Epilogue[T]{Add: true}, f.slots(s.rows, gates.Q, 1)
	f.recurrence.multiply(s.engine, f.slots(s.rows, gates.R, 1), s.previous, gates.R, add)
	f.recurrence.multiply(s.engine, f.slots(s.rows, gates.Z, 1), s.previous, gates.Z, add)
	if f.ResetAfter {
		f.recurrence.multiply(s.engine, q, s.previous, gates.C, cpu.Epilogue[T]{Bias: f.candidateBias})
	} else {
		for i := range s.rows.Rows {
			s.cell.Reset(rowOf(s.rows, i), rowOf(s.previous, i))
		}
		f.recurrence.multiply(s.engine, f.slots(s.rows, gates.C, 1), q, gates.C, add)
	}
	for i := range s.rows.Rows {
		rank := s.rank + i
		next := rowOf(f.final, f.ranked[rank])
		if s.step+1 < f.length(rank) {
			next = rowOf(f.previous, f.start[s.step+1]+rank)
		}
		s.cell.Blend(next, rowOf(s.rows, i), rowOf(s.previous, i), f.keep(s.step, rank))
		if !f.lastOnly {
			copy(rowOf(f.outputs, f.place(s.step, rank)), next)
		}
	}
}
