package tokens

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// EscapeMark is a noncharacter. Neither it nor the 31 after it is left in a text that [Tokenizer.Escape] returns, but to start an escape.
const EscapeMark = '\ufdd0'

var escapePattern = regexp.MustCompile(string(EscapeMark) + `\d{7}`)

// Escape hides the special tokens' spellings in text. It can then be put among such tokens, and
// [Options.Escaped] reads it as the ordinary text that it was.
func (t *Tokenizer) Escape(text string) string {
	p := t.pipeline()
	var escaped strings.Builder
	done := 0
	for i, r := range text {
		raw, _ := p.raw.longest(text[i:])
		normalized, _ := p.normalized.longest(text[i:])
		if raw != nil && raw.Special || normalized != nil && normalized.Special || r >= EscapeMark && r < EscapeMark+32 {
			fmt.Fprintf(&escaped, "%s%c%07d", text[done:i], EscapeMark, r)
			done = i + len(string(r))
		}
	}
	return escaped.String() + text[done:]
}

func unescape(text string) string {
	if !strings.ContainsRune(text, EscapeMark) {
		return text
	}
	return escapePattern.ReplaceAllStringFunc(text, func(escape string) string {
		r, _ := strconv.ParseInt(strings.TrimPrefix(escape, string(EscapeMark)), 10, 32)
		return string(rune(r))
	})
}

// Roles returns the ids of bos_token and the like, by those names. One that the tokenizer lacks is None.
func (t *Tokenizer) Roles() map[string]int32 {
	return map[string]int32{"bos_token": t.settings.BOS, "eos_token": t.settings.EOS, "pad_token": t.settings.Pad, "unk_token": t.settings.Unk}
}
