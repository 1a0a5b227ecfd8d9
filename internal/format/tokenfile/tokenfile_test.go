package tokenfile

import (
	"bytes"
	"slices"
	"testing"
)

// A file that is accepted holds just the ids that its layout promises.
func FuzzParse(f *testing.F) {
	f.Add(Append(Header(3, 2, "gpt2"), []int32{0, 50256, 65535}, 2))
	f.Add(Append(append(Append(nil, []int32{llamaMagic, llamaVersion, 1}, 4), make([]byte, HeaderSize-12)...), []int32{128000}, 4))
	f.Add(Append(nil, slices.Repeat([]int32{7}, 16), 4))
	f.Add([]byte{1, 0, 2})
	f.Fuzz(func(t *testing.T, file []byte) {
		layout, err := Parse(file)
		if err != nil || layout.CheckSize(int64(len(file))-layout.Start) != nil {
			return
		}
		body := file[layout.Start:]
		ids := make([]int32, len(body)/layout.Width)
		Decode(ids, body, layout.Width)
		if layout.Count >= 0 && layout.Count != int64(len(ids)) || !bytes.Equal(Append(nil, ids, layout.Width), body) {
			t.Errorf("%+v gave %v", layout, ids)
		}
		largest := uint32(0)
		for _, id := range ids {
			largest = max(largest, uint32(id))
		}
		if got := Largest(body, layout.Width); got != largest {
			t.Errorf("the largest id is %d, not %d", largest, got)
		}
	})
}
