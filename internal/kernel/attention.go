package kernel

import "github.com/gradus-ml/gradus/internal/kernel/simd"

// Heads is a view of shape [batch, head, row, column] whose last axis is contiguous.
type Heads[T Float] struct {
	Data                               []T
	BatchStride, HeadStride, RowStride int
}

// Attention describes Out = dropout(softmax(Scale·Q·Kᵀ + Mask))·V for every head of a batch.
// A query that sees no key gives zeros.
type Attention[T Float] struct {
	Batch, Heads, Queries, Keys, Depth, ValueDepth int

	Q, K, V, Out Heads[T]
	Mask         Heads[T] // [Batch, Heads, Queries, Keys], optional; its strides may be 0
	LogSumExp    []T      // [Batch, Heads, Queries], which Attend writes for AttendGrad; nil in inference

	Scale   T
	Causal  bool    // query i sees the keys up to i+Keys−Queries
	Dropout Dropout // as [Drop] would treat the weights, with one row for each of the batch
}

const (
	// leastStrip is the fewest queries worth a call. The fewer, the less of the masked half is computed.
	leastStrip = 12
	// vectorQueries is the most queries for which packing K and V costs more than tiles save.
	vectorQueries = 2
)

// A head is one head of one row of the batch.
type head[T Float] struct {
	*Attention[T]
	loops         *simd.Loops[T]
	index         int // counts the heads of the whole batch
	q, k, v       Matrix[T]
	out, additive Matrix[T]
}

func (a *Attention[T]) head(loops *simd.Loops[T], index int) head[T] {
	h := head[T]{Attention: a, loops: loops, index: index}
	h.q, h.out = h.view(a.Q, a.Queries, a.Depth), h.view(a.Out, a.Queries, a.ValueDepth)
	h.k, h.v = h.view(a.K, a.Keys, a.Depth), h.view(a.V, a.Keys, a.ValueDepth)
	if len(a.Mask.Data) > 0 {
		h.additive = h.view(a.Mask, a.Queries, a.Keys)
	}
	return h
}

// view returns this head's matrix of x.
func (h *head[T]) view(x Heads[T], rows, cols int) Matrix[T] {
	m := Matrix[T]{nil, rows, cols, x.RowStride, 1}
	if rows > 0 && cols > 0 {
		m.Data = x.Data[h.index/h.Heads*x.BatchStride+h.index%h.Heads*x.HeadStride:]
	}
	return m.checked("Attention")
}

// sees returns how many keys a query sees. It is negative for a query that comes before them all.
func (a *Attention[T]) sees(query int) int {
	if a.Causal {
		return query + 1 + a.Keys - a.Queries
	}
	return a.Keys
}

// work returns the number of multiply-adds in the forward pass, masked or not.
func (a *Attention[T]) work() float64 {
	return float64(a.Batch*a.Heads) * float64(a.Queries) * float64(a.Keys) * float64(a.Depth+a.ValueDepth)
}

func (h *head[T]) logSumExp(query, rows int) []T {
	at := h.index*h.Queries + query
	return window(h.LogSumExp, at, at+rows)
}

// block describes scores, which begin at a query and a key, to the softmax loops.
func (h *head[T]) block(scores Matrix[T], query, key int) simd.Block {
	return simd.Block{
		Rows: scores.Rows, Cols: scores.Cols, Stride: scores.RowStride, Causal: h.Causal, Visible: h.sees(query) - key,
	}
}

// mask adds the mask to scores that begin at a query and a key, and returns the scale still to be applied.
func (h *head[T]) mask(scores Matrix[T], query, key int) T {
	if h.additive.Data == nil {
		return h.Scale
	}
	for i := range scores.Rows {
		row := scores.row(i)
		h.loops.Scale(row, row, h.Scale)
		h.loops.Add(row, row, h.additive.row(query + i)[key:key+len(row)])
	}
	return 1
}

// drop applies dropout to weights that begin at a query and a key.
func (h *head[T]) drop(weights Matrix[T], query, key int) {
	if h.Dropout.Rate == 0 {
		return
	}
	for i := range weights.Rows {
		row, place := weights.row(i), (h.index%h.Heads*h.Queries+query+i)*h.Keys+key
		h.loops.Drop(row, row, h.Dropout.mask(h.index/h.Heads, place), false)
	}
}

// weigh turns the scores of all the keys that some queries see into their weights.
func (h *head[T]) weigh(scores Matrix[T], query int) {
	scale := h.mask(scores, query, 0)
	h.loops.SoftmaxRows(h.block(scores, query, 0), scores.Data, scores.Data, h.logSumExp(query, scores.Rows), scale)
	h.drop(scores, query, 0)
}

// Attend writes a.Out, and a.LogSumExp unless that is nil. It holds the scores of a few queries at a time.
func Attend[T Float](e *Engine, a Attention[T]) {
	heads, loops := a.Batch*a.Heads, simd.For[T](e.set)
	optionalLength("Attend", heads*a.Queries, len(a.LogSumExp))
	if heads == 0 || a.Queries == 0 {
		return
	}
	if a.Queries <= vectorQueries {
		attendVectors(e, &a)
		return
	}
	tasks := e.wantTasks(a.work() / productGrain)
	if tasks == 1 {
		e = e.serial
	}
	strip := roundUp(leastStrip, loops.Tile.Rows)
	if a.Keys > 16*strip {
		strip *= 2
	}
	// Each part of a head packs K and V again, so it needs a few strips to be worth it.
	parts := max(min(ceilDiv(tasks, heads), a.Queries/(2*strip)), 1)
	stride := scoreStride(a.Keys)
	room := newScratch[T](e, panelsSize(loops, a.Depth, a.Keys)+panelsSize(loops, a.Keys, a.ValueDepth)+strip*stride)
	defer room.release(e)
	e.team.Run(heads*parts, func(worker, task int) {
		h := a.head(loops, task/parts)
		keys, rest := packPanels(loops, room.of(worker), h.k.T())
		values, rest := packPanels(loops, rest, h.v)
		// Parts take turns, since under a causal mask later strips are longer.
		for query := task % parts * strip; query < a.Queries; query += parts * strip {
			rows := min(strip, a.Queries-query)
			scores := Matrix[T]{rest, rows, max(a.sees(query+rows-1), 0), stride, 1}
			keys.multiply(scores, h.q.Sub(query, 0, rows, a.Depth), 0, false)
			h.weigh(scores, query)
			values.multiply(h.out.Sub(query, 0, rows, a.ValueDepth), scores, 0, false)
		}
	})
}

// attendVectors reads K and V in place, once for each query, as decoding against a cache needs.
func attendVectors[T Float](e *Engine, a *Attention[T]) {
	if e.wantTasks(a.work()/vectorChunk) == 1 {
		e = e.serial
	}
	loops, room := simd.For[T](e.set), newScratch[T](e, a.Keys)
	defer room.release(e)
	e.team.Run(a.Batch*a.Heads, func(worker, task int) {
		h := a.head(loops, task)
		for query := range a.Queries {
			scores, out := room.of(worker)[:max(a.sees(query), 0)], h.out.row(query)
			loops.DotRows(scores, h.k.Data, h.k.RowStride, h.q.row(query), false)
			h.weigh(RowMajor(scores, 1, len(scores)), query)
			clear(out)
			loops.AxpyRows(out, h.v.Data, h.v.RowStride, scores)
		}
	})
}

// scoreStride returns an odd number of cache lines that holds cols scores. At a power of two, the
// values of a column would compete for one set of the cache.
func scoreStride(cols int) int { return (ceilDiv(cols, lineValues) | 1) * lineValues }

// panels is a right operand, packed whole for use inside one task.
type panels[T Float] struct {
	loops *simd.Loops[T]
	data  []T
	depth int
}

func panelsSize[T Float](loops *simd.Loops[T], depth, cols int) int {
	return roundUp(depth*roundUp(cols, loops.Tile.Cols), lineValues)
}

// packPanels packs b at the start of room, and returns what is left of room.
func packPanels[T Float](loops *simd.Loops[T], room []T, b Matrix[T]) (p panels[T], rest []T) {
	size := panelsSize(loops, b.Rows, b.Cols)
	loops.PackB(room, b.Data, b.Rows, b.Cols, b.RowStride, b.ColStride)
	return panels[T]{loops, room[:size], b.Rows}, room[size:]
}

// multiply sets c = a·b, where b is as much of p as fits a and c, from the given row on.
func (p panels[T]) multiply(c, a Matrix[T], firstRow int, add bool) {
	if c.Cols == 0 {
		return
	}
	width := p.loops.Tile.Cols
	p.loops.Multiply(&simd.Product[T]{
		Rows: c.Rows, Cols: c.Cols, Depth: a.Cols, Add: add,
		C: c.Data, CStride: c.RowStride,
		A: a.Data, ARowStride: a.RowStride, ADepthStride: a.ColStride,
		B: p.data[firstRow*width:], BDepthStride: width, BPanelStride: width * p.depth,
	})
}
