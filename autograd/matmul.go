package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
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
	return run("MatMul", func(c *tape.Call) { matMul(c, batch) }, x, y)
}

func matMul(c *tape.Call, batch []int) {
	shape := slices.Concat(batch, []int{c.Shape(0)[len(batch)], c.Shape(1)[len(batch)+1]})
	products(c, c.Out(shape...), c.Strided(0), c.Strided(1), false)
	keepOthers(c)
	c.OnBackward(func(c *tape.Call) {
		dz := backend.Contiguous(c.OutGrad(0), shape...)
		if dx, add := c.InGrad(0); dx.Len() > 0 {
			products(c, dx, dz, transposed(c.Strided(1)), add)
		}
		if dy, add := c.InGrad(1); dy.Len() > 0 {
			products(c, dy, transposed(c.Strided(0)), dz, add)
		}
	})
}

func transposed(v backend.View) backend.View {
	v.Layout, _ = v.Transpose(-1, -2)
	return v
}

func products(c *tape.Call, dst array.Buffer, a, b backend.View, add bool) {
	c.Math().MultiplyBatch(dst, a, b, add)
	c.AddFlops(2 * float64(dst.Len()) * float64(a.Shape[len(a.Shape)-1]))
}
