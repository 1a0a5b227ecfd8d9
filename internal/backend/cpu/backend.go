package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// This file makes an Engine a back end, by giving buffers to the functions on slices.

type buffer = array.Buffer

// Holds reports whether b is Go memory.
func (e *Engine) Holds(b array.Buffer) bool { return !b.OnDevice() }

// Alloc returns n long-lived zeros.
func (e *Engine) Alloc(dtype array.DType, n int) array.Buffer { return array.Alloc(dtype, n) }

// Borrow takes n undefined elements from the pool.
func (e *Engine) Borrow(dtype array.DType, n int) array.Buffer { return array.Borrow(e.pool, dtype, n) }

// Return gives a buffer from Borrow back.
func (e *Engine) Return(b array.Buffer) { b.Return(e.pool) }

// Trim gives the pool's idle buffers back to the system.
func (e *Engine) Trim() { e.pool.Trim() }

// Wait has nothing to wait for: each call has finished when it returns.
func (e *Engine) Wait() error { return nil }

// Math returns the arithmetic of a float type.
func (e *Engine) Math(dtype array.DType) backend.Math {
	switch dtype {
	case array.Float32:
		return arithmetic[float32]{e}
	case array.Float64:
		return arithmetic[float64]{e}
	default:
		return nil
	}
}

// arithmetic implements backend.Math.
type arithmetic[T Float] struct{ e *Engine }

func (arithmetic[T]) of(b buffer) []T { return array.Elements[T](b) }

func (m arithmetic[T]) matrix(x backend.Matrix) Matrix[T] {
	return Matrix[T]{m.of(x.Data), x.Rows, x.Cols, x.RowStride, x.ColStride}
}

func (m arithmetic[T]) norm(n backend.Norm) Norm[T] {
	return Norm[T]{Cols: n.Cols, Epsilon: T(n.Epsilon), RMS: n.RMS, Gain: m.of(n.Gain), Bias: m.of(n.Bias), Stats: m.of(n.Stats)}
}

func (m arithmetic[T]) Fill(y buffer, value float64) { Fill(m.e, m.of(y), T(value)) }

func (m arithmetic[T]) Scale(y, x buffer, factor float64, add bool) {
	Scale(m.e, m.of(y), m.of(x), T(factor), add)
}

func (m arithmetic[T]) ScaleBy(y, x, factor buffer, add bool) {
	to, from, by := m.of(y), m.of(x), m.of(factor)[0]
	if by != 1 || add || len(to) == 0 || &to[0] != &from[0] {
		Scale(m.e, to, from, by, add)
	}
}

func (m arithmetic[T]) Map(f backend.Func, y, x buffer) { Map(m.e, f, m.of(y), m.of(x)) }

func (m arithmetic[T]) MapGrad(f backend.Func, dx, dy, x buffer, add bool) {
	MapGrad(m.e, f, m.of(dx), m.of(dy), m.of(x), add)
}

func (m arithmetic[T]) Drop(d Dropout, y, x buffer, rowSize int, add bool) {
	Drop(m.e, d, m.of(y), m.of(x), rowSize, add)
}

func (m arithmetic[T]) SumRows(sums, x buffer, add bool) { SumRows(m.e, m.of(sums), m.of(x), add) }

func (m arithmetic[T]) Multiply(c, a, b backend.Matrix, bias buffer, add bool) {
	ep := Epilogue[T]{Add: add, Bias: m.of(bias), Independent: a.Independent}
	if b.Data.DType() == array.BFloat16 {
		multiplyBFloat16(m.e, m.matrix(c), m.matrix(a), Matrix[uint16]{b.Data.Halves(), b.Rows, b.Cols, b.RowStride, b.ColStride}, ep)
		return
	}
	Multiply(m.e, m.matrix(c), m.matrix(a), m.matrix(b), ep)
}

func (m arithmetic[T]) Normalize(n backend.Norm, y, x buffer) {
	Normalize(m.e, m.norm(n), m.of(y), m.of(x))
}

func (m arithmetic[T]) NormalizeGrad(n backend.Norm, dx, dGain, dBias, dy, x buffer, addX bool) {
	NormalizeGrad(m.e, m.norm(n), m.of(dx), m.of(dGain), m.of(dBias), m.of(dy), m.of(x), addX)
}

func (m arithmetic[T]) Softmax(y, x buffer, cols int, log bool) {
	if log {
		LogSoftmax(m.e, m.of(y), m.of(x), cols)
	} else {
		Softmax(m.e, m.of(y), m.of(x), cols)
	}
}

func (m arithmetic[T]) SoftmaxGrad(dx, dy, y buffer, cols int, log, add bool) {
	if log {
		LogSoftmaxGrad(m.e, m.of(dx), m.of(dy), m.of(y), cols, add)
	} else {
		SoftmaxGrad(m.e, m.of(dx), m.of(dy), m.of(y), cols, add)
	}
}

func (m arithmetic[T]) CrossEntropy(grad, logits buffer, classes int, t backend.Targets, add bool) {
	weight, total := 1/float64(max(array.Elements[int32](t.Count)[0], 1)), array.Elements[float64](t.Sum)
	sum := CrossEntropy(m.e, m.of(grad), m.of(logits), classes, Targets{array.Elements[int32](t.IDs), t.Ignore, t.Smoothing}, T(weight))
	if add {
		sum += total[0]
	}
	total[0], m.of(t.Mean)[0] = sum, T(sum*weight)
}
