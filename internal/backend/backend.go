// Package backend is the interface between the operations and a processor. Gradient rules,
// shape checks and the lifetime of buffers stay above it, and all arithmetic of a transformer's step is below.
//
// A back end's buffers need not be Go memory, and its calls need not have finished when they return:
// they take effect in order, and reading a buffer waits for them. Package cpu is the first back end,
// and package backendtest has the suite that each must pass.
//
// Unless a call says otherwise:
//
//   - The same inputs give the same bits.
//   - Buffers are the back end's own, may be empty, and have the type of the [Math] they are given to.
//     Weights are the exception: the b of Multiply and the table of Embed may be array.BFloat16,
//     and give the bits that their widened values would.
//   - add means += rather than =. Without it the output's old contents are never read.
//   - An elementwise or row-wise output may be the very buffer of an input.
//   - Sizes that don't fit together are the caller's bug.
package backend

import "github.com/gradus-ml/gradus/internal/core/array"

// Buffer is a flat run of elements. The zero value stands for an optional one that is left out.
type Buffer = array.Buffer

// Backend is a processor with its memory. It is safe for concurrent use.
type Backend interface {
	// Holds reports whether the buffer is in this back end's memory. array.Convert copies one in or out.
	Holds(Buffer) bool
	// Alloc returns n zeros, which live as long as something refers to them.
	Alloc(dtype array.DType, n int) Buffer
	// Borrow takes n undefined elements from a pool, until Return.
	Borrow(dtype array.DType, n int) Buffer
	Return(Buffer)
	// Trim frees what is idle in the pool.
	Trim()
	// Copy copies between two views of one shape, of any one type.
	Copy(dst, src View)
	// Math returns the arithmetic for a float type. If that is nil, the CPU does the work.
	Math(dtype array.DType) Math
	// Wait returns when all calls so far have finished, with the error of any that the device failed in.
	Wait() error
}

// Math is a back end's arithmetic for one element type.
type Math interface {
	// Fill sets all of y to value.
	Fill(y Buffer, value float64)
	// Scale sets y = x·factor.
	Scale(y, x Buffer, factor float64, add bool)
	// ScaleBy is Scale by the one element of factor.
	ScaleBy(y, x, factor Buffer, add bool)
	// Combine sets z, in row-major order, to x op y, for views of one shape. Only Mul may add.
	Combine(op Binary, z Buffer, x, y View, add bool)
	// Map sets y = f(x), and MapGrad sets dx = dy·f′(x).
	Map(f Func, y, x Buffer)
	MapGrad(f Func, dx, dy, x Buffer, add bool)
	// SwiGLU sets y = SiLU(gate)·up, and SwiGLUGrad the gradients of both.
	SwiGLU(y, gate, up Buffer)
	SwiGLUGrad(dGate, dUp, dy, gate, up Buffer)
	// Drop sets y = x/(1−Rate) where a value is kept, and 0 elsewhere. It is its own gradient.
	Drop(d Dropout, y, x Buffer, rowSize int, add bool)

	// SumRows sets sums to the sum of the rows of x, each of which is as long as sums.
	SumRows(sums, x Buffer, add bool)
	// SumMiddle sums x [outer, middle, inner] into sums [outer, inner].
	SumMiddle(sums, x Buffer, middle, inner int, add bool)
	// PadColumns sets the columns start to end of y, which has cols, to the rows of x, and the others to 0.
	PadColumns(y, x Buffer, cols, start, end int, add bool)

	// Multiply sets c = a·b, plus bias in each row if there is one. The rows of c are contiguous and overlap nothing.
	Multiply(c, a, b Matrix, bias Buffer, add bool)
	// MultiplyBatch sets c, in row-major order, to the products of the matrices in the last two axes of a and b.
	MultiplyBatch(c Buffer, a, b View, add bool)

	// Normalize normalizes each row of x into y.
	Normalize(n Norm, y, x Buffer)
	// NormalizeGrad sets dx, and adds to dGain and dBias. Any of the three may be left out.
	NormalizeGrad(n Norm, dx, dGain, dBias, dy, x Buffer, addX bool)
	// Softmax sets each row of y to the softmax of that row of x, or to its logarithm.
	Softmax(y, x Buffer, cols int, log bool)
	// SoftmaxGrad is the gradient of Softmax, from its output y.
	SoftmaxGrad(dx, dy, y Buffer, cols int, log, add bool)
	// RotaryTable gives table a row for each int32 position: the cosines of its products with the frequencies, then their sines.
	RotaryTable(table, positions, frequencies Buffer)
	// Rotate turns each head of x.
	Rotate(r Rotation, y, x Buffer, add bool)
	// Attend writes a.Out, and a.Stats if there are any.
	Attend(a Attention)
	// AttendGrad sets dQ, dK and dV, from the same a as Attend had, with what that wrote.
	AttendGrad(a Attention, dOut, dQ, dK, dV Heads)

	// CountIDs fills a tally of the int32 ids that are not ignore. Those outside 0 to limit are bad.
	// The host may learn of a bad id only later, so the calls below pass over one.
	CountIDs(tally, ids Buffer, limit int, ignore int64)
	// Embed sets each row of y to the row of table that its id names.
	Embed(y, table, ids Buffer, width int)
	// EmbedGrad adds each row of dy to the row of dTable that its id names, in the order of the ids.
	EmbedGrad(dTable, dy, ids Buffer, width int)
	// CrossEntropy sets t.Sum to the sum of the rows' losses, and t.Mean to match. If there is a grad,
	// which may be logits itself, it gets the gradient of that mean.
	CrossEntropy(grad, logits Buffer, classes int, t Targets, add bool)

	// SumSquares returns Σx² for each [Piece] of each buffer in turn. It waits.
	SumSquares(buffers []Buffer) []float64
	// AdamW and SGD update weights and state as PyTorch's optimizers do.
	AdamW(updates []Update[AdamW])
	SGD(updates []Update[SGD])
}
