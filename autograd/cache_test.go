package autograd_test

import (
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/tensor"
)

func TestCacheGivesTheWholeSequencesAttention(t *testing.T) {
	const length = 140 // The cache grows twice.
	r, x, visible := plainRig(t), normal(1, 2, length, 24), labels(4, 2, 1, 1, length)
	var cache autograd.KeyValueCache
	attend := func(cache *autograd.KeyValueCache) function {
		return func(x vars) *Var {
			return x[0].SelfAttention(2, autograd.AttentionOptions{Causal: true, Mask: x[1], Cache: cache})
		}
	}
	whole := r.value(attend(nil), x, visible)
	feed := func(n int) {
		start, end := cache.Len(), cache.Len()+n
		got := r.value(attend(&cache), x.Slice(1, start, end), visible.Slice(3, 0, end))
		fixture.Close(t, "new positions", got, whole.Slice(1, start, end), 1e-5)
		if cache.Len() != end {
			t.Fatalf("the cache holds %d positions, want %d", cache.Len(), end)
		}
	}
	for _, n := range []int{0, 5, 1, 58, 1, 0, 70, 1} {
		feed(n)
	}
	cache.Truncate(3)
	feed(2)

	// A failed call leaves the cache as it was.
	_, err := r.predict(func() *Var { return attend(&cache)(vars{r.Input(x), r.Input(visible)}) })
	wantFault(t, err, "SelfAttention", "mask")
	_, err = r.predict(func() *Var { return attend(&cache)(vars{r.Input(x.Slice(0, 0, 1)), nil}) })
	wantFault(t, err, "SelfAttention", "Truncate")
	_, err = r.backward(func() *Var { return attend(&cache)(vars{r.Input(x), nil}) })
	wantFault(t, err, "SelfAttention", "Predict")
	feed(4)

	cache.Truncate(0)
	x, visible, whole = x.Slice(0, 1, 2), visible.Slice(0, 1, 2), whole.Slice(0, 1, 2)
	feed(6)
}

func TestCacheWithSeparateKeysAndValues(t *testing.T) {
	r, q, k, v := plainRig(t), normal(1, 2, 2, 6, 4), normal(2, 2, 2, 6, 4), normal(3, 2, 2, 6, 3)
	whole := r.value(operations["AttentionCausal"], q, k, v)
	options := autograd.AttentionOptions{Causal: true, Cache: new(autograd.KeyValueCache)}
	for i := range 6 {
		got := r.value(func(x vars) *Var { return x[0].Attention(x[1], x[2], options) }, q.Slice(2, i, i+1), k.Slice(2, i, i+1), v.Slice(2, i, i+1))
		fixture.Close(t, "one position", got, whole.Slice(2, i, i+1), 1e-5)
	}
}

func TestACacheAndItsCloneDontSeeEachOthersPositions(t *testing.T) {
	r, start := plainRig(t), normal(1, 1, 5, 24)
	feed := func(cache *autograd.KeyValueCache, x *tensor.Tensor) *tensor.Tensor {
		return r.value(func(x vars) *Var { return x[0].SelfAttention(2, autograd.AttentionOptions{Causal: true, Cache: cache}) }, x)
	}
	original, other := new(autograd.KeyValueCache), normal(2, 1, 4, 24)
	feed(original, start.Slice(1, 0, 4))
	clone := original.Clone()
	original.Truncate(1)
	feed(original, other)
	fixture.Close(t, "the clone's next position", feed(clone, start.Slice(1, 4, 5)), feed(nil, start).Slice(1, 4, 5), 1e-5)
}
