package sparse_test

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/sparse"
)

func TestExampleInEveryForm(t *testing.T) {
	m := must(sparse.FromCSR(example()))
	wantEqual(t, "dense", must(m.Dense()), []float32{0, 0, 1, 2, 0, 0, 3, 4, 5, 6, 0, 0, 7, 8, 0, 0})
	csc, coo := m.CSC(), m.COO()
	wantEqual(t, "CSC values", csc.Values, []float32{5, 6, 7, 8, 1, 2, 3, 4})
	wantEqual(t, "CSC rows", csc.Rows, []int32{2, 0})
	wantEqual(t, "CSC offsets", csc.Offsets, []int32{0, 4, 8})
	wantEqual(t, "COO rows", coo.Rows, []int32{0, 2})
	wantEqual(t, "COO columns", coo.Columns, []int32{2, 0})
}

func wantSameMatrix(t tester, what string, got, want *sparse.Matrix) {
	t.Helper()
	a, b := got.CSR(), want.CSR()
	wantEqual(t, what+" shape", []sparse.Shape{a.Shape}, []sparse.Shape{b.Shape})
	wantEqual(t, what+" offsets", a.Offsets, b.Offsets)
	wantEqual(t, what+" columns", a.Columns, b.Columns)
	wantEqual(t, what+" values", apply(a.Values, math.Float32bits), apply(b.Values, math.Float32bits))
}

func TestConversionsAreLossless(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		m := drawMatrix(t, drawShape(t))
		wantSameMatrix(t, "dense", must(sparse.FromDense(m.Shape(), must(m.Dense()))), m)

		zeros := m.CSR()
		clear(zeros.Values[:len(zeros.Values)/2])
		m = must(sparse.FromCSR(zeros))
		wantSameMatrix(t, "CSC", must(sparse.FromCSC(m.CSC())), m)
		coo, area := m.COO(), m.Shape().Block.Rows*m.Shape().Block.Cols
		slices.Reverse(coo.Rows)
		slices.Reverse(coo.Columns)
		slices.Reverse(coo.Values)
		for block := range slices.Chunk(coo.Values, area) {
			slices.Reverse(block)
		}
		wantSameMatrix(t, "reversed COO", must(sparse.FromCOO(coo)), m)
	})
}

func TestFromDenseKeepsNegativeZeroAndNaN(t *testing.T) {
	dense := []float32{0, float32(math.Copysign(0, -1)), float32(math.NaN()), 0}
	m := must(sparse.FromDense(sparse.Shape{Outputs: 2, Inputs: 2}, dense))
	wantEqual(t, "bits", apply(must(m.Dense()), math.Float32bits), apply(dense, math.Float32bits))
}

func TestMatrixSharesNoMemory(t *testing.T) {
	given := example()
	m := must(sparse.FromCSR(given))
	for _, form := range []sparse.CSR{given, m.CSR()} {
		form.Columns[0], form.Offsets[1], form.Values[0] = 1000, 1000, 1000
	}
	m.CSC().Rows[0], m.COO().Columns[0] = 1000, 1000
	if !reflect.DeepEqual(m.CSR(), example()) || m.CSC().Rows[0] != 2 {
		t.Errorf("the matrix became %v", m.CSR())
	}
}

func TestMalformedCSR(t *testing.T) {
	for phrase, damage := range map[string]func(*sparse.CSR){
		"don't tile":          func(m *sparse.CSR) { m.Shape.Block.Rows = 3 },
		"the block is 2×0":    func(m *sparse.CSR) { m.Shape.Block.Cols = 0 },
		"the matrix is -4×4":  func(m *sparse.CSR) { m.Shape.Outputs = -4 },
		"from 0 to 16777216":  func(m *sparse.CSR) { m.Shape.Inputs = 1 << 30 },
		"more than the limit": func(m *sparse.CSR) { m.Shape = shape(1<<24, 1<<24, 1<<24, 1<<24) },
		"there are 0 offsets": func(m *sparse.CSR) { m.Offsets = nil },
		"first offset":        func(m *sparse.CSR) { m.Offsets[0] = 4 },
		"must not decrease":   func(m *sparse.CSR) { m.Offsets[1] = 12 },
		"block's 4 values":    func(m *sparse.CSR) { m.Offsets[1] = 3 },
		"last offset is 12":   func(m *sparse.CSR) { m.Offsets[2] = 12 },
		"there are 7 values":  func(m *sparse.CSR) { m.Values = m.Values[1:] },
		"index 0 is -2":       func(m *sparse.CSR) { m.Columns[0] = -2 },
		"index 1 is 4":        func(m *sparse.CSR) { m.Columns[1] = 4 },
		"block's side":        func(m *sparse.CSR) { m.Columns[0] = 1 },
		"is 0 after 2":        func(m *sparse.CSR) { m.Offsets[1] = 8 },
		"is 2 after 2":        func(m *sparse.CSR) { m.Offsets[1], m.Columns[1] = 0, 2 },
	} {
		m := example()
		damage(&m)
		moduletest.WantError(t, second(sparse.FromCSR(m)), phrase)
	}
}

func TestOtherMalformedForms(t *testing.T) {
	s, values := shape(4, 4, 2, 2), make([]float32, 8)
	coo := func(rows, columns []int32) error {
		return second(sparse.FromCOO(sparse.COO{Shape: s, Values: values, Rows: rows, Columns: columns}))
	}
	moduletest.WantError(t, coo([]int32{2, 2}, []int32{0, 0}), "two blocks are at (2,0)")
	moduletest.WantError(t, coo([]int32{0, 1}, []int32{0, 0}), "no block begins")
	moduletest.WantError(t, coo([]int32{0, 2}, []int32{0, 4}), "no block begins")
	moduletest.WantError(t, coo([]int32{0, 2}, []int32{0}), "1 columns")
	moduletest.WantError(t, second(sparse.FromCSC(sparse.CSC{Shape: s, Values: values, Rows: []int32{0, 4}, Offsets: []int32{0, 4, 8}})), "index 1 is 4")
	moduletest.WantError(t, second(sparse.FromDense(s, values)), "16 values, not 8")
	vast := must(sparse.FromCOO(sparse.COO{Shape: shape(1<<20, 1<<20, 1024, 1024)}))
	moduletest.WantError(t, second(vast.Dense()), "exceeds the limit")
}

func TestPruneKeepsTheHeaviestBlocks(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s, tenths := drawShape(t), rapid.IntRange(0, 10).Draw(t, "tenths")
		// Small integers make ties, and sums that are exact.
		dense := apply(uniform(1, s.Outputs*s.Inputs), func(v float32) float32 { return float32(int(v * 9)) })
		across := s.Inputs / s.Block.Cols
		placeOf := func(i int) int { return i/s.Inputs/s.Block.Rows*across + i%s.Inputs/s.Block.Cols }
		weights := make([]float64, s.Outputs/s.Block.Rows*across)
		order := make([]int, len(weights))
		for i, v := range dense {
			weights[placeOf(i)] += math.Abs(float64(v))
			order[placeOf(i)] = placeOf(i)
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
		want := slices.Sorted(slices.Values(order[:(len(order)*tenths+9)/10]))

		m := must(sparse.Prune(s, dense, float64(tenths)/10))
		wantEqual(t, "places", slices.Compact(apply(positions(m), placeOf)), want)
		wantEqual(t, "values", m.CSR().Values, apply(positions(m), func(i int) float32 { return dense[i] }))
	})
}

// FuzzMatrix reads its bytes as each compressed form. Whatever is accepted must convert and multiply correctly.
func FuzzMatrix(f *testing.F) {
	f.Add(4, 4, 2, 2, 8, []byte{2, 0}, []byte{0, 4, 8})
	f.Add(2, 3, 1, 1, 2, []byte{0, 1}, []byte{0, 2})
	f.Add(16, 16, 4, 16, 64, []byte{0}, []byte{0, 0, 64, 64, 64})
	f.Add(1<<24, 1<<24, 1<<16, 1<<16, 0, []byte{}, []byte{0})
	f.Add(0, 0, 0, 0, 0, []byte{}, []byte{0})
	f.Fuzz(func(t *testing.T, outputs, inputs, r, c, count int, first, second []byte) {
		signed := func(b byte) int32 { return int32(int8(b)) }
		s, values, a, b := shape(outputs, inputs, r, c), uniform(1, count&0xff), apply(first, signed), apply(second, signed)
		var accepted []*sparse.Matrix
		keep := func(m *sparse.Matrix, err error) {
			if err == nil && outputs <= 256 && inputs <= 256 {
				accepted = append(accepted, m)
			}
		}
		keep(sparse.FromCSR(sparse.CSR{Shape: s, Values: values, Columns: a, Offsets: b}))
		keep(sparse.FromCSC(sparse.CSC{Shape: s, Values: values, Rows: a, Offsets: b}))
		keep(sparse.FromCOO(sparse.COO{Shape: s, Values: values, Rows: a, Columns: b}))
		for _, m := range accepted {
			wantSameMatrix(t, "CSC", must(sparse.FromCSC(m.CSC())), m)
			wantSameMatrix(t, "COO", must(sparse.FromCOO(m.COO())), m)
			if outputs > 0 && inputs > 0 {
				trial{matrices: []*sparse.Matrix{m}, batch: 3, options: sparse.PlanOptions{UseDense: new(false)}}.checkFloat(t)
			}
		}
	})
}
