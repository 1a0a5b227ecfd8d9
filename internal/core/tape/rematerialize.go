package tape

import "github.com/gradus-ml/gradus/internal/core/array"

// rematerialized computes a store again from another that backward keeps anyway. It is a param.Stashed.
type rematerialized struct {
	tape         *Tape
	from, result *store
	compute      func(result, from array.Buffer)
}

// Rematerialize says that compute cheaply gives output 0, element for element, from input 0, which the call has kept.
// When the block ends, the output is then dropped rather than saved for a later operation's backward.
func (c *Call) Rematerialize(compute func(result, from array.Buffer)) {
	in, out := c.inputs[0], c.outputs[0]
	if in.kept && c.scope != nil && in.store.pooled && c.on.Holds(in.store.buffer) && in.layout.Contiguous() && in.store.buffer.Len() == out.store.buffer.Len() {
		c.scope.block.rematerializable = append(c.scope.block.rematerializable, &rematerialized{c.tape, in.store, out.store, compute})
	}
}

// dropRematerializable frees what a finished block can compute again, but for its result.
func (t *Tape) dropRematerializable(block *scope, out *Var) {
	for _, r := range block.rematerializable {
		if s := r.result; s.pooled && s != out.store {
			r.from.refs++
			t.free(s.buffer)
			*s = store{refs: s.refs, pooled: true, stashed: r}
		}
	}
	block.rematerializable = nil
}

func (r *rematerialized) Prefetch() {}

func (r *rematerialized) Take() (array.Buffer, error) {
	defer r.Drop()
	from := r.tape.pin(r.from)
	result := r.tape.options.Runtime.Holder(from).Borrow(from.DType(), from.Len())
	r.compute(result, from)
	return result, nil
}

func (r *rematerialized) Drop() { r.tape.release(r.from) }
