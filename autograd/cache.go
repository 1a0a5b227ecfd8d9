package autograd

import (
	"slices"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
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
	cloned  atomic.Bool // another cache reads the buffers, so they must not be written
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
	copied, fault := cache.isCopy(), ""
	switch {
	case cache.length > 0 && copied:
		fault = "the key-value cache is a copy, which shares its memory with the original: pass a pointer to that, or Clone it"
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

func (cache *KeyValueCache) isCopy() bool {
	return cache.owner == nil || cache.owner.cache != cache || cache.owner.writes != cache.writes
}

// Clone returns a cache that goes on from the same positions by itself. The two share their memory until
// each is next extended. Several goroutines may clone a cache at once, while no pass uses it.
func (cache *KeyValueCache) Clone() *KeyValueCache {
	clone := &KeyValueCache{
		keys: cache.keys, values: cache.values, shape: cache.shape,
		length: cache.length, capacity: cache.capacity, weights: slices.Clone(cache.weights),
	}
	if !cache.isCopy() {
		clone.owner = &cacheOwner{cache: clone}
	}
	cache.cloned.Store(true)
	clone.cloned.Store(true)
	return clone
}

// Len returns the number of positions held.
func (cache *KeyValueCache) Len() int { return cache.length }

// Truncate forgets all positions but the first n.
func (cache *KeyValueCache) Truncate(n int) { cache.length = max(min(n, cache.length), 0) }

// extendCache copies a's keys and values behind the cache's, and points a at them all.
func extendCache(c *tape.Call, cache *KeyValueCache, a *backend.Attention) {
	if c.Training() {
		c.Fail("a key-value cache is for Predict, and has no gradient")
	}
	heads := a.Heads / max(a.Group, 1)
	shape := [4]int{a.Batch, heads, a.Depth, a.ValueDepth}
	if shape != cache.shape || cache.keys.DType() != c.DType(0) || !c.Backend().Holds(cache.keys) {
		if cache.length > 0 {
			c.Fail("the cache holds %v with the batch, heads and sizes %v, or is of another runtime: Truncate it first", cache.keys.DType(), cache.shape)
		}
		cache.keys, cache.values, cache.shape, cache.capacity = array.Buffer{}, array.Buffer{}, shape, 0
	}
	capacity := cache.capacity
	for capacity < cache.length+a.Keys {
		capacity = max(2*capacity, 64)
	}
	extend := func(held *array.Buffer, added backend.Heads, size int) backend.Heads {
		all := contiguousHeads(*held, []int{a.Batch, heads, cache.capacity, size})
		if capacity > cache.capacity || cache.cloned.Load() {
			old := all
			*held = c.Backend().Alloc(c.DType(0), a.Batch*heads*capacity*size)
			all = contiguousHeads(*held, []int{a.Batch, heads, capacity, size})
			if cache.length > 0 {
				copyPositions(c, all, 0, old, a.Batch, heads, cache.length, size)
			}
		}
		copyPositions(c, all, cache.length, added, a.Batch, heads, a.Keys, size)
		return all
	}
	a.K, a.V = extend(&cache.keys, a.K, a.Depth), extend(&cache.values, a.V, a.ValueDepth)
	a.Keys, cache.capacity = cache.length+a.Keys, capacity
	cache.cloned.Store(false)
}

func copyPositions(c *tape.Call, dst backend.Heads, first int, src backend.Heads, shape ...int) {
	view := func(h backend.Heads, first int) backend.View {
		strides := []int{h.BatchStride, h.HeadStride, h.RowStride, 1}
		return backend.View{Data: h.Data, Layout: array.Layout{Shape: shape, Strides: strides, Offset: first * h.RowStride}}
	}
	c.Backend().Copy(view(dst, first), view(src, 0))
}
