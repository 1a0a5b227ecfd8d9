package kernel

import (
	"github.com/gradus-ml/gradus/internal/kernel/pool"
	"github.com/gradus-ml/gradus/internal/kernel/simd"
)

// The backward pass rebuilds the weights one block at a time. A block has this many strips of
// queries and of keys, and stays in the second-level cache with all that it reads and writes.
const queryStrips, keyStrips = 8, 16

// attentionGrad is what the tasks of one backward pass share.
type attentionGrad[T Float] struct {
	Attention[T]
	dOut, dQ, dK, dV              Heads[T]
	dots                          []T // Σ dOut·Out for each query
	strip, queryBlock, keyBlock   int
	queryBlocks, keyBlocks, width int // width is the stride of a block's rows
}

// AttendGrad sets dQ, dK and dV, from the same a as [Attend] had, with the Out and LogSumExp that it wrote.
func AttendGrad[T Float](e *Engine, a Attention[T], dOut, dQ, dK, dV Heads[T]) {
	heads, loops := a.Batch*a.Heads, simd.For[T](e.set)
	sameLength("AttendGrad", heads*a.Queries, len(a.LogSumExp))
	if e.wantTasks(a.work()/productGrain) == 1 {
		e = e.serial
	}
	g := &attentionGrad[T]{Attention: a, dOut: dOut, dQ: dQ, dK: dK, dV: dV}
	room := newScratch[T](e, g.plan(loops))
	defer room.release(e)
	g.dots = pool.Get[T](e.pool, len(a.LogSumExp))
	defer pool.Put(e.pool, g.dots)

	// One task for a head is the least work. When that would leave half the threads idle, one task
	// takes each block of dK and dV and another each block of dQ, though both must rebuild the
	// weights. Either way every sum runs over the same blocks in the same order.
	if 2*heads > e.Threads() || g.queryBlocks == 1 {
		e.team.Run(heads, func(worker, task int) {
			h := g.head(loops, task)
			h.findDots()
			h.wantQ, h.wantKV = true, true
			h.run(room.of(worker), 0, g.queryBlocks, 0, g.keyBlocks)
		})
		return
	}
	e.Run(heads, func(task int) {
		h := g.head(loops, task)
		h.findDots()
	})
	parts := g.keyBlocks + g.queryBlocks
	e.team.Run(heads*parts, func(worker, task int) {
		h := g.head(loops, task/parts)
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
	return panelsSize(loops, g.Depth, keys) + panelsSize(loops, g.ValueDepth, keys) + panelsSize(loops, keys, g.Depth) +
		panelsSize(loops, queries, max(g.Depth, g.ValueDepth)) + 2*queries*g.width
}

// headGrad is one task's state.
type headGrad[T Float] struct {
	head[T]
	pass             *attentionGrad[T]
	dOut, dQ, dK, dV Matrix[T]
	dots             []T
	wantQ, wantKV    bool

	// The block in hand, which begins at query and key.
	query, key           int
	keysT, valuesT, keys panels[T]
	weights, dScores     Matrix[T]
}

func (g *attentionGrad[T]) head(loops *simd.Loops[T], index int) headGrad[T] {
	h := headGrad[T]{head: g.Attention.head(loops, index), pass: g, dots: g.dots[index*g.Queries:][:g.Queries]}
	h.dQ, h.dOut = h.view(g.dQ, g.Queries, g.Depth), h.view(g.dOut, g.Queries, g.ValueDepth)
	h.dK, h.dV = h.view(g.dK, g.Keys, g.Depth), h.view(g.dV, g.Keys, g.ValueDepth)
	return h
}

// findDots computes the sum over keys that the softmax's gradient needs, which no one block could.
func (h *headGrad[T]) findDots() {
	for i := range h.dots {
		h.dots[i] = h.loops.Dot(h.dOut.row(i), h.out.row(i))
	}
}

// run does a rectangle of blocks. The first block of keys and the last block of queries come
// first: those reach every row of the outputs, and so can overwrite them.
func (h *headGrad[T]) run(room []T, firstQueries, endQueries, firstKeys, endKeys int) {
	g := h.pass
	hidden := func(queryBlock int) bool { return h.key > 0 && h.sees((queryBlock+1)*g.queryBlock-1) <= h.key }
	for keyBlock := firstKeys; keyBlock < endKeys; keyBlock++ {
		if h.key = keyBlock * g.keyBlock; hidden(endQueries - 1) {
			return
		}
		keys := min(g.keyBlock, h.Keys-h.key)
		k, v, rest := h.k.Sub(h.key, 0, keys, h.Depth), h.v.Sub(h.key, 0, keys, h.ValueDepth), room
		h.keysT, rest = packPanels(h.loops, rest, k.T())
		h.valuesT, rest = packPanels(h.loops, rest, v.T())
		if h.wantQ {
			h.keys, rest = packPanels(h.loops, rest, k)
		}
		for queryBlock := endQueries - 1; queryBlock >= firstQueries && !hidden(queryBlock); queryBlock-- {
			h.query = queryBlock * g.queryBlock
			queries := min(g.queryBlock, h.Queries-h.query)
			size := queries * g.width
			h.weights, h.dScores = Matrix[T]{rest, queries, keys, g.width, 1}, Matrix[T]{rest[size:], queries, keys, g.width, 1}
			for row := 0; row < queries; row += g.strip {
				h.queryStrip(row, min(g.strip, queries-row))
			}
			if h.wantKV {
				add := queryBlock < g.queryBlocks-1
				h.sumOverQueries(h.dV, h.weights, h.dOut, rest[2*size:], add)
				h.sumOverQueries(h.dK, h.dScores, h.q, rest[2*size:], add)
			}
		}
	}
}

// visible returns how many of the block's keys one of its rows sees.
func (h *headGrad[T]) visible(row int) int {
	return max(min(h.sees(h.query+row)-h.key, h.weights.Cols), 0)
}

// queryStrip fills some rows of the block's weights and dScores, and adds their share to dQ.
func (h *headGrad[T]) queryStrip(row, rows int) {
	query, cols := h.query+row, h.visible(row+rows-1)
	weights, dScores := h.weights.Sub(row, 0, rows, cols), h.dScores.Sub(row, 0, rows, cols)
	if cols > 0 {
		// sumOverQueries reads whole strips of keys, so the hidden end of the last must be zeroed too.
		block := h.block(weights, query, h.key)
		block.Cols = min(roundUp(cols, h.pass.strip), h.weights.Cols)

		h.keysT.multiply(weights, h.q.Sub(query, 0, rows, h.Depth), 0, false)
		scale := h.mask(weights, query, h.key)
		h.loops.ExpRows(block, weights.Data, weights.Data, h.logSumExp(query, rows), scale)
		h.valuesT.multiply(dScores, h.dOut.Sub(query, 0, rows, h.ValueDepth), 0, false)
		h.drop(dScores, query, h.key)
		h.loops.SoftmaxGradRows(block, dScores.Data, dScores.Data, weights.Data, h.dots[query:query+rows], h.Scale, false)
		h.drop(weights, query, h.key)
	}
	if h.wantQ && (cols > 0 || h.key == 0) {
		h.keys.multiply(h.dQ.Sub(query, 0, rows, h.Depth), dScores, 0, h.key > 0)
	}
}

// sumOverQueries adds blockᵀ·x to the block's rows of out, where x has a row for each query.
func (h *headGrad[T]) sumOverQueries(out, block, x Matrix[T], room []T, add bool) {
	packed, _ := packPanels(h.loops, room, x.Sub(h.query, 0, block.Rows, x.Cols))
	first := 0 // the first query that sees the strip
	for col := 0; col < block.Cols; col += h.pass.strip {
		for first < block.Rows && h.visible(first) <= col {
			first++
		}
		if add && first == block.Rows {
			return
		}
		keys := min(h.pass.strip, block.Cols-col)
		packed.multiply(out.Sub(h.key+col, 0, keys, out.Cols), block.Sub(first, col, block.Rows-first, keys).T(), first, add)
	}
}
