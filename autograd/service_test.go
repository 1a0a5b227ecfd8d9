package autograd_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/tensor"
)

// llamaLike is a language model of one block, with rotary positions and a gated MLP.
type llamaLike struct {
	table, qkv, gain, up *autograd.Param
	angles               *Tensor
}

func newLlamaLike(width int) llamaLike {
	p := paramsOf(normal(1, 16, width), normal(2, 3*width, width), normal(3, width), normal(4, 2*width, width))
	return llamaLike{p[0], p[1], p[2], p[3], normal(5, 256, width/4)}
}

func (m llamaLike) loss(ids *Var) *Var {
	t, batch, length, width := ids.Tape(), ids.Dim(0), ids.Dim(1), m.gain.Size()
	angles := t.Input(m.angles.Slice(0, 0, length))
	sin, cos := angles.Sin(), angles.Cos()
	heads := func(x *Var) *Var { return x.Reshape(batch, length, 2, width/2).Transpose(1, 2) }
	rotate := func(x *Var) *Var {
		h := heads(x).Split(-1, width/4, width/4)
		return autograd.Concat(-1, h[0].Mul(cos).Sub(h[1].Mul(sin)), h[1].Mul(cos).Add(h[0].Mul(sin)))
	}
	x := ids.Embedding(t.Use(m.table)).Scope(nil, func(x *Var) *Var {
		p := x.RMSNorm(t.Use(m.gain), 1e-5).Linear(t.Use(m.qkv), nil).Scale(0.1).Split(-1, width, width, width)
		x = x.Add(rotate(p[0]).Attention(rotate(p[1]), heads(p[2]), causal).Transpose(1, 2).Reshape(batch, length, width))
		gated := x.Linear(t.Use(m.up), nil).Split(-1, width, width)
		return gated[0].SiLU().Mul(gated[1]).Dropout(0.1).Mul(x.Mean(-1).Unsqueeze(-1)).Add(t.Use(m.gain))
	})
	return x.LinearCrossEntropy(t.Use(m.table), ids)
}

func (m llamaLike) train(t *testing.T, r rig, ids *Tensor) {
	_, err := r.backward(func() *Var { return m.loss(r.Input(ids)) })
	must(t, err)
}

func TestGoroutinesPredictWhileAnotherTrains(t *testing.T) {
	served, trained := newLlamaLike(16), newLlamaLike(16)
	predict := func(batch int) (*Tensor, error) {
		tape := autograd.NewTape(autograd.TapeOptions{})
		return tape.Predict(t.Context(), func() *Var { return served.loss(tape.Input(labels(16, batch, 40))) })
	}
	var group sync.WaitGroup
	group.Go(func() {
		tape := autograd.NewTape(autograd.TapeOptions{})
		for range 10 {
			if _, err := tape.Backward(t.Context(), func() *Var { return trained.loss(tape.Input(labels(16, 20, 40))) }); err != nil {
				t.Error(err)
			}
		}
	})
	got, errs := make([]*Tensor, 16), make([]error, 16)
	for i := range got {
		group.Go(func() { got[i], errs[i] = predict(i + 1) })
	}
	group.Wait()
	for i := range got {
		want, err := predict(i + 1)
		must(t, errors.Join(err, errs[i]))
		fixture.Close(t, "concurrent", got[i], want, 0)
	}
}

// countdown is a context that ends after it has been asked that many times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	c.left--
	if c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellingAtEveryPoint(t *testing.T) {
	before := runtime.NumGoroutine()
	r, m, ids := newRig(t, 3, tape.Options{Recompute: true}), newLlamaLike(16), labels(16, 3, 64)
	for allowed := 0; ; allowed++ {
		ctx := &countdown{t.Context(), allowed}
		_, err := r.Backward(ctx, func() *Var { return m.loss(r.Input(ids)) })
		r.wantNothingBorrowed()
		if err == nil {
			if allowed < 100 {
				t.Errorf("the context was asked only %d times", allowed)
			}
			break
		}
		if _, gradErr := m.table.Grad(); !errors.Is(err, context.Canceled) || ctx.left != -1 || gradErr == nil {
			t.Fatalf("after %d checks: %v, with %d more checks; the gradient: %v", allowed, err, -1-ctx.left, gradErr)
		}
	}
	// Idle workers leave by themselves. The deadline only ends a test that has failed.
	for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines are left, of %d before", runtime.NumGoroutine(), before)
		}
	}
}

// allocated returns the bytes that work takes from the heap.
func allocated(work func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func TestAMillionOperations(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(1 << 20))
	chain := func(n int) float64 {
		return allocated(func() {
			got := plainRig(t).differentiate(func(in vars) *Var {
				x := in[0]
				for range n {
					x = x.Neg()
				}
				return x
			}, tensor.Scalar(1.0))
			got.wantClose(t, "the chain", result{tensor.Scalar(1.0), []*Tensor{tensor.Scalar(weight(0))}}, 0)
		}) / float64(n)
	}
	n := 1_000_000
	if testing.Short() {
		n = 30_000
	}
	if short, long := chain(n/100), chain(n); long > 1.5*short {
		t.Errorf("an operation allocates %.0f bytes in a short tape, and %.0f in a long one", short, long)
	}
}

func TestAnOperationWithManyInputs(t *testing.T) {
	const n = 10_000
	x := normal(1, n)
	got := plainRig(t).differentiate(func(in vars) *Var {
		parts := make(vars, n)
		for i := range parts {
			parts[i] = in[0].Select(0, i)
		}
		return autograd.Stack(0, parts...)
	}, x)
	got.wantClose(t, "taken apart and stacked", result{x, []*Tensor{tabulate([]int{n}, weight)}}, 0)
}

func TestMemoryIsFlatWhileShapesChange(t *testing.T) {
	steps := 10_000
	if testing.Short() {
		steps = 1500
	}
	r, weights := plainRig(t), autograd.ParamOf(normal(1, 4, 4))
	x, y := normal(2, 200, 4), labels(4, 200)
	heapAfter := func(steps int) int64 {
		for step := range steps {
			rows := 1 + step*37%200
			_, err := r.backward(func() *Var {
				block := func(x *Var) *Var { return x.Linear(r.Use(weights), nil).Tanh() }
				return r.Input(x.Slice(0, 0, rows)).Recompute(block).CrossEntropy(r.Input(y.Slice(0, 0, rows)))
			})
			must(t, err)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	if early, late := heapAfter(400), heapAfter(steps); late-early > 64<<10 {
		t.Errorf("the heap grew by %d bytes in %d steps", late-early, steps)
	}
	runtime.KeepAlive(r)
}

func TestASteadyStepAllocatesNextToNothing(t *testing.T) {
	r, m, ids := plainRig(t), newLlamaLike(64), labels(16, 8, 128)
	m.train(t, r, ids)
	const activation = 8 * 128 * 64 * 4 // one of the step's dozens
	if bytes := allocated(func() { m.train(t, r, ids) }); bytes > activation/2 {
		t.Errorf("a step allocated %.0f bytes, and one activation has %d", bytes, activation)
	}
}
