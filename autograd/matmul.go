package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// MatMul is the matrix product of x [..., m, k] and y [..., k, n], as in
// torch.matmul: the leading axes broadcast, and a vector counts as a row on the
// left and as a column on the right.
func (x *Var) MatMul(y *Var) *Var {
	a, b := x.layout("MatMul").Shape, y.layout("MatMul").Shape
	if len(a) == 0 || len(b) == 0 || a[len(a)-1] != b[max(len(b)-2, 0)] {
		tape.Fail("MatMul", [][]int{a, b}, "the columns of the first must match the rows of the second")
	}
	if x.DType() != y.DType() || x.Tape() != y.Tape() {
		tape.Fail("MatMul", [][]int{a, b}, "the inputs, %v and %v, must have one type and come from one tape", x.DType(), y.DType())
	}
	switch {
	case len(b) == 1:
		return x.MatMul(y.Unsqueeze(1)).Squeeze(-1)
	case len(a) == 1:
		return x.Unsqueeze(0).MatMul(y).Squeeze(-2)
	case len(b) == 2 && len(a) > 2: // One large product beats many small ones.
		leading := a[:len(a)-1]
		return x.Reshape(array.Size(leading), b[0]).MatMul(y).Reshape(append(slices.Clone(leading), b[1])...)
	}
	batch, err := array.Broadcast(a[:len(a)-2], b[:len(b)-2])
	check(err, "MatMul", a, b)
	x, y = x.Expand(slices.Concat(batch, a[len(a)-2:])...), y.Expand(slices.Concat(batch, b[len(b)-2:])...)
	return apply("MatMul", batch, matMul[float32], matMul[float64], x, y)
}

func matMul[T float](c *tape.Call, batch []int) {
	shape := slices.Concat(batch, []int{c.Shape(0)[len(batch)], c.Shape(1)[len(batch)+1]})
	products(c, gaplessOf(tape.Out[T](c, shape...), shape), stridedOf[T](c, 0), stridedOf[T](c, 1), false)
	keepOthers(c)
	c.OnBackward(func(c *tape.Call) {
		dz := gaplessOf(tape.OutGrad[T](c, 0), shape)
		if dx, add := tape.InGrad[T](c, 0); dx != nil {
			products(c, gaplessOf(dx, c.Shape(0)), dz, stridedOf[T](c, 1).transposed(), add)
		}
		if dy, add := tape.InGrad[T](c, 1); dy != nil {
			products(c, gaplessOf(dy, c.Shape(1)), stridedOf[T](c, 0).transposed(), dz, add)
		}
	})
}

func (s strided[T]) transposed() strided[T] {
	s.layout, _ = s.layout.Transpose(-1, -2)
	return s
}

// matrix returns one of the matrices that the last two axes hold.
func (s strided[T]) matrix(index int) kernel.Matrix[T] {
	l, rowAxis := s.layout, len(s.layout.Shape)-2
	for axis := rowAxis - 1; axis >= 0; axis-- {
		l.Offset += index % l.Shape[axis] * l.Strides[axis]
		index /= l.Shape[axis]
	}
	return kernel.Matrix[T]{
		Data: s.data[min(l.Offset, len(s.data)):], Rows: l.Shape[rowAxis], Cols: l.Shape[rowAxis+1],
		RowStride: l.Strides[rowAxis], ColStride: l.Strides[rowAxis+1],
	}
}

func products[T float](c *tape.Call, dst, a, b strided[T], add bool) {
	shape, e := dst.layout.Shape, c.Engine()
	count := array.Size(shape[:len(shape)-2])
	if count >= 2*e.Threads() { // Otherwise each product is shared out.
		e = e.Serial()
	}
	c.Engine().Run(count, func(i int) { kernel.Multiply(e, dst.matrix(i), a.matrix(i), b.matrix(i), kernel.Epilogue[T]{Add: add}) })
	c.AddFlops(2 * float64(len(dst.data)) * float64(a.layout.Shape[len(shape)-1]))
}
