package bpe

import (
	"slices"
	"strings"
	"testing"

	"github.com/pkoukk/tiktoken-go"
	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func text(extra ...string) *rapid.Generator[string] {
	bits := append(strings.Split("a|e|s|t|ll|re|the|Z|7|0|'|'|.|=| | |  |\n|\t|é|語|😀|\u00a0|٣|\u0301|"+strings.Repeat("ab", 30), "|"), extra...)
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(bits), 0, 60), func(s []string) string { return strings.Join(s, "") })
}

func TestAgreesWithTiktokenGoAlone(t *testing.T) {
	const pattern = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	reference := tiktoken.NewTiktoken(must(tiktoken.NewCoreBPE(GPT2().ids, nil, pattern)), nil, nil)
	proptest.Check(t, func(t *rapid.T) {
		s := text().Draw(t, "text")
		got, want := GPT2().Append(nil, s), reference.EncodeOrdinary(s)
		if !slices.EqualFunc(got, want, func(a int32, b int) bool { return int(a) == b }) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestCutsKeepTheIDs(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s := text("\xff", "\xe8", "\x9e").Draw(t, "text")
		want, last := GPT2().Append(nil, s), 0
		for seen := range len(s) + 1 {
			cut := LastCut([]byte(s[:seen]))
			if cut == last {
				continue
			}
			last = cut
			if !slices.Equal(GPT2().Append(GPT2().Append(nil, s[:cut]), s[cut:]), want) {
				t.Fatalf("cutting %q from %q changes the ids", s[:cut], s[cut:])
			}
		}
	})
}

func TestLastCutIsLate(t *testing.T) {
	for s, want := range map[string]int{"one two three": 7, "今天，很好。明天": 18, "aaaaaaa": 0, "      a": 0, "": 0} {
		if got := LastCut([]byte(s)); got != want {
			t.Errorf("LastCut(%q) = %d, want %d", s, got, want)
		}
	}
}
