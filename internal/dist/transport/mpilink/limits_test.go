package mpilink

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
)

// TestLimitsOfARealLibrary needs mpirun -n 2, and 2 GiB of memory.
func TestLimitsOfARealLibrary(t *testing.T) {
	launch := Detect()
	if launch.Size != 2 {
		t.Skip("it needs an MPI job of two ranks")
	}
	l, opened := newLink(Options{Timeout: time.Minute}), make(chan error, 1)
	go l.serve(launch, openLibrary, opened)
	if err := <-opened; err != nil {
		t.Fatal(err)
	}
	go l.watch()
	t.Logf("MPI_TAG_UB is %d", l.maxTag)
	if l.maxTag <= standardMaxTag {
		t.Error("Open MPI and MPICH have more tags than the standard promises")
	}

	data := make([]byte, min(math.MaxInt32+2, math.MaxInt)) // too long for one count
	sends, receives := []transport.Message{{Peer: 1 - l.rank, Data: data}}, []transport.Message(nil)
	if l.rank == 0 {
		data[len(data)-1] = 7
	} else {
		sends, receives = receives, sends
	}
	if err := l.Open(l.maxTag)(t.Context(), sends, receives); err != nil || data[len(data)-1] != 7 {
		t.Errorf("the message on the last tag ends in %d, %v", data[len(data)-1], err)
	}
	if err := l.Open(l.maxTag+1)(t.Context(), sends, receives); err == nil || !strings.Contains(err.Error(), "MPI_TAG_UB") {
		t.Errorf("past the last tag: %v", err)
	}
	if err := l.Close(); err != nil {
		t.Error(err)
	}
}
