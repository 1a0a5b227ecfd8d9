package autograd_test

import (
	"testing"

	"github.com/gradus-ml/gradus/autograd"
)

func benchmarkPass(b *testing.B, forward func(*autograd.Tape) *Var) {
	tape := autograd.NewTape(autograd.TapeOptions{})
	b.ReportAllocs()
	for b.Loop() {
		_, err := tape.Backward(b.Context(), func() *Var { return forward(tape) })
		must(b, err)
	}
}

// BenchmarkViews times forward and backward of the work that moves memory in a transformer block.
func BenchmarkViews(b *testing.B) {
	params := paramsOf(normal(1, 8, 128, 256), normal(2, 256), normal(3, 8, 128, 1))
	for _, c := range []struct {
		name string
		f    function
	}{
		{"nothing", func(x vars) *Var { return x[0] }},
		{"bias", func(x vars) *Var { return x[0].Add(x[1]) }},
		{"gain", func(x vars) *Var { return x[0].Mul(x[1]) }},
		{"row-scale", func(x vars) *Var { return x[0].Mul(x[2]) }},
		{"halves", func(x vars) *Var { h := x[0].Split(-1, 128, 128); return h[0].Mul(h[1]) }},
		{"heads", func(x vars) *Var { return x[0].Reshape(8, 128, 8, 32).Transpose(1, 2) }},
		{"transpose", func(x vars) *Var { return x[0].Transpose(1, 2) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			benchmarkPass(b, func(t *autograd.Tape) *Var {
				x := use(t, params)
				x[0] = x[0].Scale(2)
				return c.f(x).Sum()
			})
		})
	}
}

// BenchmarkCurves times forward and backward on a million values. "nothing" is the share of the loss.
func BenchmarkCurves(b *testing.B) {
	p := autograd.ParamOf(tabulate([]int{1 << 20}, func(i int) float32 { return float32(i*7919%10007+1) / 1000 }))
	for _, c := range []struct {
		name string
		f    func(*Var) *Var
	}{
		{"nothing", func(x *Var) *Var { return x }},
		{"Sin", (*Var).Sin},
		{"Cos", (*Var).Cos},
		{"Pow3", func(x *Var) *Var { return x.Pow(3) }},
		{"Pow-0.5", func(x *Var) *Var { return x.Pow(-0.5) }},
		{"Pow1.7", func(x *Var) *Var { return x.Pow(1.7) }},
		{"Clamp", func(x *Var) *Var { return x.Clamp(3, 7) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			benchmarkPass(b, func(t *autograd.Tape) *Var { return c.f(t.Use(p).Scale(1)).Sum() })
		})
	}
}

// BenchmarkAttentionBias times causal attention with no bias, a fixed one, and one that is learned.
func BenchmarkAttentionBias(b *testing.B) {
	params := paramsOf(normal(1, 8, 256, 3*8*64), normal(2, 8, 256, 256))
	for _, name := range []string{"none", "fixed", "learned"} {
		b.Run(name, func(b *testing.B) {
			benchmarkPass(b, func(t *autograd.Tape) *Var {
				x := use(t, params)
				mask := map[string]*Var{"fixed": x[1].Detach(), "learned": x[1]}[name]
				return x[0].SelfAttention(8, autograd.AttentionOptions{Causal: true, Mask: mask}).Sum()
			})
		})
	}
}

func BenchmarkLlamaLikeStep(b *testing.B) {
	m, ids := newLlamaLike(128), labels(16, 12, 64)
	benchmarkPass(b, func(t *autograd.Tape) *Var { return m.loss(t.Input(ids)) })
}

// BenchmarkOverhead gives the cost of recording 1000 tiny operations and running them backward.
func BenchmarkOverhead(b *testing.B) {
	p := autograd.ParamOf(normal(1))
	benchmarkPass(b, func(t *autograd.Tape) *Var {
		x := t.Use(p)
		for range 1000 {
			x = x.Add(x)
		}
		return x
	})
}
