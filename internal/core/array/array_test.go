package array

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// drawView draws a permuted, sliced and expanded layout over a buffer of that many elements.
func drawView(t *rapid.T) (l Layout, elements int) {
	shape := rapid.SliceOfN(rapid.IntRange(1, 4), 1, 4).Draw(t, "shape")
	l, elements = RowMajor(shape...), Size(shape)
	axis := rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
	l, _ = l.Slice(axis, rapid.IntRange(0, shape[axis]-1).Draw(t, "start"), shape[axis])
	l, _ = l.Permute(rapid.Permutation([]int{0, 1, 2, 3}[:len(shape)]).Draw(t, "order"))
	wider := slices.Clone(l.Shape)
	if wider[axis] == 1 {
		wider[axis] = 3
	}
	l, _ = l.Expand(wider)
	return l, elements
}

// offsets lists a layout's elements by its definition.
func offsets(l Layout) []int {
	if len(l.Shape) == 0 {
		return []int{l.Offset}
	}
	var all []int
	for i := range l.Shape[0] {
		all = append(all, offsets(Layout{l.Shape[1:], l.Strides[1:], l.Offset + i*l.Strides[0]})...)
	}
	return all
}

func TestWalkVisitsAnyRangeInOrder(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		l, _ := drawView(t)
		hi := l.Size() - rapid.IntRange(0, l.Size()).Draw(t, "left out")
		lo := rapid.IntRange(0, hi).Draw(t, "lo")
		walk := NewWalk(RowMajor(l.Shape...), l)
		var got []int
		walk.Runs(lo, hi, func(at Offsets, n int) {
			if at[0] != lo+len(got) {
				t.Fatalf("a run begins at %d, want %d", at[0], lo+len(got))
			}
			for i := range n {
				got = append(got, at[1]+i*walk.Steps()[1])
			}
		})
		if want := offsets(l)[lo:hi]; !slices.Equal(got, want) {
			t.Fatalf("%+v: got %v, want %v", l, got, want)
		}
	})
}

func TestFlatAndReshapeKeepTheOrder(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		l, elements := drawView(t)
		counting := make([]int32, elements)
		for i := range counting {
			counting[i] = int32(i)
		}
		flat := Elements[int32](New(Wrap(counting), l).Flat())
		if !slices.EqualFunc(flat, offsets(l), func(a int32, b int) bool { return int(a) == b }) {
			t.Fatalf("%+v holds %v", l, flat)
		}

		var shape []int
		for rest := l.Size(); rest > 1; rest /= shape[len(shape)-1] {
			shape = append(shape, rapid.IntRange(1, 4).Filter(func(n int) bool { return rest%n == 0 }).Draw(t, "size"))
		}
		if reshaped, ok := l.Reshape(shape); ok && !slices.Equal(offsets(reshaped), offsets(l)) {
			t.Fatalf("%+v became %+v", l, reshaped)
		}
		if _, ok := l.Reshape(append([]int{1}, l.Shape...)); !ok {
			t.Fatalf("%+v needs no copy to gain an axis", l)
		}
	})
}

func TestBroadcast(t *testing.T) {
	for _, c := range [][3][]int{{{2, 1, 3}, {4, 1}, {2, 4, 3}}, {{}, {0}, {0}}, {{1}, {2, 0}, {2, 0}}, {{2}, {0}, nil}, {{2, 3}, {2}, nil}} {
		if got, err := Broadcast(c[0], c[1]); !slices.Equal(got, c[2]) || (err != nil) != (c[2] == nil) {
			t.Errorf("%v and %v: got %v, %v", c[0], c[1], got, err)
		}
	}
}

func TestConvertFailsOnAnUnknownType(t *testing.T) {
	known, unknown := Wrap([]float32{1}), Buffer{dtype: 9, bytes: make([]byte, 4)}
	for _, pair := range [][2]Buffer{{known, unknown}, {unknown, known}, {unknown, unknown}, {known, {}}} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%v was converted to %v", pair[1].DType(), pair[0].DType())
				}
			}()
			Convert(pair[0], pair[1])
		}()
	}
}
