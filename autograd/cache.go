package autograd

import (
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// KeyValueCache holds one attention layer's keys and values from pass to pass,
// so that generating a token costs one position's work. The zero value is an
// empty cache. See [AttentionOptions].
//
// It serves one sequence with one set of weights: a pass fails if it is given a copy of a cache
// that holds anything, one that is in use, or one that was filled before the weights changed.
type KeyValueCache struct {
	keys, values     array.Buffer // [batch, heads, capacity, size]
	shape            [4]int       // batch, heads, key size, value size
	length, capacity int

	weights tape.Weights // that the first keys came from
	busy    atomic.Bool
	owner   *cacheOwner
	writes  int
}

// cacheOwner is shared by a cache's copies, as its buffers are.
type cacheOwner struct {
	cache  *KeyValueCache
	writes int // tells the cache from an older copy that was assigned back to it
}

// enter checks that the cache may be extended, and marks it busy.
func (cache *KeyValueCache) enter(c *tape.Call) {
	if cache.busy.Swap(true) {
		c.Fail("the key-value cache is in use by another goroutine: give each sequence its own")
	}
	copied := cache.owner == nil || cache.owner.cache != cache || cache.owner.writes != cache.writes
	fault := ""
	switch {
	case cache.length > 0 && copied:
		fault = "the key-value cache is a copy, which shares its memory with the original: pass a pointer to that, and Truncate it to go back"
	case cache.length > 0 && cache.weights.Changed():
		fault = "the weights have changed since the key-value cache was filled: Truncate it to 0, or make a new decoder"
	case copied:
		cache.keys, cache.values, cache.weights, cache.owner = array.Buffer{}, array.Buffer{}, nil, &cacheOwner{cache: cache}
	}
	if fault != "" {
		cache.busy.Store(false)
		c.Fail("%s", fault)
	}
	if cache.length == 0 {
		cache.weights = c.AppendWeights(cache.weights[:0])
	}
	cache.owner.writes++
	cache.writes = cache.owner.writes
}

// Len returns the number of positions held.
func (cache *KeyValueCache) Len() int { return cache.length }

// Truncate forgets all positions but the first n.
func (cache *KeyValueCache) Truncate(n int) { cache.length = max(min(n, cache.length), 0) }

// extendCache copies a's keys and values behind the cache's, and points a at them all.
func extendCache[T float](c *tape.Call, cache *KeyValueCache, a *kernel.Attention[T]) {
	if c.Training() {
		c.Fail("a key-value cache is for Predict, and has no gradient")
	}
	shape := [4]int{a.Batch, a.Heads, a.Depth, a.ValueDepth}
	if shape != cache.shape || cache.keys.DType() != array.TypeOf[T]() {
		if cache.length > 0 {
			c.Fail("the cache holds %v with the batch, heads and sizes %v: Truncate it first", cache.keys.DType(), cache.shape)
		}
		cache.keys, cache.values, cache.shape, cache.capacity = array.Buffer{}, array.Buffer{}, shape, 0
	}
	capacity := cache.capacity
	for capacity < cache.length+a.Keys {
		capacity = max(2*capacity, 64)
	}
	extend := func(held *array.Buffer, added kernel.Heads[T], size int) kernel.Heads[T] {
		all := gaplessHeads(array.Elements[T](*held), []int{a.Batch, a.Heads, cache.capacity, size})
		if capacity > cache.capacity {
			old := all
			*held = array.Alloc(array.TypeOf[T](), a.Batch*a.Heads*capacity*size)
			all = gaplessHeads(array.Elements[T](*held), []int{a.Batch, a.Heads, capacity, size})
			copyPositions(c, all, 0, old, a.Batch, a.Heads, cache.length, size)
		}
		copyPositions(c, all, cache.length, added, a.Batch, a.Heads, a.Keys, size)
		return all
	}
	a.K, a.V = extend(&cache.keys, a.K, a.Depth), extend(&cache.values, a.V, a.ValueDepth)
	a.Keys, cache.capacity = cache.length+a.Keys, capacity
}

func copyPositions[T float](c *tape.Call, dst kernel.Heads[T], first int, src kernel.Heads[T], shape ...int) {
	layout := func(h kernel.Heads[T], first int) array.Layout {
		return array.Layout{Shape: shape, Strides: []int{h.BatchStride, h.HeadStride, h.RowStride, 1}, Offset: first * h.RowStride}
	}
	tape.CopyStrided(c.Engine(), array.Wrap(dst.Data), layout(dst, first), array.Wrap(src.Data), layout(src, 0))
}
