package autograd_test

import (
	"math"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// A wrapper runs a block plainly, in a scope or with recomputing.
type wrapper func(x *Var, block func(*Var) *Var) *Var

func plainly(x *Var, block func(*Var) *Var) *Var { return block(x) }
func scoped(x *Var, block func(*Var) *Var) *Var  { return x.Scope(nil, block) }

// tangled is a model with all that could upset recomputing: nested blocks, values
// captured from every level, a tied weight, a frozen one, views and dropout.
func tangled(outer, inner wrapper, tied, frozen *autograd.Param) function {
	return func(in vars) *Var {
		t := in[0].Tape()
		early := t.Use(tied)
		captured := in[0].Tanh().Dropout(0.2)
		block := func(x *Var) *Var {
			local := x.Linear(t.Use(tied), nil).Dropout(0.3)
			nested := inner(local, func(y *Var) *Var {
				qkv := autograd.Concat(-1, y, captured, x.Linear(t.Use(frozen), nil))
				return qkv.SelfAttention(2, autograd.AttentionOptions{Dropout: 0.1}).Linear(early, nil).Mul(local)
			})
			return x.Add(nested.GELU().Dropout(0.1)).LayerNorm(in[1], nil, 1e-5)
		}
		x := captured
		for _, block := range []func(*Var) *Var{
			block,
			func(x *Var) *Var { return x },
			func(x *Var) *Var { return x.Reshape(x.Shape()...) },
			func(x *Var) *Var { return x.Transpose(0, 1) },
			func(x *Var) *Var { return x.Transpose(0, 1).Add(captured) },
			block,
		} {
			x = outer(x, block)
		}
		ids := outer(x, func(x *Var) *Var { return x.ArgMax(-1) })
		rows := outer(ids, func(ids *Var) *Var { return ids.Embedding(t.Use(tied)) })
		weight := outer(x, func(*Var) *Var { return t.Use(tied) })
		return x.Add(rows).Dropout(0.1).LinearCrossEntropy(weight, ids)
	}
}

func TestRecomputingGivesTheSameBits(t *testing.T) {
	run := func(options tape.Options, outer, inner wrapper) result {
		params := paramsOf(normal(1, 3, 5, 8), normal(2, 8), normal(3, 8, 8), normal(4, 8, 8))
		freeze(params[3])
		return newRig(t, 2, options).differentiateParams(tangled(outer, inner, params[2], params[3]), params)
	}
	want := run(tape.Options{}, plainly, plainly)
	wrappers := map[string]wrapper{"plain": plainly, "scope": scoped, "recompute": (*Var).Recompute}
	for outerName, outer := range wrappers {
		for innerName, inner := range wrappers {
			what := innerName + " in " + outerName
			run(tape.Options{}, outer, inner).wantClose(t, what, want, 0)
			run(tape.Options{Recompute: true}, outer, inner).wantClose(t, what+", all recomputed", want, 0)
		}
	}
}

func TestRecomputingSomethingElseFails(t *testing.T) {
	r, p, length := plainRig(t), autograd.ParamOf(normal(1, 4)), 1
	_, err := r.backward(func() *Var {
		return r.Use(p).Recompute(func(x *Var) *Var { length++; return x.Slice(0, 0, length).Exp() }).Sum()
	})
	wantFault(t, err, "Recompute", "[2] and [3]")
}

func TestRecomputingOtherValuesFails(t *testing.T) {
	p := autograd.ParamOf(tensor.New([]float32{1, 2, 4, 3, 5, 9}, 2, 3))
	for name, finish := range map[string]func(*Var) *Var{
		"as it is":             func(h *Var) *Var { return h },
		"at a constant length": func(h *Var) *Var { return h.Div(h.Mul(h).Sum().Sqrt()) },
		"transposed":           func(h *Var) *Var { return h.Transpose(0, 1) },
		"beside an infinity":   func(h *Var) *Var { return h.Pad(0, 0, 1, math.Inf(-1)) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, change := range []float64{0, 5} {
				r, shift := newRig(t, 1, tape.Options{Recompute: true}), 1.0
				_, err := r.backward(func() *Var {
					x := r.Use(p).Scope(nil, func(h *Var) *Var { return finish(h.Add(h.Constant(shift))) })
					shift += change
					return x.Exp().Sum()
				})
				if change != 0 {
					wantFault(t, err, "Recompute", "other values")
				} else if err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestScopesBoundMemory(t *testing.T) {
	const blocks, depth, size = 8, 20, 1000
	peak := func(wrap wrapper, training bool) int {
		profile := autograd.NewProfile(autograd.ProfileOptions{})
		tape, p := autograd.NewTape(autograd.TapeOptions{Profile: profile}), autograd.ParamOf(tensor.Zeros(tensor.Float32, size))
		forward := func() *Var {
			x := tape.Use(p)
			for range blocks {
				x = wrap(x, func(x *Var) *Var {
					for range depth {
						x = x.Tanh()
					}
					return x
				})
			}
			return x.Sum()
		}
		var err error
		if training {
			_, err = tape.Backward(t.Context(), forward)
		} else {
			_, err = tape.Predict(t.Context(), forward)
		}
		must(t, err)
		return int(profile.PeakBytes()) / (4 * size)
	}
	const oneBlock = depth + blocks + 2 // with each block's result, and two gradients
	if values := peak(plainly, false); values != blocks*depth {
		t.Errorf("without scopes, inference held %d values", values)
	}
	if values := peak(scoped, false); values > oneBlock {
		t.Errorf("with scopes, inference held %d values", values)
	}
	if values := peak((*Var).Recompute, true); values > oneBlock {
		t.Errorf("with recomputing, training held %d values", values)
	}
}
