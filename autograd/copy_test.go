package autograd_test

import (
	"reflect"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/tensor"
)

// assign is *to = *from, which go vet forbids for these types.
func assign[T any](to, from *T) *T {
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem())
	return to
}

// meanWith adds a value to the cache. All keys are equal, so attention gives the mean of the values held.
func meanWith(r rig, cache *autograd.KeyValueCache, value *Var) *Var {
	zero := r.Input(filled(tensor.Float32, 0, 1, 1, 1, 1))
	return zero.Attention(zero, zero.Add(value), autograd.AttentionOptions{Cache: cache}).Sum()
}

func addTo(r rig, cache *autograd.KeyValueCache, value float32) (*Tensor, error) {
	return r.predict(func() *Var { return meanWith(r, cache, r.Input(tensor.Scalar(value))) })
}

func TestACopiedCacheIsRefused(t *testing.T) {
	r, cache := plainRig(t), new(autograd.KeyValueCache)
	mt.Must(addTo(r, cache, 1))
	copied := assign(new(autograd.KeyValueCache), cache)
	_, err := addTo(r, copied, 100)
	mt.WantError(t, err, "cache is a copy")

	old := assign(new(autograd.KeyValueCache), cache)
	copied.Truncate(0)
	fixture.Close(t, "an emptied copy", mt.Must(addTo(r, copied, 100)), tensor.Scalar(100.0), 0)
	fixture.Close(t, "the original", mt.Must(addTo(r, cache, 3)), tensor.Scalar(2.0), 0)
	_, err = addTo(r, assign(cache, old), 5)
	mt.WantError(t, err, "cache is a copy")
}

func TestAFailedPassLeavesTheCacheAsItWas(t *testing.T) {
	r, cache := plainRig(t), new(autograd.KeyValueCache)
	mt.Must(addTo(r, cache, 1))
	_, err := r.predict(func() *Var { return meanWith(r, cache, r.Input(tensor.Scalar[float32](100))).Reshape(2) })
	mt.WantError(t, err, "Reshape")
	fixture.Close(t, "the mean", mt.Must(addTo(r, cache, 3)), tensor.Scalar(2.0), 0)
}

func TestACacheOfOlderWeightsIsRefused(t *testing.T) {
	r, cache, p := plainRig(t), new(autograd.KeyValueCache), autograd.ParamOf(tensor.Scalar[float32](1))
	forward := func() *Var { return meanWith(r, cache, r.Use(p)) }
	mt.Must(r.predict(forward))
	must(t, p.Set(tensor.Scalar(5.0)))
	_, err := r.predict(forward)
	mt.WantError(t, err, "weights have changed", "Truncate")
	cache.Truncate(0)
	fixture.Close(t, "the mean", mt.Must(r.predict(forward)), tensor.Scalar(5.0), 0)
}

func TestCopiesOfAParamAndATapeAreTheOriginals(t *testing.T) {
	r, p := plainRig(t), autograd.ParamOf(tensor.Scalar(3.0))
	copied, other := assign(new(autograd.Param), p), assign(new(autograd.Tape), r.Tape)
	mt.Must(other.Backward(t.Context(), func() *Var { return r.Use(p).Mul(other.Use(copied)) }))
	fixture.Close(t, "the gradient of p²", mt.Must(copied.Grad()), tensor.Scalar(6.0), 0)
}

func TestACopiedVarEndsWithItsScope(t *testing.T) {
	r := plainRig(t)
	_, err := r.predict(func() *Var {
		var copied Var
		r.Input(normal(1, 3)).Scope(nil, func(x *Var) *Var { copied = *x.Neg(); return x })
		return copied.Neg()
	})
	mt.WantError(t, err, "scope has ended")
}
