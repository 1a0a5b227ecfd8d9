package simd

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// matrix is a test's operand, with no room to spare after its last value.
type matrix[T Float] struct {
	data                 []T
	rowStride, colStride int
}

func (m matrix[T]) at(i, j int) T { return m.data[i*m.rowStride+j*m.colStride] }

// matrix returns a row-major, a column-major or a scattered matrix for a layout of 0, 1 or 2.
func (r *rig[T]) matrix(rows, cols, layout int) matrix[T] {
	strides := [][2]int{{cols + 3, 1}, {1, rows + 3}, {2*cols + 3, 2}}[layout]
	size := 0
	if rows > 0 && cols > 0 {
		size = (rows-1)*strides[0] + (cols-1)*strides[1] + 1
	}
	return matrix[T]{r.values(size), strides[0], strides[1]}
}

// checkProduct compares a product read in place with float64, and the same product packed with its bits.
func checkProduct[T Float](r *rig[T], rows, cols, depth, layout int, bias, add bool) {
	what := fmt.Sprintf("%d×%d×%d in layout %d", rows, cols, depth, layout)
	a, b := r.matrix(rows, depth, layout), r.matrix(depth, roundUp(cols, r.Tile.Cols), 0)
	stride := cols + 2
	c, base := r.output(rows*stride, add)
	old := slices.Clone(c)
	p := Product[T]{
		Rows: rows, Cols: cols, Depth: depth, C: c, CStride: stride, Add: add,
		A: a.data, ARowStride: a.rowStride, ADepthStride: a.colStride, B: b.data, BDepthStride: b.rowStride,
	}
	if bias {
		p.Bias = r.values(cols)
	}
	r.Multiply(&p)
	for at := range c {
		i, j, want := at/stride, at%stride, float64(old[at])
		if j < cols {
			want = base[at]
			if bias {
				want += float64(p.Bias[j])
			}
			for k := range depth {
				want += float64(a.at(i, k)) * float64(b.at(k, j))
			}
		}
		r.near(what, at, c[at], want, float64(depth+1))
	}

	p.C = old
	p.A, p.ARowStride, p.ADepthStride, p.APanelStride = r.values(roundUp(rows, r.Tile.Rows)*depth), 1, r.Tile.Rows, r.Tile.Rows*depth
	p.B, p.BDepthStride, p.BPanelStride = r.values(roundUp(cols, r.Tile.Cols)*depth), r.Tile.Cols, r.Tile.Cols*depth
	r.PackA(p.A, a.data, rows, depth, a.rowStride, a.colStride)
	r.PackB(p.B, b.data, depth, cols, b.rowStride, 1)
	r.Multiply(&p)
	r.sameBits("packed "+what, p.C, c)
}

func TestEveryTile(t *testing.T) { eachSet(t, testEveryTile, testEveryTile) }

func testEveryTile[T Float](r *rig[T]) {
	for rows := range r.Tile.Rows + 1 {
		for layout := range 2 {
			for cols := range r.Tile.Cols {
				checkProduct(r, rows, cols, r.random.IntN(10), layout, r.random.IntN(2) == 0, r.random.IntN(2) == 0)
			}
			for depth := range 12 {
				checkProduct(r, rows, r.Tile.Cols, depth, layout, depth%3 == 0, depth%2 == 0)
			}
		}
	}
}

func TestBlocksOfTiles(t *testing.T) {
	eachSet(t, func(r *rig[float32]) {
		proptest.Check(r.t, func(t *rapid.T) {
			draw := func(name string, most int) int { return rapid.IntRange(0, most).Draw(t, name) }
			checkProduct(r, draw("rows", 20), draw("cols", longest), draw("depth", 20), draw("layout", 2),
				rapid.Bool().Draw(t, "bias"), rapid.Bool().Draw(t, "add"))
		})
	}, nil)
}

func TestPackLayout(t *testing.T) { eachSet(t, testPackLayout, testPackLayout) }

func testPackLayout[T Float](r *rig[T]) {
	for n := range longest + 1 {
		depth, layout := n*7%20, n%3
		m := r.matrix(n, depth, layout)
		check := func(what string, width int, pack func(dst []T)) {
			got, _ := r.output(roundUp(n, width)*depth, false)
			want := make([]T, len(got))
			for i := range n {
				for k := range depth {
					want[(i/width*depth+k)*width+i%width] = m.at(i, k)
				}
			}
			pack(got)
			r.sameBits(fmt.Sprintf("%s of %d×%d in layout %d", what, n, depth, layout), got, want)
		}
		check("PackA", r.Tile.Rows, func(dst []T) { r.PackA(dst, m.data, n, depth, m.rowStride, m.colStride) })
		check("PackB", r.Tile.Cols, func(dst []T) { r.PackB(dst, m.data, depth, n, m.colStride, m.rowStride) })
	}
}

func TestTranspose(t *testing.T) { eachSet(t, testTranspose, testTranspose) }

func testTranspose[T Float](r *rig[T]) {
	for rows := range 26 {
		for cols := range 19 {
			src, dst := r.matrix(rows, cols, 0), r.matrix(cols, rows, 0)
			want := slices.Clone(dst.data)
			for i := range rows {
				for j := range cols {
					want[j*dst.rowStride+i] = src.at(i, j)
				}
			}
			r.Transpose(dst.data, dst.rowStride, src.data, src.rowStride, rows, cols)
			r.sameBits(fmt.Sprintf("%d×%d", rows, cols), dst.data, want)
		}
	}
}

// A vector set's peak loop adds 0.7·0.001 to one lane of each sum in a step, which shows how many it did.
func TestPeakDoesWhatItCounts(t *testing.T) {
	lanes := map[string]float64{AVX2: 8, AVX512: 16, AVX512 + interpretedSuffix: 16, NEON: 4}
	for _, set := range testedSets(t) {
		if set.Name == Portable {
			continue
		}
		done := 2 * lanes[set.Name] * float64(set.peak(10)) / 0.7e-3
		if counted := set.Peak(10); !(done > 0.999*counted && done < 1.001*counted) {
			t.Errorf("%s: Peak counts %g operations and does %g", set.Name, counted, done)
		}
	}
}
