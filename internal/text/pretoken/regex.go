package pretoken

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/dlclark/regexp2/v2/syntax"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// maxPattern is several times the longest pattern of a well-known model, in bytes.
const maxPattern = 16 << 10

// A regex is any pattern that is not written by hand. Go's regexp lacks the lookahead that nearly all have.
type regex struct {
	compiled *regexp2.Regexp
	tree     *syntax.RegexNode
}

func compileRegex(source string) (pattern, error) {
	refuse := func(err error) error { return hftokenizer.Unsupported("the pattern %.60q (%.100s)", source, err) }
	if len(source) > maxPattern {
		return nil, refuse(fmt.Errorf("over %d bytes", maxPattern))
	}
	translated, err := translate(source)
	if err != nil {
		return nil, refuse(err)
	}
	tree, err := syntax.Parse(translated, syntax.ParseOptions{RegexOptions: syntax.Multiline})
	if syntaxErr, ok := errors.AsType[*syntax.Error](err); ok {
		err = fmt.Errorf(string(syntaxErr.Code), syntaxErr.Args...)
	}
	if err != nil {
		return nil, refuse(err)
	}
	compiled, err := regexp2.Compile(translated, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err == nil {
		err = probe(translated)
	}
	if err != nil {
		return nil, refuse(err)
	}
	return &regex{compiled, tree.Root}, nil
}

// probe refuses a pattern that takes exponential time on a run of one character, since encoding has no way to fail.
func probe(pattern string) error {
	limited := regexp2.MustCompile(pattern, regexp2.Multiline)
	limited.MatchTimeout = 2 * time.Second // a sound one takes microseconds
	for _, unit := range "aA0 \n.語" {
		if _, err := limited.FindAllStringIndex(strings.Repeat(string(unit), 64)+"\x00~", -1); err != nil {
			return errors.New("it backtracks without end")
		}
	}
	return nil
}

func (re *regex) find(text string, found func(start, end int)) {
	runes := make([]rune, 0, utf8.RuneCountInString(text))
	for _, r := range text {
		runes = append(runes, standIn(r))
	}
	// Matches come in order, so one walk turns their places into bytes.
	var place, offset int
	offsetOf := func(target int) int {
		for ; place < target; place++ {
			_, size := utf8.DecodeRuneInString(text[offset:])
			offset += size
		}
		return offset
	}
	previousEnd := -1
	// It fails only at limits of time and stack, and has neither.
	_ = re.compiled.FindRunesMatches(runes, 0, func(match regexp2.MatchView) bool {
		start, length, _ := match.GroupRange(0)
		if length > 0 || start != previousEnd { // tokenizers passes over an empty match right after another
			found(offsetOf(start), offsetOf(start+length))
		}
		previousEnd = start + length
		return true
	})
}

func (re *regex) crosses(previous, next rune) bool {
	r := reachOf(re.tree, standIn(previous), standIn(next))
	return r.crosses || r.mayBeEmpty
}

func (re *regex) always(r rune) bool {
	found := reachOf(re.tree, standIn(r), standIn(r))
	return found.alone && !found.mayBeEmpty
}

func (re *regex) ever(r rune) bool { return reachOf(re.tree, standIn(r), standIn(r)).takes }
