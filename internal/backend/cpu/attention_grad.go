package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/mixed"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// The backward pass rebuilds the weights one block at a time. A block has this many strips of
// queries and of keys, and stays in the second-level cache with all that it reads and writes.
const queryStrips, keyStrips = 8, 16

// attentionGrad is what the tasks of one backward pass share.
type attentionGrad[T Float] struct {
	Attention[T]
	dOut, dQ, dK, dV              Heads[T]
	kernels                       *mixed.Kernels
	dots                          []T // Σ dOut·Out for each query
	strip, queryBlock, keyBlock   int
	queryBlocks, keyBlocks, width int // width is the stride of a block's rows
}

// AttendGrad sets dQ, dK and dV, from the same a as [Attend] had, with the Out and Stats that it wrote.
func AttendGrad[T Float](e *Engine, a Attention[T], dOut, dQ, dK, dV Heads[T]) {
	heads, loops := a.Batch*a.Heads, simd.For[T](e.set)
	sameLength("AttendGrad", SoftmaxStats*heads*a.Queries, len(a.Stats))
	if e.wantTasks(fewTasks, a.work()/productGrain) == 1 {
		e = e.serial
	}
	g := &attentionGrad[T]{Attention: a, kernels: a.mixedKernels(e), dOut: dOut, dQ: dQ, dK: dK, dV: dV}
	if a.Group <= 1 {
		g.run(e, loops)
		return
	}
	// Each head gets gradients of K and V of its own, so that a group is not left to one thread.
	g.dK, g.dV = g.borrowHeads(e, a.Depth), g.borrowHeads(e, a.ValueDepth)
	defer pool.Put(e.pool, g.dK.Data)
	defer pool.Put(e.pool, g.dV.Data)
	g.run(e, loops)
	g.sumGroups(e, loops, dK, g.dK)
	g.sumGroups(e, loops, dV, g.dV)
}

func (g *attentionGrad[T]) borrowHeads(e *Engine, size int) Heads[T] {
	return Heads[T]{pool.Get[T](e.pool, g.Batch*g.Heads*g.Keys*size), g.Heads * g.Keys * size, g.Keys * size, size}
}

// sumGroups sets each head of sums to the sum of a group of parts, which are from borrowHeads.
func (g *attentionGrad[T]) sumGroups(e *Engine, loops *simd.Loops[T], sums, parts Heads[T]) {
	groups, size := g.Heads/g.Group, parts.RowStride
	if size == 0 {
		return
	}
	e.Split(g.Batch*groups*g.Keys, rowGrain(lightGrain, g.Group*size), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			group, key := i/g.Keys, i%g.Keys
			sum := sums.matrix(group/groups, group%groups, size).row(key, size)
			clear(sum)
			loops.AddRows(sum, parts.Data[group*g.Group*parts.HeadStride+key*size:], parts.HeadStride, g.Group)
		}
	})
}

func (g *attentionGrad[T]) run(e *Engine, loops *simd.Loops[T]) {
	heads := g.Batch * g.Heads
	room := newScratch[T](e, g.plan(loops))
	defer room.release(e)
	g.dots = pool.Get[T](e.pool, heads*g.Queries)
	defer pool.Put(e.pool, g.dots)

	// One task for a head is the least work. When that would leave half the threads idle, one task
	// takes each block of dK and dV and another each block of dQ, though both must rebuild the
	// weights. Either way every sum runs over the same blocks in the same order.
	if 2*heads > e.Threads() || g.queryBlocks == 1 {
		e.team.Run(heads, func(worker, task int) {
			h := headGrad[T]{pass: g, wantQ: true, wantKV: true}
			h.find(loops, task)
			h.findDots()
			h.run(room.of(worker), 0, g.queryBlocks, 0, g.keyBlocks)
		})
		return
	}
	e.Run(heads, func(task int) {
		h := headGrad[T]{pass: g}
		h.find(loops, task)
		h.findDots()
	})
	parts := g.keyBlocks + g.queryBlocks
	e.team.Run(heads*parts, func(worker, task int) {
		h := headGrad[T]{pass: g}
		h.find(loops, task/parts)
		if part := task % parts; part < g.keyBlocks {
			h.wantKV = true
			h.run(room.of(worker), 0, g.queryBlocks, part, part+1)
		} else {
			h.wantQ = true
			h.run(room.of(worker), part-g.keyBlocks, part-g.keyBlocks+1, 0, g.keyBlocks)
		}
	})
}

// plan chooses the blocks and returns how much scratch a worker needs. There is always a block,
// even an empty one, so that every output is written.
func (g *attentionGrad[T]) plan(loops *simd.Loops[T]) (room int) {
	g.strip = roundUp(leastStrip, loops.Tile.Rows)
	g.queryBlock, g.keyBlock = queryStrips*g.strip, keyStrips*g.strip
	g.queryBlocks, g.keyBlocks = max(ceilDiv(g.Queries, g.queryBlock), 1), max(ceilDiv(g.Keys, g.keyBlock), 1)
	queries, keys := min(g.Queries, g.queryBlock), min(g.Keys, g.keyBlock)
	g.width = scoreStride(keys)
	return scorerSize(loops, g.kernels, keys, g.Depth, g.strip) + scorerSize(loops, g.kernels, keys, g.ValueDepth, g.strip) + panelsSize(loops, keys, g.Depth) +
		panelsSize(loops, queries, max(g.Depth, g.ValueDepth)) + 2*queries*g.width
}

// headGrad is one task's state.
type headGrad[T Float] struct {
	head[T]
	pass             *attentionGrad[T]
	dOut, dQ, dK, dV grid[T]
	wantQ, wantKV    bool

	now              patch // the block in hand
	weights, dScores grid[T]
	keysT, valuesT   scorer[T]
	keys, other      panels[T]
}

func (h *headGrad[T]) find(loops *simd.Loops[T], index int) {
	g := h.pass
	h.head.find(&g.Attention, loops, index)
	h.dQ, h.dOut = h.view(&g.dQ, g.Queries*g.Depth), h.view(&g.dOut, g.Queries*g.ValueDepth)
	h.dK, h.dV = h.view(&g.dK, g.Keys*g.Depth), h.view(&g.dV, g.Keys*g.ValueDepth)
}

// findDots computes the sum over keys that the softmax's gradient needs, which no one block could.
func (h *headGrad[T]) findDots() {
	dots := h.perQuery(h.pass.dots, 1, 0, h.Queries)
	for i := range dots {
		dots[i] = h.loops.Dot(h.dOut.row(i, h.ValueDepth), h.out.row(i, h.ValueDepth))
	}
}

// run does a rectangle of blocks. The first block of keys and the last block of queries come
// first: those reach every row of the outputs, and so can overwrite them.
func (h *headGrad[T]) run(room []T, firstQueries, endQueries, firstKeys, endKeys int) {
	g := h.pass
	for keyBlock := firstKeys; keyBlock < endKeys; keyBlock++ {
		key := keyBlock * g.keyBlock
		hidden := func(queryBlock int) bool { return key > 0 && h.sees((queryBlock+1)*g.queryBlock-1) <= key }
		if hidden(endQueries - 1) {
			return
		}
		keys := min(g.keyBlock, h.Keys-key)
		rest := h.keysT.pack(h.loops, g.kernels, room, h.k.below(key), keys, h.Depth, g.strip)
		rest = h.valuesT.pack(h.loops, g.kernels, rest, h.v.below(key), keys, h.ValueDepth, g.strip)
		if h.wantQ {
			rest = h.keys.pack(h.loops, rest, h.k.below(key), keys, h.Depth)
		}
		for queryBlock := endQueries - 1; queryBlock >= firstQueries && !hidden(queryBlock); queryBlock-- {
			query := queryBlock * g.queryBlock
			h.now = patch{query, key, min(g.queryBlock, h.Queries-query), keys}
			h.doBlock(rest, queryBlock < g.queryBlocks-1)
		}
	}
}

func (h *headGrad[T]) doBlock(room []T, addKV bool) {
	g := h.pass
	size := h.now.rows * g.width
	h.weights, h.dScores = grid[T]{room[:size], g.width}, grid[T]{room[size : 2*size], g.width}
	for row := 0; row < h.now.rows; row += g.strip {
		h.queryStrip(row, min(g.strip, h.now.rows-row))
	}
	if h.wantKV {
		h.sumOverQueries(h.dV, h.weights, h.dOut, h.ValueDepth, room[2*size:], addKV)
		h.sumOverQueries(h.dK, h.dScores, h.q, h.Depth, room[2*size:], addKV)
	}
}

// visible returns how many of the block's keys one of its rows sees.
func (h *headGrad[T]) visible(row int) int {
	return max(min(h.sees(h.now.query+row)-h.now.key, h.now.cols), 0)
}

// queryStrip fills some rows of the block's weights and dScores, and adds their share to dQ.
func (h *headGrad[T]) queryStrip(row, rows int) {
	g, p := h.pass, patch{h.now.query + row, h.now.key, rows, h.visible(row + rows - 1)}
	weights, dScores := h.weights.below(row), h.dScores.below(row)
	if p.cols > 0 {
		// sumOverQueries reads whole strips of keys, so the hidden end of the last must be zeroed too.
		block := h.block(patch{p.query, p.key, rows, min(roundUp(p.cols, g.strip), h.now.cols)}, g.width)

		h.rescore(weights, p)
		h.valuesT.multiply(dScores, h.dOut.below(p.query), rows, p.cols, h.ValueDepth)
		h.loops.ExpRows(block, weights.data, weights.data, h.perQuery(h.Stats, SoftmaxStats, p.query, rows), h.mask(weights, p))
		h.drop(dScores, p)
		if dots := h.perQuery(g.dots, 1, p.query, rows); len(h.ScoreGrads.Data) == 0 {
			h.loops.SoftmaxGradRows(block, dScores.data, dScores.data, weights.data, dots, h.Scale, false)
		} else {
			h.loops.SoftmaxGradRows(block, dScores.data, dScores.data, weights.data, dots, 1, false)
			h.shareAndScale(dScores, p)
		}
		h.drop(weights, p)
	}
	if h.wantQ && (p.cols > 0 || p.key == 0) {
		h.keys.multiply(h.dQ.below(p.query), dScores, rows, h.Depth, p.cols, p.key > 0)
	}
}

// shareAndScale copies the gradient of the masked scores to ScoreGrads, and turns it into that of the products.
func (h *headGrad[T]) shareAndScale(dScores grid[T], p patch) {
	shared := h.view(&h.ScoreGrads, len(h.ScoreGrads.Data))
	for i := range p.rows {
		row := dScores.row(i, p.cols)
		if h.wantKV { // Another task may have the same patch, for dQ.
			copy(shared.row(p.query+i, h.Keys)[p.key:], row)
		}
		h.loops.Scale(row, row, h.Scale)
	}
}

// rescore computes scores the way that Attend did. Rounded otherwise, large ones would be far from their saved maximum.
func (h *headGrad[T]) rescore(scores grid[T], p patch) {
	if h.Queries > vectorQueries {
		h.keysT.multiply(scores, h.q.below(p.query), p.rows, p.cols, h.Depth)
		return
	}
	for i := range p.rows {
		h.loops.DotRows(scores.row(i, p.cols), h.k.below(p.key).data, h.k.stride, h.q.row(p.query+i, h.Depth), false)
	}
}

// sumOverQueries sets the block's rows of out to blockᵀ·x, where x has cols values for each query.
func (h *headGrad[T]) sumOverQueries(out, block, x grid[T], cols int, room []T, add bool) {
	queries, strip := h.now.rows, h.pass.strip
	h.other.pack(h.loops, room, x.below(h.now.query), queries, cols)
	for col := 0; col < h.now.cols; col += strip {
		first := 0 // the first query that sees the strip
		if h.Causal {
			first = min(max(h.now.key+col+1-h.sees(h.now.query), 0), queries)
		}
		if add && first == queries {
			return
		}
		scores := grid[T]{window(block.data, col, len(block.data)), block.stride}
		h.other.multiplyTransposed(out.below(h.now.key+col), scores, min(strip, h.now.cols-col), cols, first, queries, add)
	}
}
