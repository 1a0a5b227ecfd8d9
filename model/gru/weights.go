package gru

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/gates"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// gateOf returns the [depth, H] matrix that faces a slot, out of a parameter [3, depth, H] or its gradient.
func (p *pass[T]) gateOf(data []T, slot int) cpu.Matrix[T] {
	size := len(data) / 3
	return cpu.RowMajor(data[p.index[slot]*size:][:size], size/p.Width, p.Width)
}

// joined returns the matrices of slots R, Z and C side by side, [depth, 3H], so that one product serves all three.
func (p *pass[T]) joined(data []T) cpu.Matrix[T] {
	all := p.temp(len(data)/(3*p.Width), 3*p.Width)
	p.eachGateRow(all, gates.R, data, func(joined, stored []T) { copy(joined, stored) })
	return all
}

// putGradient undoes joined for the gradient of an input, from slot first on.
func (p *pass[T]) putGradient(input int, all cpu.Matrix[T], first int) {
	gradient, add := tape.InGrad[T](p.call, input)
	if gradient == nil {
		return
	}
	loops := simd.For[T](p.engine.Set())
	p.eachGateRow(all, first, gradient, func(joined, stored []T) { put(loops, stored, joined, add) })
}

// eachGateRow pairs the rows of three joined slots with those of the parameter's gates.
func (p *pass[T]) eachGateRow(all cpu.Matrix[T], first int, data []T, fn func(joined, stored []T)) {
	p.engine.Split(all.Rows, copyGrain/all.Cols, func(lo, hi int) {
		for n := range 3 {
			part, gate := p.slots(all, n, 1), p.gateOf(data, first+n)
			for i := lo; i < hi; i++ {
				fn(rowOf(part, i), rowOf(gate, i))
			}
		}
	})
}

func put[T cpu.Float](loops *simd.Loops[T], dst, src []T, add bool) {
	if add {
		loops.Add(dst, dst, src)
	} else {
		copy(dst, src)
	}
}

// reusesWeights reports whether packing the recurrent weights pays. A single row reads them fastest in place.
func (p *plan) reusesWeights() bool { return p.longest() > 1 && p.batch() > 1 }

// recurrence is the recurrent weights, or their transposes, ready for a product at every step.
type recurrence[T cpu.Float] struct {
	plain  [gates.Slots]cpu.Matrix[T]
	packed [gates.Slots]*cpu.Packed[T]
}

func (p *pass[T]) newRecurrence(transposed bool) *recurrence[T] {
	r, data := new(recurrence[T]), tape.In[T](p.call, inU)
	for slot := gates.R; slot <= gates.C; slot++ {
		r.plain[slot] = p.gateOf(data, slot)
		if transposed {
			r.plain[slot] = r.plain[slot].T()
		}
		if p.reusesWeights() {
			r.packed[slot] = cpu.Pack(p.engine, r.plain[slot])
		}
	}
	return r
}

// multiply sets dst to a times the weights of slot R, Z or C.
func (r *recurrence[T]) multiply(e *cpu.Engine, dst, a cpu.Matrix[T], slot int, ep cpu.Epilogue[T]) {
	if r.packed[slot] != nil {
		cpu.MultiplyPacked(e, dst, a, r.packed[slot], ep)
	} else {
		cpu.Multiply(e.Exact(), dst, a, r.plain[slot], ep) // or its rows, which follow the threads, would decide its precision
	}
}

func (r *recurrence[T]) release() {
	for _, packed := range r.packed {
		if packed != nil {
			packed.Release()
		}
	}
}
