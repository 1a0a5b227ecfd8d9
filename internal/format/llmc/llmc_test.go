package llmc

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

var gpt2 = Shape{Context: 1024, Vocab: 50257, Layers: 12, Heads: 12, Width: 768, PaddedVocab: 50304}

// file is a header followed by as many zeros as are read.
type file []byte

func header(words ...int32) file {
	stored, _ := binary.Append(nil, binary.LittleEndian, append(words, make([]int32, 256-len(words))...))
	return stored
}

func (f file) ReadAt(p []byte, offset int64) (int, error) {
	clear(p)
	copy(p, f[min(offset, int64(len(f))):])
	return len(p), nil
}

func TestPublishedFileSizes(t *testing.T) {
	for version, size := range map[int32]int64{3: 497_904_640, 5: 248_952_832} {
		stored := header(20240326, version, 1024, 50257, 12, 12, 768, 50304)
		c, err := ReadCheckpoint(stored, size)
		if err != nil || c.Shape != gpt2 || c.Values() != 124_475_904 || PadVocab(c.Vocab) != 50304 {
			t.Fatalf("version %d: got %+v, %v", version, c, err)
		}
		var written bytes.Buffer
		if err := c.WriteHeader(&written); err != nil || !bytes.Equal(written.Bytes(), stored) {
			t.Errorf("version %d: wrote %x, %v", version, written.Bytes()[:32], err)
		}
	}
	if c, err := ReadCheckpoint(header(20240326, 1, 1024, 50257, 12, 12, 768), 1024+4*124_439_808); err != nil || c.PaddedVocab != 50257 {
		t.Errorf("version 1: got %+v, %v", c, err)
	}
	for version, size := range map[int32]int64{2: 549_369_860, 1: 549_369_860 - 4*47*768} {
		s, err := ReadState(header(20240327, version, 4, 64), size)
		if err == nil {
			err = s.Match(gpt2)
		}
		if err != nil {
			t.Errorf("state version %d: %v", version, err)
		}
	}
}

func TestTensorsFillTheFile(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		size := func(name string) int { return rapid.IntRange(1, 20).Draw(t, name) }
		s := Shape{Context: size("context"), Vocab: size("vocab"), Layers: size("layers"), Width: size("width")}
		s.PaddedVocab = PadVocab(s.Vocab)
		names, end := map[string]bool{}, int64(0)
		for _, tensor := range s.Tensors() {
			if tensor.Offset != end {
				t.Fatalf("%+v does not start at %d", tensor, end)
			}
			names[tensor.Name], end = true, end+int64(tensor.Len())+tensor.Padding
		}
		if len(names) != 16 || end != s.Values() {
			t.Fatalf("%d tensors end at %d, want 16 and %d", len(names), end, s.Values())
		}
	})
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestBadCheckpoints(t *testing.T) {
	for want, stored := range map[string]file{
		"version 2 (bfloat16":         header(20240326, 2),
		"version 4 (bfloat16":         header(20240326, 4),
		"unknown version 6":           header(20240326, 6),
		"debug state, not a model":    header(20240327, 2),
		"layer count is 2147483647":   header(20240326, 3, 8, 8, 1<<31-1, 1, 8, 8),
		"width is -8":                 header(20240326, 3, 8, 8, 1, 1, -8, 8),
		"padded vocabulary is 7":      header(20240326, 3, 8, 8, 1, 1, 8, 7),
		"does not divide into 3":      header(20240326, 3, 8, 8, 1, 3, 8, 8),
		"cut short: it has 5000":      header(20240326, 3, 8, 8, 1, 1, 8, 8),
		"5000 bytes, but its header ": header(20240326, 3, 1, 1, 1, 1, 1, 1),
	} {
		_, err := ReadCheckpoint(stored, 5000)
		expectError(t, err, want)
	}
}

func TestBadStates(t *testing.T) {
	small := Shape{Context: 2, Vocab: 3, Layers: 1, Heads: 1, Width: 1, PaddedVocab: 3}
	size := func(tokens int64) int64 { return 1024 + 4*(5*tokens+1+32) }
	for _, c := range []struct {
		stored file
		size   int64
		want   string
	}{
		{header(20240326, 3), 5000, "checkpoint, not a debug state"},
		{header(20240327, 3), 5000, "unknown version 3"},
		{header(20240327, 2, 1<<16, 1<<16), 5000, "damaged"},
		{header(20240327, 2, 1, 2), 100, "cut short"},
		{header(20240327, 2, 1<<10, 1<<10), 5000, "cut short"},
		{header(20240327, 2, 1, 2), size(2) + 4, "it was made for another model"},
		{header(20240327, 2, 1, 3), size(3), "the context is 2"},
		{append(header(20240327, 2, 1, 2), 3), size(2), "token 3 is outside"},
	} {
		s, err := ReadState(c.stored, c.size)
		if err == nil {
			err = s.Match(small)
		}
		expectError(t, err, c.want)
	}
}

func FuzzReadCheckpoint(f *testing.F) {
	for _, version := range []int32{1, 3, 5} {
		f.Add(version, int32(1), int32(1), int32(1), int32(1), int32(1), int32(1), int64(0))
		f.Add(version, int32(MaxContext), int32(MaxVocab), int32(2), int32(1), int32(MaxWidth), int32(MaxVocab), int64(0))
	}
	// The size is counted from the one that fits, which no mutation would hit.
	f.Fuzz(func(t *testing.T, version, context, vocab, layers, heads, width, padded int32, excess int64) {
		want := Checkpoint{Version: int(version), Shape: Shape{int(context), int(vocab), int(layers), int(heads), int(width), int(padded)}}
		if version == VersionUnpadded {
			want.PaddedVocab = want.Vocab
		}
		size := HeaderSize + want.Values()*want.Encoding().Size() + excess
		c, err := ReadCheckpoint(header(20240326, version, context, vocab, layers, heads, width, padded), size)
		if err != nil {
			return
		}
		end := int64(HeaderSize)
		for _, tensor := range c.Tensors() {
			if c.Position(tensor) != end || tensor.Len() < 1 || tensor.Padding < 0 {
				t.Fatalf("%+v follows byte %d", tensor, end)
			}
			end += (int64(tensor.Len()) + tensor.Padding) * c.Encoding().Size()
		}
		if c != want || end != size {
			t.Errorf("%+v ends at %d of %d", c, end, size)
		}
	})
}

func FuzzReadState(f *testing.F) {
	f.Add(int32(2), int32(4), int32(64), []byte{}, int64(0))
	f.Add(int32(1), int32(1), int32(1), []byte{1, 0, 0, 0, 0x50, 0xc4}, int64(0))
	f.Fuzz(func(t *testing.T, version, batch, seq int32, ids []byte, excess int64) {
		shape, tokens := gpt2, int64(batch)*int64(seq)
		if version == 1 {
			shape.PaddedVocab = shape.Vocab
		}
		size := HeaderSize + 4*(tokens*(2+50257)+1+shape.Values()) + excess
		s, err := ReadState(append(header(20240327, version, batch, seq), ids...), size)
		if err != nil || s.Match(gpt2) != nil {
			return
		}
		all := slices.Concat(s.Inputs, s.Targets)
		if excess != 0 || int64(len(all)) != 2*tokens || s.Seq > gpt2.Context || slices.Min(all) < 0 || slices.Max(all) >= 50257 {
			t.Errorf("%d ids passed for %d×%d in %d bytes", len(all), s.Batch, s.Seq, size)
		}
	})
}
