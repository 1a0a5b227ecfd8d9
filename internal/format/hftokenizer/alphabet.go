package hftokenizer

import "unicode/utf8"

// In a byte-level vocabulary, a printable character stands for each byte.
var letters, bytesOfLetters = func() (letters [256]rune, bytes [256 + 68]int16) {
	for i := range bytes {
		bytes[i] = None
	}
	spare := rune(256)
	for b := range letters {
		letters[b] = rune(b)
		if b <= ' ' || (b >= 0x7f && b <= 0xa0) || b == 0xad {
			letters[b] = spare
			spare++
		}
		bytes[letters[b]] = int16(b)
	}
	return letters, bytes
}()

// Spell returns text as a byte-level vocabulary writes it, such as "Ġthe" for " the".
func Spell(text string) string {
	spelled := make([]byte, 0, 2*len(text))
	for i := range len(text) {
		spelled = utf8.AppendRune(spelled, letters[text[i]])
	}
	return string(spelled)
}

// AppendUnspelled undoes [Spell]. If no text is spelled that way, it appends the spelling itself and reports false.
func AppendUnspelled(text []byte, spelled string) ([]byte, bool) {
	start := len(text)
	for _, r := range spelled {
		if int(r) >= len(bytesOfLetters) || bytesOfLetters[r] == None {
			return append(text[:start], spelled...), false
		}
		text = append(text, byte(bytesOfLetters[r]))
	}
	return text, true
}
