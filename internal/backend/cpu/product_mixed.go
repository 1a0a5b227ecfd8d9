package cpu

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cpu/mixed"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

const (
	// leastMixedSide is the shortest side of a product that repays rounding its operands.
	leastMixedSide = 32
	// A task rounds between these many lines of the larger operand.
	leastOwnLines, mostOwnLines = 32, 128
	// passCols is how many columns of a run stay in the second-level cache while rows pass by.
	passCols = 256
	// sharedWords is how much is rounded ahead for each thread, up to sharingThreads of them.
	sharedWords, sharingThreads = 1 << 18, 8
)

// A mixedProduct is the loop nest around the kernels of package mixed:
//
//	for each batch of runs
//	    round the smaller operand         in parallel
//	    for each task, a block of c       in parallel
//	        for each run
//	            round the task's own lines of the larger operand
//	            multiply, and meanwhile fetch what will be rounded next
//
// If the threads would get too few lines each, both operands are rounded first, and the blocks are near square.
// Only the runs affect the bits of c, and they depend on the depth alone.
type mixedProduct struct {
	e    *Engine
	c    Matrix[float32]
	a, b lines
	ep   Epilogue[float32]

	tasks            int // that are wanted
	runs, rows, cols cut
	first, end       int // the runs in hand
	scratch          scratch[float32]
}

// suitsMixed reports whether a product of that shape is done in int16.
func (e *Engine) suitsMixed(rows, cols, depth int) bool {
	return e.mixed != nil && min(rows, cols, depth) >= leastMixedSide
}

func cutRuns(depth int) cut { return cutAtMost(depth, mixed.RunUnit, mixed.MaxRun) }

// multiplyMixed takes a b that may be rounded already, by roundWhole.
func multiplyMixed(e *Engine, c, a Matrix[float32], b lines, ep Epilogue[float32]) {
	p := &mixedProduct{e: e, c: c, a: lines{wide: a}, b: b, ep: ep, runs: cutRuns(a.Cols)}
	p.tasks = e.wantTasks(manyTasks, float64(c.Rows)*float64(c.Cols)*float64(a.Cols)/(2*productGrain))
	if p.tasks == 1 {
		p.e = e.serial
	}
	shared, ownLines := p.plan()
	p.scratch = newScratch[float32](p.e, roundRoom+mixed.RunSize(ownLines))
	defer p.scratch.release(e)

	batches := cutInto(p.runs.parts, 1, 1)
	if b.rounded == nil {
		size := 0
		for _, l := range shared {
			size += mixed.RunSize(l.count())
		}
		batches = cutAtMost(p.runs.parts, 1, max(sharedWords*min(p.e.Threads(), sharingThreads)/size, 1))
	}
	_, together := batches.part(0)
	for _, l := range shared {
		l.rounded = pool.Get[float32](e.pool, together*mixed.RunSize(l.count()))
		defer pool.Put(e.pool, l.rounded)
	}
	for batch := range batches.parts {
		p.first, p.end = batches.part(batch)
		p.roundShared(shared)
		p.e.team.Run(p.rows.parts*p.cols.parts, p.runTask)
	}
}

// roundWhole returns all the runs of b, in a buffer from the pool.
func roundWhole(e *Engine, b Matrix[float32]) []float32 {
	p := &mixedProduct{e: e, b: lines{wide: b.T(), right: true}, tasks: e.Threads(), runs: cutRuns(b.Rows), scratch: newScratch[float32](e, roundRoom)}
	defer p.scratch.release(e)
	p.end, p.b.rounded = p.runs.parts, pool.Get[float32](e.pool, p.runs.parts*mixed.RunSize(b.Cols))
	p.roundShared([]*lines{&p.b})
	return p.b.rounded
}

// plan cuts c. It returns the operands to round ahead, and the most lines that a task rounds itself.
func (p *mixedProduct) plan() (shared []*lines, ownLines int) {
	tile, rows, cols, threads := p.e.mixed, p.c.Rows, p.c.Cols, min(p.tasks, p.e.Threads())
	p.rows, p.cols = cutInto(rows, tile.Rows, 1), cutInto(cols, tile.Cols, 1)
	byRows, rowsSuit := cutOwn(p.rows, threads)
	byCols, colsSuit := cutOwn(p.cols, threads)
	switch {
	case p.b.rounded == nil && colsSuit && (cols >= rows || !rowsSuit):
		p.cols = byCols
		_, ownLines = byCols.part(0)
		return []*lines{&p.a}, ownLines
	case rowsSuit:
		p.rows = byRows
		if _, ownLines = byRows.part(0); p.b.rounded == nil {
			shared = []*lines{&p.b}
		}
		return shared, ownLines
	}
	side := math.Sqrt(float64(rows) * float64(cols) / float64(p.tasks))
	p.cols = cutAtMost(cols, tile.Cols, roundUp(int(side), tile.Cols))
	p.rows = cutInto(rows, tile.Rows, ceilDiv(p.tasks, p.cols.parts))
	if p.b.rounded != nil {
		return []*lines{&p.a}, 0
	}
	return []*lines{&p.a, &p.b}, 0
}

// cutOwn cuts a side of c for tasks that round their own lines, and reports whether that gives all threads a like share.
func cutOwn(side cut, threads int) (parts cut, suits bool) {
	units := ceilDiv(side.length, side.unit)
	share, each := ceilDiv(units, threads), 1
	if threads > 1 {
		each = fewTasks
	}
	// Stealing evens out tasks of unequal size only if they are small.
	for each > 1 && (share*side.unit/each < leastOwnLines || share%each != 0 && share < 8*each) {
		each--
	}
	each = max(each, ceilDiv(share*side.unit, mostOwnLines))
	return cutInto(side.length, side.unit, each*threads), threads == 1 || share*side.unit >= leastOwnLines && 15*share*threads <= 16*units
}

// held returns a run of an operand that is rounded ahead.
func (p *mixedProduct) held(l *lines, run int) mixed.Run {
	k, kEnd := p.runs.part(run)
	return mixed.NewRun(l.rounded[(run-p.first)*mixed.RunSize(l.count()):], l.count(), kEnd-k)
}

func (p *mixedProduct) roundShared(shared []*lines) {
	runs := p.end - p.first
	each := ceilDiv(p.tasks, runs*max(len(shared), 1))
	p.e.team.Run(len(shared)*each*runs, func(worker, task int) {
		l, part, run := shared[task%len(shared)], task/len(shared)/runs, p.first+task/len(shared)%runs
		if parts := cutInto(l.count(), max(mixed.Group, p.e.mixed.Cols), each); part < parts.parts {
			lo, hi := parts.part(part)
			k, kEnd := p.runs.part(run)
			l.round(p.e, p.held(l, run).Part(lo, hi), lo, hi, k, kEnd, p.scratch.of(worker))
		}
	})
}

// find returns one part of a run of an operand. If it has to round that, it also returns what the worker is likely to round next.
func (p *mixedProduct) find(l *lines, parts cut, part, run int, room []float32) (found mixed.Run, next mixed.Source) {
	lo, hi := parts.part(part)
	if l.rounded != nil {
		return p.held(l, run).Part(lo, hi), next
	}
	k, kEnd := p.runs.part(run)
	found = mixed.NewRun(room[roundRoom:], hi-lo, kEnd-k)
	l.round(p.e, found, lo, hi, k, kEnd, room)
	if run++; run == p.end {
		part, run = part+1, p.first
	}
	if part < parts.parts {
		lo, hi = parts.part(part)
		k, kEnd = p.runs.part(run)
		next = l.source(lo, hi, k, kEnd)
	}
	return found, next
}

func (p *mixedProduct) runTask(worker, task int) {
	rowPart, colPart, room := task/p.cols.parts, task%p.cols.parts, p.scratch.of(worker)
	top, _ := p.rows.part(rowPart)
	left, right := p.cols.part(colPart)
	passes := cutAtMost(right-left, p.e.mixed.Cols, passCols)
	for run := p.first; run < p.end; run++ {
		a, next := p.find(&p.a, p.rows, rowPart, run, room)
		b, nextB := p.find(&p.b, p.cols, colPart, run, room)
		if p.b.rounded == nil {
			next = nextB
		}
		for pass := range passes.parts {
			lo, hi := passes.part(pass)
			r := mixed.Result{C: p.c.from(top, left+lo), Stride: p.c.RowStride, Add: p.ep.Add || run > 0}
			if run == 0 {
				r.Bias = window(p.ep.Bias, left+lo, left+hi)
			}
			p.e.mixed.Multiply(r, a, b.Part(lo, hi), next.Share(pass, passes.parts))
		}
	}
}
