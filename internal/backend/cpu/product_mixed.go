package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/mixed"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

var (
	// leastMixedSide is the shortest side of a product that repays rounding its operands.
	leastMixedSide = 32
	// ownLines is the most lines of the larger operand that a task rounds at a time.
	ownLines = 128
	// passCols is how many columns of a run stay in the second-level cache while rows pass by.
	passCols = 256
	// sharedWords bounds the runs of the smaller operand that are held at once.
	sharedWords = 1 << 19
	mixedTasks  = fewTasks
)

// lines is an operand with a row for each of its lines. Its values are in wide, or in narrow as bfloat16.
type lines struct {
	wide   Matrix[float32]
	narrow Matrix[uint16]
	right  bool
}

func (l *lines) count() int { return l.wide.Rows + l.narrow.Rows }

// source returns a part of l. For bfloat16 that is good only for prefetching.
func (l *lines) source(lo, hi, k, kEnd int) mixed.Source {
	if l.narrow.Data != nil {
		return mixed.Halves(l.narrow.from(lo, k), hi-lo, kEnd-k, l.narrow.RowStride, l.narrow.ColStride)
	}
	return mixed.Source{Data: l.wide.from(lo, k), Lines: hi - lo, Depth: kEnd - k, LineStride: l.wide.RowStride, DepthStride: l.wide.ColStride}
}

// roundRoom is the scratch that round needs.
const roundRoom = mixed.Room + widenedLines*mixed.MaxRun

const widenedLines = 32

// round rounds the values from k up to kEnd of the lines from lo up to hi.
func (l *lines) round(e *Engine, dst mixed.Run, lo, hi, k, kEnd int, room []float32) {
	switch {
	case l.narrow.Data != nil:
		for first := lo; first < hi; first += widenedLines {
			n := min(widenedLines, hi-first)
			part := lines{wide: widenMatrix(e.serial, room[mixed.Room:], l.narrow.Sub(first, k, n, kEnd-k)), right: l.right}
			part.round(e, dst.Part(first-lo, first-lo+n), 0, n, 0, kEnd-k, room)
		}
	case l.right:
		e.mixed.RoundRight(dst, l.source(lo, hi, k, kEnd), room)
	default:
		e.mixed.RoundLeft(dst, l.source(lo, hi, k, kEnd), room)
	}
}

// A mixedProduct is the loop nest around the kernels of package mixed:
//
//	for each batch of runs
//	    round the smaller operand         in parallel
//	    for each task, a block of c       in parallel
//	        for each run
//	            round the task's own lines of the larger operand
//	            multiply, and meanwhile fetch what will be rounded next
//
// Only the runs affect the bits of c, and they depend on the depth alone.
type mixedProduct struct {
	e           *Engine
	c           Matrix[float32]
	ep          Epilogue[float32]
	own, shared lines

	tasks               int // that are wanted
	runs, owned, others cut
	first, end          int // the runs in hand
	rounded             []float32
	scratch             scratch[float32]
}

// suitsMixed reports whether a product of that shape is done in int16.
func (e *Engine) suitsMixed(rows, cols, depth int) bool {
	return e.mixed != nil && min(rows, cols, depth) >= leastMixedSide
}

func multiplyMixed(e *Engine, c, a Matrix[float32], b lines, ep Epilogue[float32]) {
	p := &mixedProduct{c: c, ep: ep, own: b, shared: lines{wide: a}}
	if c.Rows > c.Cols {
		p.own, p.shared = p.shared, p.own
	}
	p.plan(e, a.Cols)
	defer p.scratch.release(e)
	size := mixed.RunSize(p.shared.count())
	batches := cutAtMost(p.runs.parts, 1, max(sharedWords/size, 1))
	_, together := batches.part(0)
	p.rounded = pool.Get[float32](e.pool, together*size)
	defer pool.Put(e.pool, p.rounded)
	for batch := range batches.parts {
		p.first, p.end = batches.part(batch)
		p.roundShared()
		p.e.team.Run(p.owned.parts*p.others.parts, p.runTask)
	}
}

func cutRuns(depth int) cut { return cutAtMost(depth, mixed.RunUnit, mixed.MaxRun) }

// roundWhole returns all the runs of b for multiplyRounded, in a buffer from the pool.
func roundWhole(e *Engine, b Matrix[float32]) []float32 {
	p := &mixedProduct{e: e, tasks: e.Threads(), shared: lines{wide: b.T(), right: true}, runs: cutRuns(b.Rows), scratch: newScratch[float32](e, roundRoom)}
	defer p.scratch.release(e)
	p.end, p.rounded = p.runs.parts, pool.Get[float32](e.pool, p.runs.parts*mixed.RunSize(b.Cols))
	p.roundShared()
	return p.rounded
}

func multiplyRounded(e *Engine, c, a Matrix[float32], b []float32, ep Epilogue[float32]) {
	p := &mixedProduct{c: c, ep: ep, own: lines{wide: a}, shared: lines{wide: Matrix[float32]{Rows: c.Cols}}, rounded: b}
	p.plan(e, a.Cols)
	defer p.scratch.release(e)
	p.end = p.runs.parts
	p.e.team.Run(p.owned.parts*p.others.parts, p.runTask)
}

// plan chooses the cuts, and borrows the scratch.
func (p *mixedProduct) plan(e *Engine, depth int) {
	p.tasks = e.wantTasks(mixedTasks, float64(p.c.Rows)*float64(p.c.Cols)*float64(depth)/(2*productGrain))
	if p.e, p.runs = e, cutRuns(depth); p.tasks == 1 {
		p.e = e.serial
	}
	ownUnit, otherUnit := e.mixed.Rows, e.mixed.Cols
	if p.own.right {
		ownUnit, otherUnit = otherUnit, ownUnit
	}
	threads := min(p.tasks, e.Threads())
	p.owned = cutInto(p.own.count(), ownUnit, max(p.tasks, roundUp(ceilDiv(p.own.count(), ownLines), threads)))
	p.others = cutInto(p.shared.count(), otherUnit, ceilDiv(threads, p.owned.parts))
	_, most := p.owned.part(0)
	p.scratch = newScratch[float32](p.e, roundRoom+mixed.RunSize(most))
}

func (p *mixedProduct) sharedRun(run int) mixed.Run {
	k, kEnd := p.runs.part(run)
	return mixed.NewRun(p.rounded[(run-p.first)*mixed.RunSize(p.shared.count()):], p.shared.count(), kEnd-k)
}

func (p *mixedProduct) roundShared() {
	runs := p.end - p.first
	parts := cutInto(p.shared.count(), max(mixed.Group, p.e.mixed.Cols), ceilDiv(p.tasks, runs))
	p.e.team.Run(parts.parts*runs, func(worker, task int) {
		run := p.first + task%runs
		lo, hi := parts.part(task / runs)
		k, kEnd := p.runs.part(run)
		p.shared.round(p.e, p.sharedRun(run).Part(lo, hi), lo, hi, k, kEnd, p.scratch.of(worker))
	})
}

// next returns what a worker is likely to round after a task's run.
func (p *mixedProduct) next(task, run int) mixed.Source {
	if run++; run == p.end {
		task, run = task+1, p.first
	}
	if task/p.others.parts == p.owned.parts {
		return mixed.Source{}
	}
	lo, hi := p.owned.part(task / p.others.parts)
	k, kEnd := p.runs.part(run)
	return p.own.source(lo, hi, k, kEnd)
}

func (p *mixedProduct) runTask(worker, task int) {
	lo, hi := p.owned.part(task / p.others.parts)
	otherLo, otherHi := p.others.part(task % p.others.parts)
	room := p.scratch.of(worker)
	for run := p.first; run < p.end; run++ {
		k, kEnd := p.runs.part(run)
		own, other := mixed.NewRun(room[roundRoom:], hi-lo, kEnd-k), p.sharedRun(run)
		p.own.round(p.e, own, lo, hi, k, kEnd, room)
		next := p.next(task, run)
		if p.own.right {
			p.e.mixed.Multiply(p.result(otherLo, lo, hi, run), other.Part(otherLo, otherHi), own, next)
			continue
		}
		passes := cutAtMost(otherHi-otherLo, p.e.mixed.Cols, passCols)
		for pass := range passes.parts {
			left, right := passes.part(pass)
			left, right = otherLo+left, otherLo+right
			p.e.mixed.Multiply(p.result(lo, left, right, run), own, other.Part(left, right), next.Share(pass, passes.parts))
		}
	}
}

func (p *mixedProduct) result(row, left, right, run int) mixed.Result {
	r := mixed.Result{C: p.c.from(row, left), Stride: p.c.RowStride, Add: p.ep.Add || run > 0}
	if run == 0 {
		r.Bias = window(p.ep.Bias, left, right)
	}
	return r
}
