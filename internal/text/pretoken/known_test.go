package pretoken

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// Package tokens holds all of this to Hugging Face's ids.
func TestHandWrittenPatternsEqualTheirRegexes(t *testing.T) {
	bits := strings.Split("a|s|T|ll|rE|ſ|7|123|'|'|.|=| | |  |\n|\r|\t|語|😀|\u00a0|٣|\u0301|\u1c89|\xff|\xe8", "|")
	matches := func(p pattern, text string) (all [][2]int) {
		p.find(text, func(start, end int) { all = append(all, [2]int{start, end}) })
		return all
	}
	for source, known := range knownPatterns {
		regex, err := compileRegex(source)
		if err != nil {
			t.Fatal(err)
		}
		proptest.Check(t, func(t *rapid.T) {
			text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(bits), 20, 80).Draw(t, "text"), "")
			if got, want := matches(known, text), matches(regex, text); !slices.Equal(got, want) {
				t.Fatalf("%s: got %v, want %v", source, got, want)
			}
		})
	}
}
