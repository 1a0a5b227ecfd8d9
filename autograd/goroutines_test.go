package autograd_test

import (
	"sync"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/tensor"
)

// passing is an operation that changes nothing, and calls its hooks on the way.
func passing(forward, backward func()) autograd.Op {
	return autograd.Op{Name: "Passing", Float32: autograd.Rule[float32]{
		Forward:  func(c *autograd.Call[float32]) { forward(); copy(c.NewOutput(c.Shape(0)...), c.Input(0)) },
		Backward: func(c *autograd.Call[float32]) { backward(); copy(c.InputGrad(0), c.OutputGrad()) },
	}}
}

func nothing() {}

// Every pass adds 2 to each element of both gradients, which float32 counts exactly.
func TestConcurrentGradientsAddUp(t *testing.T) {
	const goroutines, passes, size = 4, 500, 2000
	params := paramsOf(filled(tensor.Float32, 1, size), filled(tensor.Float32, 1, size))
	var group sync.WaitGroup
	for g := range goroutines {
		group.Go(func() {
			r := newRig(t, 1, tape.Options{Recompute: g >= 2})
			for range passes {
				_, err := r.backward(func() *Var {
					a, b := r.Use(params[g%2]), r.Use(params[1-g%2]) // in both orders, which must not deadlock
					return a.Scope(nil, func(a *Var) *Var { return a.Mul(b).Add(passing(nothing, nothing).Apply(a)).Add(b) }).Sum()
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	for _, p := range params {
		fixture.Close(t, "the gradient", mt.Must(p.Grad()), filled(tensor.Float32, 2*goroutines*passes, size), 0)
	}
}

func TestAPassFailsIfAnotherDiscardsItsGradients(t *testing.T) {
	r, other, p := plainRig(t), plainRig(t), autograd.ParamOf(normal(1, 3))
	fail := func() {
		_, err := other.backward(func() *Var { return other.Use(p) })
		mt.WantError(t, err, "one float")
	}
	_, err := r.backward(func() *Var { return passing(nothing, fail).Apply(r.Use(p)).Add(r.Use(p)).Sum() })
	mt.WantError(t, err, "discarded during this pass")
}

func TestAPredictionFailsIfAWeightChanges(t *testing.T) {
	r, p := plainRig(t), autograd.ParamOf(normal(1, 3))
	_, err := r.predict(func() *Var {
		before := r.Use(p).Sum()
		must(t, p.Set(normal(2, 3)))
		return before.Add(r.Use(p))
	})
	mt.WantError(t, err, "changed during the pass")
}

func TestGoroutinesInOnePassGiveAnErrorOrTheRightSum(t *testing.T) {
	const goroutines, size = 4, 5000
	for round := range 40 {
		r, p := newRig(t, 1, tape.Options{}), autograd.ParamOf(filled(tensor.Float32, 1, size))
		_, err := r.backward(func() *Var {
			parts := make([]*Var, goroutines)
			var group sync.WaitGroup
			for g := range parts {
				group.Go(func() {
					x := r.Use(p)
					for range 50 {
						x = x.Scale(2).Reshape(-1).Scale(0.5)
						if round%2 == 1 {
							x = passing(nothing, nothing).Apply(x)
						}
					}
					parts[g] = x
				})
			}
			group.Wait()
			return autograd.Stack(0, parts...).Sum()
		})
		if err != nil {
			mt.WantError(t, err, "several goroutines", "a tape")
		} else {
			fixture.Close(t, "the gradient", mt.Must(p.Grad()), filled(tensor.Float32, goroutines, size), 0)
		}
		fixture.Close(t, "the next pass", r.value(operations["Neg"], tensor.Scalar(1.0)), tensor.Scalar(-1.0), 0)
	}
}

func TestOverlappingScopesAreAnError(t *testing.T) {
	for _, recompute := range []bool{false, true} {
		r, p := newRig(t, 1, tape.Options{Recompute: recompute}), autograd.ParamOf(normal(1, 3))
		_, err := r.backward(func() *Var {
			entered, left, second := make(chan bool), make(chan bool), make(chan *Var)
			x := r.Use(p)
			first := x.Scope(nil, func(*Var) *Var {
				go func() {
					second <- x.Scope(nil, func(*Var) *Var {
						y := x.Neg()
						entered <- true
						<-left
						return y.Neg()
					})
				}()
				<-entered
				return x.Neg()
			})
			close(left)
			return first.Add(<-second).Sum()
		})
		mt.WantError(t, err, "several goroutines")
	}
}

func TestAPassMayBeHandedToAnotherGoroutine(t *testing.T) {
	got := plainRig(t).differentiate(func(x vars) *Var {
		result := make(chan *Var)
		go func() { result <- x[0].Scale(3) }()
		return <-result
	}, tensor.Scalar(2.0))
	got.wantClose(t, "3x", result{tensor.Scalar(6.0), []*Tensor{tensor.Scalar(3 * weight(0))}}, 0)
}
