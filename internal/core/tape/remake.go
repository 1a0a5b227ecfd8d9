package tape

import "github.com/gradus-ml/gradus/internal/core/array"

// remake computes a store again from another that backward keeps anyway. It is a param.Stashed.
type remake struct {
	tape         *Tape
	from, result *store
	compute      func(result, from array.Buffer)
}

// Remakeable says that compute cheaply gives output 0, element for element, from input 0, which the call has kept.
// When the block ends, the output is then dropped rather than saved for a later operation's backward.
func (c *Call) Remakeable(compute func(result, from array.Buffer)) {
	in, out := c.inputs[0], c.outputs[0]
	if in.kept && c.scope != nil && in.store.pooled && c.on.Holds(in.store.buffer) && in.layout.Contiguous() && in.store.buffer.Len() == out.store.buffer.Len() {
		c.scope.block.remakes = append(c.scope.block.remakes, &remake{c.tape, in.store, out.store, compute})
	}
}

// dropRemakeable frees what a finished block can compute again, but for its result.
func (t *Tape) dropRemakeable(block *scope, out *Var) {
	for _, r := range block.remakes {
		if s := r.result; s.pooled && s != out.store {
			r.from.refs++
			t.giveBack(s.buffer)
			*s = store{refs: s.refs, pooled: true, stashed: r}
		}
	}
	block.remakes = nil
}

func (r *remake) Prefetch() {}

func (r *remake) Take() (array.Buffer, error) {
	defer r.Drop()
	from := r.tape.pin(r.from)
	result := r.tape.options.Runtime.Holder(from).Borrow(from.DType(), from.Len())
	r.compute(result, from)
	return result, nil
}

func (r *remake) Drop() { r.tape.release(r.from) }
