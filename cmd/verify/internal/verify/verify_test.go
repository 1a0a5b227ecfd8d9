package verify

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
)

func encode(parts ...any) *bytes.Reader {
	var file []byte
	for _, part := range parts {
		file, _ = binary.Append(file, binary.LittleEndian, part)
	}
	return bytes.NewReader(file)
}

func measure(t rapid.TB, got, want []float32, cut int) *difference {
	d := &difference{want: encode(want)}
	if d.add(0, array.Wrap(got[:cut])) != nil || d.add(cut, array.Wrap(got[cut:])) != nil {
		t.Fatal("the reference ran out")
	}
	return d
}

func TestOneBadValueIsFoundAnywhere(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		rows, cols := rapid.IntRange(1, 9).Draw(t, "rows"), rapid.IntRange(1, 9).Draw(t, "cols")
		good := rapid.SliceOfN(rapid.Float32Range(-1, 1), rows*cols, rows*cols).Draw(t, "values")
		row, col := rapid.IntRange(0, rows-1).Draw(t, "row"), rapid.IntRange(0, cols-1).Draw(t, "col")
		cut := rapid.IntRange(0, len(good)).Draw(t, "cut")
		bad := slices.Clone(good)
		bad[row*cols+col] += float32(rapid.SampledFrom([]float64{0.1, math.NaN(), math.Inf(1), math.Inf(-1)}).Draw(t, "fault"))
		if e := measure(t, good, good, cut).relative(DefaultTolerance); e != 0 {
			t.Fatalf("equal values differ by %v", e)
		}
		for _, d := range []*difference{measure(t, good, bad, cut), measure(t, bad, good, cut)} {
			index := d.check(Gradient, "", []int{rows, cols}).Index
			if d.relative(DefaultTolerance) <= DefaultTolerance || d.largest < absoluteTolerance || !slices.Equal(index, []int{row, col}) {
				t.Fatalf("%+v at %v", d, index)
			}
		}
	})
}

func TestZeroGradientHasOnlyATinyFloor(t *testing.T) {
	for got, passes := range map[float32]bool{0: true, 1e-9: true, 1e-7: false} {
		if e := measure(t, []float32{got}, []float32{0}, 0).relative(DefaultTolerance); (e <= DefaultTolerance) != passes {
			t.Errorf("%g has the error %g", got, e)
		}
	}
}

// A softmax of one term of 1 and many that are too small to change it: each
// way of summing drops those that share the first lane, and no others.
func TestRoundingIsToldFromTheLoss(t *testing.T) {
	const vocab, small = 4096, 4e-8
	logits := slices.Repeat([]float32{float32(math.Log(small))}, vocab)
	logits[0] = 0
	shape := llmc.Shape{Context: 1, Vocab: vocab, Layers: 1, Heads: 1, Width: 1, PaddedVocab: vocab}
	for lanes, kept := range map[int]int{0: vocab - 1, 1: 0, 4: vocab / 4 * 3, 8: vocab / 8 * 7, 16: vocab / 16 * 15, -1: 2 * vocab} {
		loss := float32(math.Log1p(float64(kept) * small))
		file := encode([256]int32{20240327, 2, 1, 1}, [2]int32{}, logits, loss, make([]float32, shape.Values()))
		state, err := llmc.ReadState(file, file.Size())
		if err != nil || state.Match(shape) != nil {
			t.Fatal("the state is not valid", err)
		}
		rounding, err := findRounding(t.Context(), state)
		if err != nil || (rounding == nil) != (lanes <= 0) {
			t.Fatalf("%d lanes: got %+v, %v", lanes, rounding, err)
		}
		if want := float64(vocab-1-kept) * small; rounding != nil && (rounding.Lanes != lanes || math.Abs(rounding.Mean()/want-1) > 1e-2) {
			t.Errorf("got %+v, want %d lanes and %g", rounding, lanes, want)
		}
	}
}

func TestRoundingAddsItsShareOfTheProbabilities(t *testing.T) {
	logits := autograd.ParamOf(tensor.New([]float32{0, float32(math.Log(3)), 5, 5}, 1, 2, 2))
	rounding, tape := Rounding{Excess: []float32{8, -4}}, autograd.NewTape(autograd.TapeOptions{})
	if _, err := tape.Backward(t.Context(), func() *autograd.Var { return rounding.term(tape.Use(logits)) }); err != nil {
		t.Fatal(err)
	}
	gradient, err := logits.Grad()
	if err != nil {
		t.Fatal(err)
	}
	near := func(a, b float64) bool { return math.Abs(a-b) < 1e-5 }
	if got := tensor.Values[float64](gradient); !slices.EqualFunc(got, []float64{1, 3, -1, -1}, near) {
		t.Errorf("got %v", got)
	}
}

func TestPublishedLossesNeedAMatchingStart(t *testing.T) {
	for loss, want := range map[float64]string{5.269999: "llm.c", 11.0193: "llm.cpp", 5.2702: "", math.NaN(): ""} {
		if losses, source := Published(loss); source != want || (len(losses) == Steps) != (want != "") {
			t.Errorf("%v gave %v of %q", loss, losses, source)
		}
	}
}

func TestReadLosses(t *testing.T) {
	if losses, err := ReadLosses(strings.NewReader("\ufeff" + strings.Repeat(" 1.5\r\n\r\n", 10))); err != nil || losses[9] != 1.5 {
		t.Errorf("got %v, %v", losses, err)
	}
	for text, want := range map[string]string{
		"": "empty", "<html>": "HTML", "1\n2,3": "line 2", "1\nnan": "line 2", "-inf": "line 1",
		"1\n2\n": "has 2 losses", strings.Repeat("1\n", 1<<16): "too long",
	} {
		if _, err := ReadLosses(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzReadLosses(f *testing.F) {
	f.Add(embeddedLosses)
	f.Add(strings.Repeat("1\r", 9) + "NaN")
	f.Add("\xff\xfe" + strings.Repeat("1\x00\n\x00", 10))
	f.Fuzz(func(t *testing.T, text string) {
		losses, err := ReadLosses(strings.NewReader(text))
		if (err == nil) != (len(losses) == Steps) || slices.ContainsFunc(losses, func(l float64) bool { return math.IsNaN(l) || math.IsInf(l, 0) }) {
			t.Errorf("got %v, %v", losses, err)
		}
	})
}
