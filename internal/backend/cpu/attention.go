package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/mixed"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// Heads is a view of shape [batch, head, row, column] whose last axis is contiguous.
type Heads[T Float] struct {
	Data                               []T
	BatchStride, HeadStride, RowStride int
}

// Attention describes Out = dropout(softmax(Scale·Q·Kᵀ + Mask))·V for every head of a batch.
// A query that sees no key gives zeros.
type Attention[T Float] struct {
	Batch, Heads, Queries, Keys, Depth, ValueDepth int

	Group int // if above 1, how many neighbouring heads share one head of K and V

	Q, K, V, Out Heads[T]
	Mask         Heads[T] // [Batch, Heads, Queries, Keys], optional; its strides may be 0
	Stats        []T      // [Batch, Heads, Queries, SoftmaxStats], which Attend writes for AttendGrad; nil in inference
	ScoreGrads   Heads[T] // optional: AttendGrad writes the gradient of the masked scores, and may pass over hidden ones

	Scale   T
	Causal  bool    // query i sees the keys up to i+Keys−Queries
	Dropout Dropout // as [Drop] would treat the weights, with one row for each of the batch
}

// SoftmaxStats is how many values attention saves for each query.
const SoftmaxStats = simd.SoftmaxStats

const (
	// leastStrip is the fewest queries worth a call. The fewer, the less of the masked half is computed.
	leastStrip = 12
	// vectorQueries is the most queries for which packing K and V costs more than tiles save.
	vectorQueries = 2
	// Rounding repays itself from this many queries and keys, of this depth.
	leastMixedKeys, leastMixedDepth = 256, 64
)

// A head is one head of one row of the batch.
type head[T Float] struct {
	*Attention[T]
	loops                  *simd.Loops[T]
	batch, number          int
	q, k, v, out, additive grid[T]
}

// find points h at a head, counting through the whole batch.
func (h *head[T]) find(a *Attention[T], loops *simd.Loops[T], index int) {
	h.Attention, h.loops, h.batch, h.number = a, loops, index/a.Heads, index%a.Heads
	h.q, h.out = h.view(&a.Q, a.Queries*a.Depth), h.view(&a.Out, a.Queries*a.ValueDepth)
	shared := h.number / max(a.Group, 1)
	h.k, h.v = a.K.matrix(h.batch, shared, a.Keys*a.Depth), a.V.matrix(h.batch, shared, a.Keys*a.ValueDepth)
	h.additive = h.view(&a.Mask, len(a.Mask.Data))
}

// view returns this head's matrix of x.
func (h *head[T]) view(x *Heads[T], size int) grid[T] { return x.matrix(h.batch, h.number, size) }

// matrix returns one head, which has size values. An empty one has no strides to follow.
func (h *Heads[T]) matrix(batch, number, size int) grid[T] {
	if size == 0 {
		return grid[T]{}
	}
	return grid[T]{h.Data[batch*h.BatchStride+number*h.HeadStride:], h.RowStride}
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

// mixedKernels returns the kernels for the products that sum over a head's depth, or nil for float32.
func (a *Attention[T]) mixedKernels(e *Engine) *mixed.Kernels {
	if isFloat32[T]() && min(a.Queries, a.Keys) >= leastMixedKeys && min(a.Depth, a.ValueDepth) >= leastMixedDepth && max(a.Depth, a.ValueDepth) <= mixed.MaxRun {
		return e.mixed
	}
	return nil
}

// perQuery returns the values for some of this head's queries, from a slice with that many for each.
func (h *head[T]) perQuery(values []T, each, query, rows int) []T {
	at := (h.batch*h.Heads+h.number)*h.Queries + query
	return window(values, each*at, each*(at+rows))
}

// A patch is a rectangle of a head's scores.
type patch struct{ query, key, rows, cols int }

// block describes a patch to the softmax loops.
func (h *head[T]) block(p patch, stride int) simd.Block {
	return simd.Block{Rows: p.rows, Cols: p.cols, Stride: stride, Causal: h.Causal, Visible: h.sees(p.query) - p.key}
}

// mask adds the mask to scores, and returns the scale that is still to be applied.
func (h *head[T]) mask(scores grid[T], p patch) T {
	if h.additive.data == nil {
		return h.Scale
	}
	for i := range p.rows {
		row := scores.row(i, p.cols)
		h.loops.Scale(row, row, h.Scale)
		h.loops.Add(row, row, h.additive.row(p.query+i, h.Keys)[p.key:p.key+p.cols])
	}
	return 1
}

func (h *head[T]) drop(weights grid[T], p patch) {
	if h.Dropout.Rate == 0 {
		return
	}
	for i := range p.rows {
		row, place := weights.row(i, p.cols), (h.number*h.Queries+p.query+i)*h.Keys+p.key
		h.loops.Drop(row, row, maskOf(h.Dropout, h.batch, place), false)
	}
}

// weigh turns the scores of all the keys that some queries see into their weights.
func (h *head[T]) weigh(scores grid[T], p patch) {
	scale := h.mask(scores, p)
	h.loops.SoftmaxRows(h.block(p, scores.stride), scores.data, scores.data, h.perQuery(h.Stats, SoftmaxStats, p.query, p.rows), scale)
	h.drop(scores, p)
}

// Attend writes a.Out, and a.Stats unless that is nil. It holds the scores of a few queries at a time.
func Attend[T Float](e *Engine, a Attention[T]) {
	heads, loops := a.Batch*a.Heads, simd.For[T](e.set)
	optionalLength("Attend", SoftmaxStats*heads*a.Queries, len(a.Stats))
	if heads == 0 || a.Queries == 0 {
		return
	}
	if a.Queries <= vectorQueries {
		attendVectors(e, &a)
		return
	}
	tasks := e.wantTasks(fewTasks, a.work()/productGrain)
	if tasks == 1 {
		e = e.serial
	}
	strip := roundUp(leastStrip, loops.Tile.Rows)
	if a.Keys > 16*strip {
		strip *= 2
	}
	// Each part of a head packs K and V again, so it needs a few strips to be worth it.
	parts := max(min(ceilDiv(tasks, heads), a.Queries/(2*strip)), 1)
	stride, kernels := scoreStride(a.Keys), a.mixedKernels(e)
	room := newScratch[T](e, scorerSize(loops, kernels, a.Keys, a.Depth, strip)+panelsSize(loops, a.Keys, a.ValueDepth)+strip*stride)
	defer room.release(e)
	e.team.Run(heads*parts, func(worker, task int) {
		var h head[T]
		var keysT scorer[T]
		var values panels[T]
		h.find(&a, loops, task/parts)
		rest := keysT.pack(loops, kernels, room.of(worker), h.k, a.Keys, a.Depth, strip)
		scores := grid[T]{values.pack(loops, rest, h.v, a.Keys, a.ValueDepth), stride}
		// Parts take turns, since under a causal mask later strips are longer.
		for query := task % parts * strip; query < a.Queries; query += parts * strip {
			rows := min(strip, a.Queries-query)
			cols := max(a.sees(query+rows-1), 0)
			keysT.multiply(scores, h.q.below(query), rows, cols, a.Depth)
			h.weigh(scores, patch{query, 0, rows, cols})
			values.multiply(h.out.below(query), scores, rows, a.ValueDepth, cols, false)
		}
	})
}

// attendVectors reads K and V in place, once for each query, as decoding against a cache needs.
func attendVectors[T Float](e *Engine, a *Attention[T]) {
	if e.wantTasks(fewTasks, a.work()/vectorChunk) == 1 {
		e = e.serial
	}
	loops, room := simd.For[T](e.set), newScratch[T](e, a.Keys)
	defer room.release(e)
	e.team.Run(a.Batch*a.Heads, func(worker, task int) {
		var h head[T]
		h.find(a, loops, task)
		for query := range a.Queries {
			scores, out := room.of(worker)[:max(a.sees(query), 0)], h.out.row(query, a.ValueDepth)
			loops.DotRows(scores, h.k.data, h.k.stride, h.q.row(query, a.Depth), false)
			h.weigh(grid[T]{scores, len(scores)}, patch{query, 0, 1, len(scores)})
			clear(out)
			loops.AxpyRows(out, h.v.data, h.v.stride, scores)
		}
	})
}

// scoreStride returns an odd number of cache lines that holds cols scores. At a power of two, the
// values of a column would compete for one set of the cache.
func scoreStride(cols int) int { return (ceilDiv(cols, lineValues) | 1) * lineValues }
