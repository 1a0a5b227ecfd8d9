package weightio

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// counting returns the matrix 0, 1, 2, … and the file that holds it after three stray bytes.
func counting(rows, cols int, transposed bool) ([]float32, []byte, Stored) {
	values, inFile := make([]float32, rows*cols), make([]float32, rows*cols)
	for i := range values {
		at := i
		if transposed {
			at = i%cols*rows + i/cols
		}
		values[i], inFile[at] = float32(i), float32(i)
	}
	file, _ := binary.Append([]byte("abc"), binary.LittleEndian, inFile)
	return values, file[3:], Stored{bytes.NewReader(file), 3, numio.F32, []int{rows, cols}, transposed}
}

func TestAnyPiecesReadAndWrite(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		rows, cols := rapid.IntRange(1, 75).Draw(t, "rows"), rapid.IntRange(1, 75).Draw(t, "cols")
		want, file, stored := counting(rows, cols, rapid.Bool().Draw(t, "transposed"))
		size := rapid.IntRange(1, len(want)).Draw(t, "piece")
		dtype := rapid.SampledFrom([]array.DType{array.Float32, array.Float64}).Draw(t, "dtype")
		inPieces := Source{stored.Shape, func(visit param.Visitor) error {
			for offset := 0; offset < len(want); offset += size {
				piece := array.Alloc(dtype, min(size, len(want)-offset))
				if err := stored.Read(offset, piece); err != nil || !slices.Equal(asFloat32(piece), want[offset:offset+piece.Len()]) {
					t.Fatalf("at %d: got %v, %v", offset, asFloat32(piece), err)
				}
				if err := visit(offset, piece); err != nil {
					return err
				}
			}
			return nil
		}}
		for _, source := range []Source{inPieces, stored.Source()} {
			var written bytes.Buffer
			if err := Write(t.Context(), &written, numio.F32, source, stored.Transposed); err != nil || !bytes.Equal(written.Bytes(), file) {
				t.Fatalf("wrote other bytes, %v", err)
			}
		}
	})
}

func TestTensorOfSeveralRuns(t *testing.T) {
	want, file, stored := counting(1, runLength+5, false)
	p := param.New(array.Float32, nil, stored.Shape...)
	if err := Load(t.Context(), []Transfer{{"wte", stored, p}}, 3); err != nil || !slices.Equal(asFloat32(p.Memory(param.Values)), want) {
		t.Fatalf("loaded other values, %v", err)
	}
	var written bytes.Buffer
	if err := Write(t.Context(), &written, numio.F32, stored.Source(), false); err != nil || !bytes.Equal(written.Bytes(), file) {
		t.Errorf("wrote other bytes, %v", err)
	}
}

func TestFailures(t *testing.T) {
	_, _, stored := counting(3, 4, true)
	transfers := []Transfer{{"w", stored, param.New(array.Float32, nil, 3, 4)}}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, err := range []error{Load(ctx, transfers, 0), Write(ctx, io.Discard, numio.F32, stored.Source(), false)} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("cancelling gave %v", err)
		}
	}
	transfers[0].From.Position++
	if err := Load(t.Context(), transfers, 0); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a short file gave %v", err)
	}
}

func BenchmarkReadTransposed(b *testing.B) {
	values, file, stored := counting(3072, 768, true)
	b.SetBytes(int64(len(file)))
	for b.Loop() {
		if err := stored.Read(0, array.Wrap(values)); err != nil {
			b.Fatal(err)
		}
	}
}
