package numio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func TestRawBytesMatchEncodingBinary(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		values := rapid.SliceOf(rapid.Int32()).Draw(t, "values")
		var got, want bytes.Buffer
		if err := errors.Join(Write(&got, values), binary.Write(&want, binary.LittleEndian, values)); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Fatalf("wrote %x, want %x", got.Bytes(), want.Bytes())
		}
		back := make([]int32, len(values))
		if err := Read(&want, back); err != nil || !slices.Equal(back, values) {
			t.Fatalf("read %v, %v", back, err)
		}
	})
}

func TestBF16RoundsToNearestEven(t *testing.T) {
	for bits, want := range map[uint32]uint16{
		0x3f800000: 0x3f80, 0x3f807fff: 0x3f80, 0x3f808000: 0x3f80, 0x3f808001: 0x3f81, 0x3f818000: 0x3f82,
		0x7f7fffff: 0x7f80, 0xff800000: 0xff80, 0x7f800001: 0x7fc0, 0x7fffffff: 0x7fff,
	} {
		if got := toBF16(math.Float32frombits(bits)); got != want {
			t.Errorf("%08x became %04x, want %04x", bits, got, want)
		}
	}
}

func TestEveryHalfSurvivesARoundTrip(t *testing.T) {
	all := make([]uint16, 1<<16)
	for i := range all {
		all[i] = uint16(i)
	}
	for _, e := range []Encoding{F16, BF16} {
		var file bytes.Buffer
		values, back := make([]float32, len(all)), make([]uint16, len(all))
		err := errors.Join(Write(&file, all), Decode(&file, e, values), Encode(&file, e, values), Read(&file, back))
		if err != nil {
			t.Fatal(err)
		}
		for i, v := range values {
			if back[i] != all[i] && (e == BF16 || !math.IsNaN(float64(v))) {
				t.Fatalf("%s: %04x came back as %04x", e, all[i], back[i])
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	huge := binary.LittleEndian.AppendUint64(nil, 1<<40)
	for name, err := range map[string]error{
		"fractions as integers": Decode(bytes.NewReader(huge), F32, make([]int32, 1)),
		"too large":             Decode(bytes.NewReader(huge), I64, make([]int32, 1)),
		"unknown read":          Decode(bytes.NewReader(huge), "C64", make([]float32, 1)),
		"unknown write":         Encode(io.Discard, "U8", []float32{1}),
		"fractions to integers": Encode(io.Discard, I32, []float32{1}),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	if err := Decode(bytes.NewReader(nil), BF16, make([]float32, 1)); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("empty input gave %v", err)
	}
}
