package sparse_test

import (
	"math"
	"math/rand/v2"
	"slices"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func second[T any](_ T, err error) error { return err }

func wantEqual[T comparable](t tester, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// wantClose bounds the relative L2 error. The floor is for the few sums that cancel by chance.
func wantClose(t tester, what string, got []float32, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d values, want %d", what, len(got), len(want))
	}
	var difference, norm float64
	for i, w := range want {
		difference, norm = math.Hypot(difference, float64(got[i])-w), math.Hypot(norm, w)
	}
	if !(difference <= tolerance*max(norm, 0.25)) {
		t.Fatalf("%s: the error is %g beside a norm of %g", what, difference, norm)
	}
}

func runtimeOf(kernel string, threads int) *tensor.Runtime {
	return must(tensor.NewRuntime(tensor.RuntimeOptions{Kernel: kernel, Threads: threads}))
}

var kernelSets = simd.Supported()

func shape(outputs, inputs, blockRows, blockCols int) sparse.Shape {
	return sparse.Shape{Outputs: outputs, Inputs: inputs, Block: sparse.Block{Rows: blockRows, Cols: blockCols}}
}

// example is the 4×4 matrix of the manual.
func example() sparse.CSR {
	return sparse.CSR{Shape: shape(4, 4, 2, 2), Values: []float32{1, 2, 3, 4, 5, 6, 7, 8}, Columns: []int32{2, 0}, Offsets: []int32{0, 4, 8}}
}

func drawShape(t *rapid.T) sparse.Shape {
	sides := rapid.SampledFrom([]int{1, 1, 1, 2, 3, 4, 8, 16, 16, 32})
	r, c := sides.Draw(t, "block rows"), sides.Draw(t, "block cols")
	if rapid.Bool().Draw(t, "square") {
		c = r
	}
	return shape(r*rapid.IntRange(1, max(3, 150/r)).Draw(t, "down"), c*rapid.IntRange(1, max(3, 150/c)).Draw(t, "across"), r, c)
}

// drawMatrix covers empty and full matrices, and lopsided ones with all their blocks in a few rows or columns.
func drawMatrix(t *rapid.T, s sparse.Shape) *sparse.Matrix {
	d := sparse.Distribution{Shape: s, Density: rapid.SampledFrom([]float64{0.3, 0.05, 0, 1}).Draw(t, "density")}
	if rapid.Bool().Draw(t, "lopsided") {
		d.Area = sparse.Area{
			Outputs:   sparse.Range{End: rapid.IntRange(0, s.Outputs).Draw(t, "area outputs")},
			Inputs:    sparse.Range{Start: rapid.IntRange(0, s.Inputs).Draw(t, "area inputs"), End: s.Inputs},
			Weighting: rapid.SampledFrom([]float64{0, 100}).Draw(t, "weighting"),
		}
	}
	return must(d.Draw(rapid.Uint64().Draw(t, "seed")))
}

func uniform(seed uint64, n int) []float32 {
	random := rand.New(rand.NewPCG(seed, 1))
	values := make([]float32, n)
	for i := range values {
		values[i] = 2*random.Float32() - 1
	}
	return values
}

func apply[From, To any](values []From, fn func(From) To) []To {
	results := make([]To, len(values))
	for i, v := range values {
		results[i] = fn(v)
	}
	return results
}

// positions returns where each stored value lies in the dense, row-major matrix.
func positions(m *sparse.Matrix) []int {
	csr, s := m.CSR(), m.Shape()
	area := s.Block.Rows * s.Block.Cols
	var at []int
	for row := range len(csr.Offsets) - 1 {
		for k := int(csr.Offsets[row]); k < int(csr.Offsets[row+1]); k++ {
			at = append(at, (row*s.Block.Rows+k%area/s.Block.Cols)*s.Inputs+int(csr.Columns[k/area])+k%s.Block.Cols)
		}
	}
	return at
}

// products are the results of all passes, in float64.
type products struct{ y, dx, dw, denseDW []float64 }

// reference multiplies densely, in plain loops.
func reference(matrices []*sparse.Matrix, x, dy []float32) products {
	s, groups := matrices[0].Shape(), len(matrices)
	p := products{y: make([]float64, len(dy)), dx: make([]float64, len(x))}
	for g, m := range matrices {
		w, dw, at := make([]float64, s.Outputs*s.Inputs), make([]float64, s.Outputs*s.Inputs), positions(m)
		for k, v := range m.CSR().Values {
			w[at[k]] = float64(v)
		}
		for row := g; row < len(x)/s.Inputs; row += groups {
			for o := range s.Outputs {
				for i := range s.Inputs {
					in, out, weight := row*s.Inputs+i, row*s.Outputs+o, o*s.Inputs+i
					p.y[out] += float64(x[in]) * w[weight]
					p.dx[in] += float64(dy[out]) * w[weight]
					dw[weight] += float64(dy[out]) * float64(x[in])
				}
			}
		}
		p.dw = append(p.dw, apply(at, func(i int) float64 { return dw[i] })...)
		p.denseDW = append(p.denseDW, dw...)
	}
	return p
}
