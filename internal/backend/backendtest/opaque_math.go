package backendtest

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

type buffer = array.Buffer

// queued is the arithmetic of an Opaque: the CPU's, put off until someone waits.
type queued struct {
	*Opaque
	cpu backend.Math
}

func (q queued) Fill(y buffer, value float64) {
	q.reveal(&y)
	q.enqueue(func() { q.cpu.Fill(y, value) })
}

func (q queued) Scale(y, x buffer, factor float64, add bool) {
	q.reveal(&y, &x)
	q.enqueue(func() { q.cpu.Scale(y, x, factor, add) })
}

func (q queued) ScaleBy(y, x, factor buffer, add bool) {
	q.reveal(&y, &x, &factor)
	q.enqueue(func() { q.cpu.ScaleBy(y, x, factor, add) })
}

func (q queued) Combine(op backend.Binary, z buffer, x, y backend.View, add bool) {
	q.reveal(&z, &x.Data, &y.Data)
	q.enqueue(func() { q.cpu.Combine(op, z, x, y, add) })
}

func (q queued) Map(f backend.Func, y, x buffer) {
	q.reveal(&y, &x)
	q.enqueue(func() { q.cpu.Map(f, y, x) })
}

func (q queued) MapGrad(f backend.Func, dx, dy, x buffer, add bool) {
	q.reveal(&dx, &dy, &x)
	q.enqueue(func() { q.cpu.MapGrad(f, dx, dy, x, add) })
}

func (q queued) SwiGLU(y, gate, up buffer) {
	q.reveal(&y, &gate, &up)
	q.enqueue(func() { q.cpu.SwiGLU(y, gate, up) })
}

func (q queued) SwiGLUGrad(dGate, dUp, dy, gate, up buffer) {
	q.reveal(&dGate, &dUp, &dy, &gate, &up)
	q.enqueue(func() { q.cpu.SwiGLUGrad(dGate, dUp, dy, gate, up) })
}

func (q queued) Drop(d backend.Dropout, y, x buffer, rowSize int, add bool) {
	q.reveal(&y, &x)
	q.enqueue(func() { q.cpu.Drop(d, y, x, rowSize, add) })
}

func (q queued) SumRows(sums, x buffer, add bool) {
	q.reveal(&sums, &x)
	q.enqueue(func() { q.cpu.SumRows(sums, x, add) })
}

func (q queued) SumMiddle(sums, x buffer, middle, inner int, add bool) {
	q.reveal(&sums, &x)
	q.enqueue(func() { q.cpu.SumMiddle(sums, x, middle, inner, add) })
}

func (q queued) PadColumns(y, x buffer, cols, start, end int, add bool) {
	q.reveal(&y, &x)
	q.enqueue(func() { q.cpu.PadColumns(y, x, cols, start, end, add) })
}

func (q queued) Multiply(c, a, b backend.Matrix, bias buffer, add bool) {
	q.reveal(&c.Data, &a.Data, &b.Data, &bias)
	q.enqueue(func() { q.cpu.Multiply(c, a, b, bias, add) })
}

func (q queued) MultiplyBatch(c buffer, a, b backend.View, add bool) {
	q.reveal(&c, &a.Data, &b.Data)
	q.enqueue(func() { q.cpu.MultiplyBatch(c, a, b, add) })
}

func (q queued) Normalize(n backend.Norm, y, x buffer) {
	q.reveal(&n.Gain, &n.Bias, &n.Stats, &y, &x)
	q.enqueue(func() { q.cpu.Normalize(n, y, x) })
}

func (q queued) NormalizeGrad(n backend.Norm, dx, dGain, dBias, dy, x buffer, addX bool) {
	q.reveal(&n.Gain, &n.Bias, &n.Stats, &dx, &dGain, &dBias, &dy, &x)
	q.enqueue(func() { q.cpu.NormalizeGrad(n, dx, dGain, dBias, dy, x, addX) })
}

func (q queued) Softmax(y, x buffer, cols int, log bool) {
	q.reveal(&y, &x)
	q.enqueue(func() { q.cpu.Softmax(y, x, cols, log) })
}

func (q queued) SoftmaxGrad(dx, dy, y buffer, cols int, log, add bool) {
	q.reveal(&dx, &dy, &y)
	q.enqueue(func() { q.cpu.SoftmaxGrad(dx, dy, y, cols, log, add) })
}

func (q queued) RotaryTable(table, positions, frequencies buffer) {
	q.reveal(&table, &positions, &frequencies)
	q.enqueue(func() { q.cpu.RotaryTable(table, positions, frequencies) })
}

func (q queued) Rotate(r backend.Rotation, y, x buffer, add bool) {
	q.reveal(&r.Table, &y, &x)
	q.enqueue(func() { q.cpu.Rotate(r, y, x, add) })
}

func (q queued) Attend(a backend.Attention) {
	q.reveal(&a.Q.Data, &a.K.Data, &a.V.Data, &a.Out.Data, &a.Mask.Data, &a.Stats, &a.Segments)
	q.enqueue(func() { q.cpu.Attend(a) })
}

func (q queued) AttendGrad(a backend.Attention, dOut, dQ, dK, dV backend.Heads) {
	q.reveal(&a.Q.Data, &a.K.Data, &a.V.Data, &a.Out.Data, &a.Mask.Data, &a.Stats, &a.Segments, &dOut.Data, &dQ.Data, &dK.Data, &dV.Data)
	q.enqueue(func() { q.cpu.AttendGrad(a, dOut, dQ, dK, dV) })
}

func (q queued) CountIDs(tally, ids buffer, limit int, ignore int64) {
	q.reveal(&tally, &ids)
	q.enqueue(func() { q.cpu.CountIDs(tally, ids, limit, ignore) })
}

func (q queued) Embed(y, table, ids buffer, width int) {
	q.reveal(&y, &table, &ids)
	q.enqueue(func() { q.cpu.Embed(y, table, ids, width) })
}

func (q queued) EmbedGrad(dTable, dy, ids buffer, width int) {
	q.reveal(&dTable, &dy, &ids)
	q.enqueue(func() { q.cpu.EmbedGrad(dTable, dy, ids, width) })
}

func (q queued) CrossEntropy(grad, logits buffer, classes int, t backend.Targets, add bool) {
	q.reveal(&grad, &logits, &t.IDs, &t.Count, &t.Sum, &t.Mean)
	q.enqueue(func() { q.cpu.CrossEntropy(grad, logits, classes, t, add) })
}

func (q queued) SumSquares(buffers []buffer) []float64 {
	_ = q.Wait()
	return q.cpu.SumSquares(q.revealed(buffers))
}

func (q queued) revealed(buffers []buffer) []buffer {
	buffers = slices.Clone(buffers)
	for i := range buffers {
		q.reveal(&buffers[i])
	}
	return buffers
}

func (q queued) AdamW(updates []backend.Update[backend.AdamW]) { update(q, updates, q.cpu.AdamW) }
func (q queued) SGD(updates []backend.Update[backend.SGD])     { update(q, updates, q.cpu.SGD) }

func update[S any](q queued, updates []backend.Update[S], apply func([]backend.Update[S])) {
	updates = slices.Clone(updates)
	for i := range updates {
		u := &updates[i]
		q.reveal(&u.Weights, &u.Gradient)
		u.State = q.revealed(u.State)
	}
	q.enqueue(func() { apply(updates) })
}
