package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

const (
	// productGrain is the least number of multiply-adds that is worth a task.
	productGrain = 1 << 17
	// smallOperand is how many values stay in the first-level cache however they are laid out.
	smallOperand = 4096
	// sharedCache is how many values can be counted on to stay in the last-level cache.
	sharedCache = 1 << 20
)

// A source says where tasks find the panels of an operand.
type source int

const (
	inPlace   source = iota // in the matrix itself
	ownPack                 // each task packs its part into its worker's scratch
	sharePack               // all threads pack one depth block, before the tasks that read it
	prepacked               // in a [Packed]
)

// A product is the loop nest around the tiles of package simd:
//
//	for each block of depth
//	    for each task, a block of c        in parallel
//	        for each block of columns      whose part of b stays in the second-level cache
//	            for each tile              simd's Multiply
//
// Tasks divide the longer side of c, and each packs its own part of the larger operand just before
// using it. The smaller operand is packed once and shared. So nothing is packed twice, unless there
// are more threads than the longer side has panels.
//
// Only the depth blocks affect the bits of c, and they depend on the depth alone.
type product[T Float] struct {
	loops   *simd.Loops[T]
	c, a, b Matrix[T]
	ep      Epilogue[T]
	packedB []T
	narrowB Matrix[uint16] // in place of b

	depths, rows, cols cut
	blockCols          int
	fromA, fromB       source
	shared             []T
	scratch, widened   scratch[T]
	serial             *Engine
}

func cutDepth[T Float](loops *simd.Loops[T], depth int) cut {
	return cutAtMost(depth, lineValues, roundUp(loops.Tile.BlockDepth, lineValues))
}

func (p *product[T]) run(e *Engine) {
	tasks := e.wantTasks(manyTasks, float64(p.c.Rows)*float64(p.c.Cols)*float64(p.a.Cols)/productGrain)
	if tasks == 1 {
		e = e.serial
	}
	p.plan(tasks, e.Threads())
	tile := p.loops.Tile
	_, blockDepth := p.depths.part(0)
	if p.fromA == ownPack || p.fromB == ownPack {
		p.scratch = newScratch[T](e, roundUp(tile.BlockDepth, lineValues)*tile.BlockCols)
		defer p.scratch.release(e)
	}
	if p.fromB == ownPack && p.narrowB.Data != nil {
		p.widened, p.serial = newScratch[T](e, p.scratch.each), e.serial
		defer p.widened.release(e)
	}
	switch {
	case p.fromA == sharePack:
		p.shared = pool.Get[T](e.pool, blockDepth*roundUp(p.c.Rows, tile.Rows))
	case p.fromB == sharePack:
		p.shared = pool.Get[T](e.pool, blockDepth*roundUp(p.c.Cols, tile.Cols))
	default:
		// Tasks need not wait for each other between depth blocks. But all read the smaller operand, and
		// if that outgrows the shared cache, only in step will they fetch it from memory just once.
		together := max(sharedCache/(blockDepth*min(p.c.Rows, p.c.Cols)), 1)
		for block := 0; block < p.depths.parts; block += together {
			p.runTasks(e, block, min(block+together, p.depths.parts))
		}
		return
	}
	defer pool.Put(e.pool, p.shared)
	for block := range p.depths.parts {
		if lo, hi := p.depths.part(block); p.fromA == sharePack {
			packShared(e, p.shared, p.a.Sub(0, lo, p.a.Rows, hi-lo), false)
		} else {
			p.shareB(e, lo, hi)
		}
		p.runTasks(e, block, block+1)
	}
}

// shareB packs the rows of b from lo up to hi.
func (p *product[T]) shareB(e *Engine, lo, hi int) {
	if p.narrowB.Data == nil {
		packShared(e, p.shared, p.b.Sub(lo, 0, hi-lo, p.c.Cols), true)
		return
	}
	room := pool.Get[T](e.pool, (hi-lo)*p.c.Cols)
	defer pool.Put(e.pool, room)
	packShared(e, p.shared, widenMatrix(e, room, p.narrowB.Sub(lo, 0, hi-lo, p.c.Cols)), true)
}

// plan chooses the cuts and the operands' sources, for at least the given number of tasks.
func (p *product[T]) plan(tasks, threads int) {
	tile, rows, cols := p.loops.Tile, p.c.Rows, p.c.Cols
	p.depths = cutDepth(p.loops, p.a.Cols)
	_, blockDepth := p.depths.part(0)
	lines := tile.BlockDepth * tile.BlockCols / blockDepth // a shallow block may be wider
	p.blockCols = max(lines/tile.Cols, 1) * tile.Cols

	byRows := rows >= cols
	p.fromA, p.fromB = sharePack, ownPack
	if byRows {
		p.fromA, p.fromB = ownPack, sharePack
	}
	if p.a.ColStride == 1 || p.a.RowStride == 1 && p.a.Cols*p.a.ColStride <= smallOperand {
		p.fromA = inPlace
	}
	switch {
	case p.packedB != nil:
		p.fromB = prepacked
	case p.b.ColStride == 1 && cols%tile.Cols == 0 && p.b.Rows*p.b.RowStride <= smallOperand:
		p.fromB = inPlace
	}

	// The other side is cut only when this one has too few panels to occupy the threads.
	others := func(parts int) int { return ceilDiv(min(tasks, threads), parts) }
	if byRows {
		blockRows := max(lines/tile.Rows, 1) * tile.Rows
		p.rows = cutInto(rows, tile.Rows, max(tasks, roundUp(ceilDiv(rows, blockRows), min(tasks, threads))))
		p.cols = cutInto(cols, tile.Cols, others(p.rows.parts))
	} else {
		p.cols = cutInto(cols, tile.Cols, max(tasks, roundUp(ceilDiv(cols, p.blockCols), min(tasks, threads))))
		p.rows = cutInto(rows, tile.Rows, others(p.cols.parts))
	}
}

// runTasks does the depth blocks from first up to end for all of c.
func (p *product[T]) runTasks(e *Engine, first, end int) {
	tasks := p.rows.parts * p.cols.parts
	if e.Threads() == 1 {
		for task := range tasks {
			p.runTask(0, task, first, end)
		}
		return
	}
	escaping := *p // so that a serial product stays on the stack
	e.team.Run(tasks, func(worker, task int) { escaping.runTask(worker, task, first, end) })
}

func (p *product[T]) runTask(worker, task, first, end int) {
	top, bottom := p.rows.part(task / p.cols.parts)
	left, right := p.cols.part(task % p.cols.parts)
	blocks := cutAtMost(right-left, p.loops.Tile.Cols, p.blockCols)
	own := p.scratch.of(worker)
	for block := first; block < end; block++ {
		k, kEnd := p.depths.part(block)
		tiles := simd.Product[T]{Rows: bottom - top, Depth: kEnd - k, CStride: p.c.RowStride, Add: p.ep.Add || k > 0}
		p.findA(&tiles, own, top, k)
		for i := range blocks.parts {
			lo, hi := blocks.part(i)
			col := left + lo
			tiles.C, tiles.Cols = p.c.from(top, col), hi-lo
			if k == 0 {
				tiles.Bias = window(p.ep.Bias, col, col+tiles.Cols)
			}
			p.findB(&tiles, worker, k, col)
			p.loops.Multiply(&tiles)
		}
	}
}

// findA points tiles at the block of a that begins at (row, k), packing it first if need be.
func (p *product[T]) findA(tiles *simd.Product[T], own []T, row, k int) {
	switch p.fromA {
	case inPlace:
		tiles.A, tiles.ARowStride, tiles.ADepthStride = p.a.from(row, k), p.a.RowStride, p.a.ColStride
		return
	case ownPack:
		p.loops.PackA(own, p.a.from(row, k), tiles.Rows, tiles.Depth, p.a.RowStride, p.a.ColStride)
		tiles.A = own
	default:
		tiles.A = p.shared[row*tiles.Depth:]
	}
	height := p.loops.Tile.Rows
	tiles.ARowStride, tiles.ADepthStride, tiles.APanelStride = 1, height, height*tiles.Depth
}

// findB points tiles at the block of b that begins at (k, col), packing it first if need be.
func (p *product[T]) findB(tiles *simd.Product[T], worker, k, col int) {
	width := p.loops.Tile.Cols
	switch p.fromB {
	case inPlace:
		tiles.B, tiles.BDepthStride = p.b.from(k, col), p.b.RowStride
		return
	case ownPack:
		var block Matrix[T]
		if p.narrowB.Data == nil {
			block = p.b.Sub(k, col, tiles.Depth, tiles.Cols)
		} else {
			block = widenMatrix(p.serial, p.widened.of(worker), p.narrowB.Sub(k, col, tiles.Depth, tiles.Cols))
		}
		tiles.B = p.scratch.of(worker)
		p.loops.PackB(tiles.B, block.Data, tiles.Depth, tiles.Cols, block.RowStride, block.ColStride)
	case sharePack:
		tiles.B = p.shared[col*tiles.Depth:]
	case prepacked:
		tiles.B = p.packedB[k*roundUp(p.c.Cols, width)+col*tiles.Depth:]
	}
	tiles.BDepthStride, tiles.BPanelStride = width, width*tiles.Depth
}

// packShared packs one depth block of a left or a right operand, on all threads.
func packShared[T Float](e *Engine, dst []T, m Matrix[T], right bool) {
	loops := simd.For[T](e.set)
	length, unit := m.Rows, loops.Tile.Rows
	if right {
		length, unit = m.Cols, loops.Tile.Cols
	}
	lines := cutInto(length, unit, e.wantTasks(fewTasks, float64(m.Rows*m.Cols)/lightGrain))
	if lines.parts == 1 {
		packLines(loops, dst, m, right, 0, length)
		return
	}
	e.Run(lines.parts, func(task int) {
		lo, hi := lines.part(task)
		packLines(loops, dst, m, right, lo, hi)
	})
}

// packLines packs the rows of a left operand, or the columns of a right one, from lo up to hi.
func packLines[T Float](loops *simd.Loops[T], dst []T, m Matrix[T], right bool, lo, hi int) {
	switch {
	case lo == hi:
	case right:
		loops.PackB(dst[lo*m.Rows:], m.from(0, lo), m.Rows, hi-lo, m.RowStride, m.ColStride)
	default:
		loops.PackA(dst[lo*m.Cols:], m.from(lo, 0), hi-lo, m.Cols, m.RowStride, m.ColStride)
	}
}
