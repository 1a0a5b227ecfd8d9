package tensorboard

import (
	"bytes"
	"os"
	"testing"
	"time"
)

func TestBytesAreTensorBoards(t *testing.T) {
	want, err := os.ReadFile("testdata/events.bin")
	now := time.UnixMilli(1700000000250)
	got := AppendScalars(AppendStart(nil, now, 300), now, 301, []Scalar{{"train/loss", 2.5}, {"é", 1e-4}})
	if err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x (%v)", got, want, err)
	}
}
