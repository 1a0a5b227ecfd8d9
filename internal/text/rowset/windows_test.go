package rowset

import (
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/tensor"
)

// places is a corpus of that many tokens, each of which is its own position.
type places int64

func (p places) Read(ids []int32, position int64) error {
	for i := range ids {
		if position+int64(i) >= int64(p) {
			panic("read past the end")
		}
		ids[i] = int32(position) + int32(i)
	}
	return nil
}

func TestWindowsHaveEachTargetOnce(t *testing.T) {
	for tokens := int64(2); tokens < 20; tokens++ {
		for seq := 1; seq < 8; seq++ {
			for stride := 1; stride <= seq; stride++ {
				w, next := Slide(places(tokens), tokens, seq, stride), int32(1)
				for row := range w.Len() + 2 {
					batch, err := Read(w, row, 1)
					if err != nil {
						t.Fatal(err)
					}
					inputs, before := tensor.Values[int32](batch.Inputs), next
					for i, target := range tensor.Values[int32](batch.Targets) {
						if target == autograd.IgnoredTarget {
							continue
						}
						if target != next || inputs[i] != next-1 || int64(inputs[0]) != row*int64(stride) {
							t.Fatalf("%+v, row %d: %v has the target %d, want %d", w, row, inputs, target, next)
						}
						next++
					}
					if batch.Trained != int64(next-before) || (batch.Trained > 0) != (row < w.Len()) {
						t.Fatalf("%+v, row %d of %d: counted %d targets of %d", w, row, w.Len(), batch.Trained, next-before)
					}
				}
				if int64(next) != tokens {
					t.Fatalf("%+v ends before token %d", w, next)
				}
			}
		}
	}
}
