package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

type layout int

const (
	byRows layout = iota
	byCols
	paddedRows
	paddedCols
	scattered
	repeatedRow
	repeatedCol
	layouts
)

// randomMatrix has no value to spare after its last, and NaN between its own.
func randomMatrix[T Float](rng *rand.Rand, rows, cols int, l layout) Matrix[T] {
	strides := [layouts][2]int{{cols, 1}, {1, rows}, {cols + 3, 1}, {1, rows + 5}, {2*cols + 1, 2}, {0, 1}, {1, 0}}[l]
	m := Matrix[T]{nil, rows, cols, strides[0], strides[1]}
	if rows > 0 && cols > 0 {
		m.Data = nans[T]((rows-1)*m.RowStride + (cols-1)*m.ColStride + 1)
	}
	for i, v := range randomValues[T](rng, rows*cols) {
		m.from(i/cols, i%cols)[0] = v
	}
	return m
}

func denseOf[T Float](m Matrix[T]) []float64 {
	dense := make([]float64, m.Rows*m.Cols)
	for i := range dense {
		dense[i] = float64(m.from(i/m.Cols, i%m.Cols)[0])
	}
	return dense
}

type productCase struct {
	rows, cols, depth int
	a, b, c           layout
	add, bias         bool
}

func drawProduct(t *rapid.T) productCase {
	anyLayout := rapid.IntRange(0, int(layouts)-1)
	p := productCase{
		rows: drawSize(t, "rows", 0, 30, 70, 131), cols: drawSize(t, "cols", 0, 40, 64, 211),
		depth: drawSize(t, "depth", 0, 40, 130), a: layout(anyLayout.Draw(t, "a")), b: layout(anyLayout.Draw(t, "b")),
		c: rapid.SampledFrom([]layout{byRows, paddedRows}).Draw(t, "c"),
	}
	p.add, p.bias = rapid.Bool().Draw(t, "add"), rapid.Bool().Draw(t, "bias")
	return p
}

type multiplier[T Float] func(e *Engine, c, a, b Matrix[T], ep Epilogue[T])

func viaPack[T Float](e *Engine, c, a, b Matrix[T], ep Epilogue[T]) {
	packed := Pack(e, b)
	defer packed.Release()
	MultiplyPacked(e, c, a, packed, ep)
}

func checkMultiply[T Float](t failer, r rig, rng *rand.Rand, p productCase, ways ...multiplier[T]) {
	t.Helper()
	a, b := randomMatrix[T](rng, p.rows, p.depth, p.a), randomMatrix[T](rng, p.depth, p.cols, p.b)
	c, ep := randomMatrix[T](rng, p.rows, p.cols, p.c), Epilogue[T]{Add: p.add}
	if p.bias {
		ep.Bias = randomValues[T](rng, p.cols)
	}
	want, left, right := widen(c.Data), denseOf(a), denseOf(b.T())
	for i := range p.rows * p.cols {
		row, col := i/p.cols, i%p.cols
		sum, at := 0.0, row*c.RowStride+col
		if p.add {
			sum = want[at]
		}
		if p.bias {
			sum += float64(ep.Bias[col])
		}
		want[at] = sum + plainDot(left[row*p.depth:][:p.depth], right[col*p.depth:])
	}
	if !p.add {
		c.Data = nans[T](len(c.Data))
	}
	for _, multiply := range ways {
		got := agreed(t, r, c.Data, func(e *Engine, out []T) {
			multiply(e, Matrix[T]{out, c.Rows, c.Cols, c.RowStride, 1}, a, b, ep)
		})
		near(t, fmt.Sprintf("%+v: c", p), got, want, 1+math.Sqrt(float64(p.depth)))
	}
}

// The race detector would spend most of the suite's time in this loop.
//
//go:norace
func plainDot(x, y []float64) (sum float64) {
	for i, v := range x {
		sum += v * y[i]
	}
	return sum
}

func TestMultiply(t *testing.T) { everySetHas(t, multiplies[float32], multiplies[float64]) }

func multiplies[T Float](t *rapid.T, r rig) {
	checkMultiply(t, r, drawSource(t), drawProduct(t), Multiply[T], viaPack[T])
}

func TestMultiplyAcrossBlocks(t *testing.T) {
	everySet(t, multipliesAcrossBlocks[float32], multipliesAcrossBlocks[float64])
}

// These shapes cross the blocks of each plan, and the thresholds between the paths.
func multipliesAcrossBlocks[T Float](t *testing.T, r rig) {
	rng := rand.New(rand.NewPCG(1, 2))
	shapes := [][3]int{{1, 333, 200}, {3, 150, 300}, {333, 1, 200}, {13, 210, 800}, {35, 19, 1601}, {110, 101, 770}, {500, 33, 170}}
	if testing.Short() {
		shapes = shapes[:5]
	}
	for _, shape := range shapes {
		for form := range 4 {
			p := productCase{rows: shape[0], cols: shape[1], depth: shape[2], a: layout(form / 2), b: layout(form % 2)}
			p.add, p.bias = rng.IntN(2) == 0, rng.IntN(2) == 0
			checkMultiply(t, r, rng, p, Multiply[T], viaPack[T])
		}
	}
}

// With tiny blocks, small products reach every branch of the loop nest, on any processor.
func TestLoopNestWithSmallBlocks(t *testing.T) {
	for _, set := range simd.Supported() {
		r := newRig(t, set)
		loops := r[0].set.Loops
		loops.Tile.BlockDepth, loops.Tile.BlockCols = 16, 2*loops.Tile.Cols
		proptest.Check(t, func(t *rapid.T) {
			p := drawProduct(t)
			p.rows, p.cols, p.depth = p.rows+2, p.cols+2, p.depth+2
			checkMultiply(t, r, drawSource(t), p, func(e *Engine, c, a, b Matrix[float32], ep Epilogue[float32]) {
				(&product[float32]{loops: &loops, c: c, a: a, b: b, ep: ep}).run(e)
			})
		})
	}
}

func TestLargeProductsOccupyManyCores(t *testing.T) {
	const threads = 128
	e := newEngine(t, Options{Threads: threads})
	for _, shape := range [][3]int{{256, 768, 768}, {64, 768, 3072}, {256, 768, 50257}, {50257, 768, 256}, {768, 768, 64}} {
		rows, cols, depth := shape[0], shape[1], shape[2]
		p := product[float32]{loops: &e.set.Loops, c: RowMajor[float32](nil, rows, cols), a: RowMajor[float32](nil, rows, depth)}
		p.plan(e.wantTasks(manyTasks, float64(rows)*float64(cols)*float64(depth)/productGrain), threads)
		if tasks := p.rows.parts * p.cols.parts; tasks < threads {
			t.Errorf("%v makes %d tasks", shape, tasks)
		}
	}
}

func TestSerialProductsDoNotAllocate(t *testing.T) {
	e, rng := newEngine(t, Options{Threads: 4}).Serial(), rand.New(rand.NewPCG(1, 2))
	if !hasTiles[float32](e) {
		t.Skip("gonum does this set's products")
	}
	for form := range 8 {
		rows := []int{1, 70}[form/4]
		a, b := randomMatrix[float32](rng, rows, 90, layout(form%2)), randomMatrix[float32](rng, 90, 80, layout(form/2%2))
		c := randomMatrix[float32](rng, rows, 80, byRows)
		if n := testing.AllocsPerRun(10, func() { Multiply(e, c, a, b, Epilogue[float32]{}) }); n != 0 {
			t.Errorf("form %d allocates %v times", form, n)
		}
	}
}

// countingBLAS is gonum, which panics at any argument that the standard doesn't allow.
type countingBLAS struct {
	gonum.Implementation
	calls int
}

func (c *countingBLAS) Sgemm(tA, tB blas.Transpose, m, n, k int, alpha float32, a []float32, lda int,
	b []float32, ldb int, beta float32, out []float32, ldc int,
) {
	c.calls++
	c.Implementation.Sgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, out, ldc)
}

func TestPluggedBLAS(t *testing.T) {
	plugged := new(countingBLAS)
	r := rig{newEngine(t, Options{BLAS: plugged})}
	proptest.Check(t, func(t *rapid.T) {
		p, before := drawProduct(t), plugged.calls
		checkMultiply(t, r, drawSource(t), p, Multiply[float32], viaPack[float32])
		if calls := plugged.calls - before; p.rows*p.cols*p.depth > 0 && calls != 2 {
			t.Fatalf("two products made %d calls", calls)
		}
	})
}

func TestTranspose(t *testing.T) { everySetHas(t, transposes[float32], transposes[float64]) }

func transposes[T Float](t *rapid.T, r rig) {
	rows, cols := drawSize(t, "rows", 0, 40, 131), drawSize(t, "cols", 0, 40, 64, 300)
	x := randomValues[T](drawSource(t), rows*cols)
	got := agreed(t, r, nans[T](len(x)), func(e *Engine, y []T) {
		transposed, _ := array.RowMajor(rows, cols).Transpose(0, 1)
		e.Copy(backend.Contiguous(array.Wrap(y), cols, rows), backend.View{Data: array.Wrap(x), Layout: transposed})
	})
	near(t, "y", got, denseOf(RowMajor(x, rows, cols).T()), 0)
}
