package curve

import (
	"bytes"
	"os"
	"testing"

	"codeberg.org/go-fonts/liberation/liberationsansregular"
)

func TestReleasingLosesNoData(t *testing.T) {
	pagemap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		t.Skip(err)
	}
	defer pagemap.Close()
	font := liberationsansregular.TTF
	onHeap := bytes.Clone(font)
	release(pagemap, font)
	release(pagemap, onHeap)
	if !bytes.Equal(font, onHeap) || bytes.Count(font, []byte{0}) > len(font)/2 {
		t.Error("the font or its copy changed")
	}
}
