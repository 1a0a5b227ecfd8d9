package remote

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestMemoryActsAsOneArray(t *testing.T) {
	random, want, m := rand.New(rand.NewPCG(1, 2)), make([]byte, 5*pageBytes), new(Memory)
	for turn := range 30 {
		at := random.IntN(3 * pageBytes)
		part := want[at:][:random.IntN(2*pageBytes)]
		got := bytes.Repeat([]byte{byte(turn + 1)}, len(part))
		if turn%10 == 9 {
			clear(want[at:])
			_ = m.Truncate(int64(at))
		} else if turn%3 == 2 {
			copy(part, got)
			_, _ = m.WriteAt(got, int64(at))
		} else if n, err := m.ReadAt(got, int64(at)); n != len(got) || err != nil || !bytes.Equal(got, part) {
			t.Fatalf("turn %d: the %d bytes at %d differ: %d, %v", turn, len(part), at, n, err)
		}
	}
}
