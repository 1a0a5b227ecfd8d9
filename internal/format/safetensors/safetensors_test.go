package safetensors

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func reference(t testing.TB) []byte {
	file, err := os.ReadFile("testdata/mixed.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAgreesWithTheReferenceLibrary(t *testing.T) {
	file := reference(t)
	source := []float32{1, -2.5, 0.1, 65504, 1e-6, 0}
	want := map[string][]float32{
		"f32": source, "f64": source, "scalar": {7}, "empty": {},
		"f16":  {1, -2.5, 0.0999755859375, 65504, 17.0 / (1 << 24), 0},
		"bf16": {1, -2.5, 0.10009765625, 65536, 134.0 / (1 << 27), 0},
		"i32":  {1, -2, 0, 65504, 0, 0}, "i64": {1, -2, 0, 65504, 0, 0}, "mask": {1, 1, 1, 1, 1, 0},
	}
	h, err := ReadHeader(bytes.NewReader(file), int64(len(file)))
	if err != nil || len(h.Entries) != len(want) || h.Metadata["format"] != "pt" {
		t.Fatalf("got %+v, %v", h, err)
	}
	for _, e := range h.Entries {
		got := make([]float32, e.Len())
		err := ReadValues(h.Section(bytes.NewReader(file), e), e.DType, got)
		if err != nil || !slices.Equal(got, want[e.Name]) {
			t.Errorf("%s is %v, %v", e.Name, got, err)
		}
		if strings.Contains(e.DType, "F") && e.Len() == 6 {
			var ours bytes.Buffer
			err := WriteValues(&ours, e.DType, source)
			if theirs := file[h.DataStart+e.Begin : h.DataStart+e.End]; err != nil || !bytes.Equal(ours.Bytes(), theirs) {
				t.Errorf("%s: wrote %x (%v), want %x", e.Name, ours.Bytes(), err, theirs)
			}
		}
	}
	var header bytes.Buffer
	if err := WriteHeader(&header, h.Entries, h.Metadata); err != nil || !bytes.Equal(header.Bytes(), file[:h.DataStart]) {
		t.Errorf("wrote %q (%v), want %q", header.Bytes(), err, file[:h.DataStart])
	}
}

func TestHeadersRoundTrip(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var entries []Entry
		for _, name := range rapid.SliceOfDistinct(rapid.String(), rapid.ID).Draw(t, "names") {
			entries = append(entries, Entry{
				Name:  name,
				DType: rapid.SampledFrom([]string{"F32", "BF16", "I64", "U8"}).Draw(t, "dtype"),
				Shape: rapid.SliceOfN(rapid.IntRange(0, 9), 0, 4).Draw(t, "shape"),
			})
		}
		var file bytes.Buffer
		if err := WriteHeader(&file, entries, nil); err != nil {
			t.Fatal(err)
		}
		file.WriteString("data")
		h, err := ReadHeader(&file, -1)
		if err != nil || file.String() != "data" || h.DataStart%8 != 0 {
			t.Fatalf("got %+v and %v, leaving %q", h, err, file.String())
		}
		if !slices.EqualFunc(entries, h.Entries, func(a, b Entry) bool {
			return a.Name == b.Name && a.DType == b.DType && slices.Equal(a.Shape, b.Shape)
		}) {
			t.Fatalf("got %+v", h.Entries)
		}
	})
}

func withHeader(text string, dataSize int) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(text)))) + text + strings.Repeat("\x00", dataSize)
}

func TestBadFilesAreRefused(t *testing.T) {
	const one = `{"dtype":"F32","shape":[1],"data_offsets":[0,4]}`
	for _, c := range []struct{ file, want string }{
		{"", "it is empty"},
		{"<!doctype html><html>", "an HTML page"},
		{"\xc6\xd7\x34\x01\x03\x00\x00\x00\x00\x04", "an llm.c checkpoint"},
		{"\xff\xff\xff\xff\xff\xff\xff\x7f{\"a\"", "claims a header of 9223372036854775807 bytes"},
		{withHeader(`{"a":`+one+`}`, 4)[:20], "cut short"},
		{withHeader(`{"a":`+one+`}`, 3), "cut short"},
		{withHeader(`{"a":`+one+`}`, 5), "describes only"},
		{withHeader(`{"a":`+one+`}x`, 4), "not valid JSON"},
		{withHeader(`{"a":`+one+`,"a":`+one+`}`, 4), "appears twice"},
		{withHeader(`{"a":`+one+`,"b":`+one+`}`, 4), "the one before ends at 4"},
		{withHeader(`{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}}`, 4), "needs 8 bytes"},
		{withHeader(`{"a":{"dtype":"F32","shape":[-1],"data_offsets":[4,0]}}`, 0), "impossible shape"},
		{withHeader(`{"a":{"dtype":"F32","shape":[0,2147483647,2147483647],"data_offsets":[0,0]}}`, 0), "impossible shape"},
		{withHeader(`{"a":{"dtype":"Q4","shape":[1],"data_offsets":[0,4]}}`, 4), "unknown type"},
		{withHeader(`{"a":`+strings.Repeat("[", 5000)+strings.Repeat("]", 5000)+`}`, 0), "needs a dtype"},
		{withHeader(`{"__metadata__":{"a":1}}`, 0), "map of strings"},
		{withHeader(`{"__metadata__":["a"]}`, 0), "map of strings"},
		{withHeader(`{"__metadata__":{`+strings.Repeat(`"":"",`, maxMetadata)+`"":""}}`, 0), "limit of 65536 keys"},
		{withHeader("{\"\xff\":"+one+"}", 4), "not valid JSON"},
		{withHeader(`{"a":{"dtype":"F4","shape":[3],"data_offsets":[0,2]}}`, 2), "inside a byte"},
	} {
		_, err := ReadHeader(strings.NewReader(c.file), int64(len(c.file)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %q", c.file, err, c.want)
		}
	}
	if WriteHeader(io.Discard, []Entry{{Name: "a", DType: "F32"}, {Name: "a", DType: "F32"}}, nil) == nil {
		t.Error("a repeated name was written")
	}
}

// The types are those that safetensors 0.8 lists.
func TestEveryTypeCanBeSkipped(t *testing.T) {
	for size, dtypes := range map[int]string{
		2: "F4", 3: "F6_E2M3 F6_E3M2", 4: "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
		8: "I16 U16 F16 BF16", 16: "I32 U32 F32", 32: "C64 F64 I64 U64",
	} {
		for dtype := range strings.FieldsSeq(dtypes) {
			file := withHeader(fmt.Sprintf(`{"__metadata__":null,"a":{"dtype":%q,"shape":[4],"data_offsets":[0,%d]}}`, dtype, size), size)
			if _, err := ReadHeader(strings.NewReader(file), int64(len(file))); err != nil {
				t.Errorf("%s: %v", dtype, err)
			}
		}
	}
}

func FuzzReadHeader(f *testing.F) {
	file := reference(f)
	f.Add(file)
	f.Add(file[8 : 8+binary.LittleEndian.Uint64(file)])
	f.Add([]byte(`{"__metadata__":{"a":"b"},"c":{"dtype":"F4","shape":[2,0,1099511627776],"data_offsets":[0,0]}}`))
	f.Add([]byte(withHeader("{}", 0)))
	f.Fuzz(func(t *testing.T, file []byte) {
		if h, err := ReadHeader(bytes.NewReader(file), int64(len(file))); err == nil {
			for _, e := range h.Entries {
				if stored := file[h.DataStart+e.Begin : h.DataStart+e.End]; int64(len(stored)) != e.Len()*elementBits(e.DType)/8 {
					t.Errorf("%+v has %d bytes", e, len(stored))
				}
			}
		}
		// As a stream's header, it has no length to agree with.
		h, err := ReadHeader(strings.NewReader(withHeader(string(file), 0)), -1)
		if err != nil {
			if len(err.Error()) > 1500 || strings.Contains(err.Error(), "\n") {
				t.Errorf("the error is %q", err)
			}
			return
		}
		var written bytes.Buffer
		if err := WriteHeader(&written, h.Entries, h.Metadata); err != nil {
			t.Fatal(err)
		}
		if again, err := ReadHeader(&written, -1); err != nil || !reflect.DeepEqual(again.Entries, h.Entries) || !maps.Equal(again.Metadata, h.Metadata) {
			t.Errorf("%+v came back as %+v, %v", h, again, err)
		}
	})
}

// The time and memory for a tensor should not grow with their number. GPT-2 XL has 580.
func BenchmarkReadHeader(b *testing.B) {
	for _, n := range []int{600, 6000, 60000} {
		entries := make([]Entry, n)
		for i := range entries {
			entries[i] = Entry{Name: "h." + strconv.Itoa(i) + ".weight", DType: "F32", Shape: []int{768, 768}}
		}
		var file bytes.Buffer
		if err := WriteHeader(&file, entries, nil); err != nil {
			b.Fatal(err)
		}
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := ReadHeader(bytes.NewReader(file.Bytes()), -1); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
