package gguf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"
	"pgregory.net/rapid"
)

func inPieces(values []float32, length int) Values {
	return func(visit func([]float32) error) error {
		for piece := range slices.Chunk(values, length) {
			if err := visit(piece); err != nil {
				return err
			}
		}
		return nil
	}
}

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	contents, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return contents
}

func TestFilesEqualThoseOfTheGGUFPackage(t *testing.T) {
	values := make([]float32, 12*64)
	if _, err := binary.Decode(fixture(t, "values.f32"), binary.LittleEndian, values); err != nil {
		t.Fatal(err)
	}
	for _, name := range TypeNames() {
		fileType, err := ParseType(name)
		if err != nil {
			t.Fatal(err)
		}
		metadata := ModelMetadata("toy", "né", fileType, Metadata{Uint32("block_count", 70000), Float32("attention.layer_norm_epsilon", 1e-5)})
		metadata = append(metadata, Bool("yes", true), Bool("no", false),
			Strings("words", []string{"a", "", "猫"}), Int32s("numbers", []int32{1, -2}))
		for _, length := range []int{1, 7, 32, 45, 1000} {
			tensor := func(name string, values []float32, shape ...int) Tensor {
				return Tensor{name, shape, fileType.For(shape), inPieces(values, length)}
			}
			var got bytes.Buffer
			err := Write(&got, metadata, []Tensor{
				tensor("vector", values[:5], 5), tensor("matrix", values, 12, 64),
				tensor("ragged", values[len(values)-96:], 2, 48), tensor("block", values[len(values)-32:], 1, 32),
			})
			if err != nil || !bytes.Equal(got.Bytes(), fixture(t, name+".gguf")) {
				t.Errorf("%s in pieces of %d: the file differs (%v)", name, length, err)
			}
		}
	}
}

func TestWeightsThatCannotBeStoredAreRefused(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for _, c := range []struct {
		as    Type
		value float32
		want  string
	}{
		{F32, math.MaxFloat32, ""}, {F32, nan, "w holds NaN"}, {F32, -inf, "diverged"},
		{F16, 65519, ""}, {F16, -65520, "too large for f16"}, {F16, nan, "diverged"},
		{Q8, 8e6, ""}, {Q8, 8.4e6, "too large for q8_0"}, {Q8, nan, "diverged"}, {Q8, inf, "diverged"},
	} {
		values := make([]float32, 64)
		values[40] = c.value
		err := Write(io.Discard, nil, []Tensor{{"w", []int{2, 32}, c.as, inPieces(values, 9)}})
		_, refused := errors.AsType[*ValueError](err)
		if c.want == "" && err != nil || c.want != "" && (!refused || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%v as %s: got %v", c.value, c.as, err)
		}
	}
}

func TestValuesMustFillTheShape(t *testing.T) {
	for _, c := range []struct {
		shape []int
		count int
	}{{[]int{2, 32}, 32}, {[]int{2, 32}, 65}, {[]int{2, 32}, 96}, {[]int{2, 16}, 32}} {
		if Write(io.Discard, nil, []Tensor{{"w", c.shape, Q8, inPieces(make([]float32, c.count), 9)}}) == nil {
			t.Errorf("%d values were written as %v", c.count, c.shape)
		}
	}
}

func TestQ8IsWithinHalfAStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bound := float32(math.Pow(10, float64(rapid.IntRange(-44, 6).Draw(t, "exponent"))))
		block := rapid.SliceOfN(rapid.Float32Range(-bound, bound), 32, 32).Draw(t, "block")
		stored := appendQ8(nil, block)
		scale := float64(float16.Frombits(binary.LittleEndian.Uint16(stored)).Float32())
		for i, v := range block {
			// Rounding the scale adds up to 127 times its own error.
			if got := scale * float64(int8(stored[2+i])); math.Abs(got-float64(v)) > scale/2+127*(scale/2048+0x1p-24) {
				t.Fatalf("%v became %v, at a scale of %v", v, got, scale)
			}
		}
	})
}

func TestInterleaved(t *testing.T) {
	var values []float32
	for row := range 12 {
		values = append(values, float32(row), -float32(row))
	}
	var want []float32
	for _, row := range []float32{0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11} {
		want = append(want, row, -row)
	}
	for length := 1; length <= len(values); length++ {
		var got []float32
		err := inPieces(values, length).Interleaved(6, 2)(func(piece []float32) error {
			got = append(got, piece...)
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("in pieces of %d: got %v (%v)", length, got, err)
		}
	}
}
