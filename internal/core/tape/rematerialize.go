package tape

import "github.com/gradus-ml/gradus/internal/core/array"

// rematerialized computes a store again from others that backward keeps anyway. It is a param.Stashed.
type rematerialized struct {
	tape    *Tape
	from    []*store
	result  *store
	compute func(result array.Buffer, from []array.Buffer)
}

// Rematerialize says that compute cheaply gives output 0, element for element, from the inputs, which the call has kept.
// When the block ends, the output is then dropped rather than saved for a later operation's backward.
func (c *Call) Rematerialize(compute func(result array.Buffer, from []array.Buffer)) {
	if !c.recording || c.scope == nil {
		return
	}
	r := &rematerialized{tape: c.tape, result: c.outputs[0].store, compute: compute}
	for _, in := range c.inputs {
		if !in.kept || !in.store.pooled || !c.on.Holds(in.store.buffer) || !in.layout.Contiguous() || in.store.buffer.Len() != r.result.buffer.Len() {
			return
		}
		r.from = append(r.from, in.store)
	}
	c.scope.block.rematerializable = append(c.scope.block.rematerializable, r)
}

// dropRematerializable frees what a finished block can compute again, but for its result.
func (t *Tape) dropRematerializable(block *scope, out *Var) {
	for _, r := range block.rematerializable {
		if s := r.result; s.pooled && s != out.store {
			for _, from := range r.from {
				from.refs++
			}
			t.free(s.buffer)
			*s = store{refs: s.refs, pooled: true, stashed: r}
		}
	}
	block.rematerializable = nil
}

func (r *rematerialized) Prefetch() {}

func (r *rematerialized) Take() (array.Buffer, error) {
	defer r.Drop()
	from := make([]array.Buffer, len(r.from))
	for i, s := range r.from {
		from[i] = r.tape.pin(s)
	}
	result := r.tape.runtime().Holder(from[0]).Borrow(from[0].DType(), from[0].Len())
	r.compute(result, from)
	return result, nil
}

func (r *rematerialized) Drop() {
	for _, s := range r.from {
		r.tape.release(s)
	}
}
