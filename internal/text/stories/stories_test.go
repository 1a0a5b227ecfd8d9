package stories

import (
	"regexp"
	"strings"
	"testing"
)

func TestTextIsVariedPlainProse(t *testing.T) {
	text := Text()
	if len(text) < 300_000 || len(text) > 301_000 {
		t.Errorf("the text has %d bytes", len(text))
	}
	prose := regexp.MustCompile(`^[A-Z][A-Za-z ,.?"]+[."]$`)
	fault := regexp.MustCompile(`\. [a-z]|  | a [aeiou]`)
	distinct := map[string]bool{}
	all := strings.Split(strings.TrimSuffix(text, "\n\n"), "\n\n")
	for _, story := range all {
		distinct[story] = true
		if !prose.MatchString(story) || fault.MatchString(story) {
			t.Fatalf("malformed story: %q", story)
		}
	}
	if len(distinct) < len(all) {
		t.Errorf("only %d of %d stories differ", len(distinct), len(all))
	}
}

func TestSeedDecidesTheText(t *testing.T) {
	short := Generate(7, 2000)
	if !strings.HasPrefix(Generate(7, 5000), short) {
		t.Error("one seed gave two texts")
	}
	if Generate(8, 2000) == short {
		t.Error("two seeds gave one text")
	}
}
