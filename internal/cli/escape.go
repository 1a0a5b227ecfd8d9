package cli

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// OneLine makes a message safe to print as one line: file contents and names can end up in it.
func OneLine(message string) string {
	return escape(strings.ReplaceAll(strings.TrimSpace(message), "\n", "; "), isHidden, goEscape)
}

// Quote returns arg as a shell would need it, for printing a command that the user may run.
func Quote(arg string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(shellSafe, r)
	}
	if arg != "" && !strings.ContainsFunc(arg, special) {
		return arg
	}
	return shellQuote(arg)
}

// isHidden reports whether r controls a terminal or can't be seen. The joiners are part of how words
// and emoji are spelled.
func isHidden(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && !unicode.Is(unicode.Join_Control, r)
}

// isTerminalControl is the part of isHidden that ordinary text never needs. The direction marks, which come
// before U+202A, belong to Arabic and Hebrew text and reverse nothing.
func isTerminalControl(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || r >= '\u202a' && unicode.Is(unicode.Bidi_Control, r)
}

// escape spells out the chosen characters. Bytes that are not UTF-8 become U+FFFD.
func escape(text string, chosen func(rune) bool, format func(rune) string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, chosen) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if chosen(r) {
			b.WriteString(format(r))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }

func jsonEscape(r rune) string {
	var b strings.Builder
	for _, unit := range utf16.AppendRune(nil, r) {
		fmt.Fprintf(&b, `\u%04x`, unit)
	}
	return b.String()
}
