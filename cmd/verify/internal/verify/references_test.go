package verify

import (
	"strings"
	"testing"
)

func TestLossesFromOtherSystems(t *testing.T) {
	for _, text := range []string{strings.Repeat("1.5\r", Steps), "\xff\xfe" + strings.Repeat("1\x00.\x005\x00\r\x00\n\x00", Steps)} {
		if losses, err := ReadLosses(strings.NewReader(text)); err != nil || losses[Steps-1] != 1.5 {
			t.Errorf("%q: got %v, %v", text, losses, err)
		}
	}
}
