package pretoken

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Oniguruma's \w, inside a class. Outside one it also has six numbers of Latin-1.
const (
	wordInClass = `\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\p{Other_Alphabetic}`
	wordSet     = wordInClass + `²³¹¼½¾`
	isWord      = `[` + wordSet + `]`
)

var (
	escapes = map[string]string{
		`\w`: isWord, `\W`: `[^` + wordSet + `]`, `\h`: `[0-9a-fA-F]`, `\H`: `[^0-9a-fA-F]`,
		`\b`: `(?:(?<=` + isWord + `)(?!` + isWord + `)|(?<!` + isWord + `)(?=` + isWord + `))`,
		`\B`: `(?:(?<=` + isWord + `)(?=` + isWord + `)|(?<!` + isWord + `)(?!` + isWord + `))`,
	}
	escapesInClass = map[string]string{`\w`: wordInClass, `\h`: `0-9a-fA-F`}

	// lexeme finds the next unit of a pattern.
	lexeme = regexp.MustCompile(`^(?s:\\[pPx]\{[^}]*\}|\\.|\(\?[a-zA-Z-]+[:)]|\{\d*,?\d*\}[+?]?|\[:\^?[a-z]+:\]|\[\^?\]?|&&|.)`)
	// sameEscape is what both syntaxes read alike.
	sameEscape = regexp.MustCompile(`^\\([^a-zA-Z0-9]|[sSdDrntfvaeuxAzZ1-9]$|[pPx]\{)`)
)

// translate rewrites a pattern from Oniguruma's Ruby syntax to regexp2's, and refuses what has no sure equal.
func translate(source string) (string, error) {
	if source == `\s+$` { // DeepSeek's, which would search a long run of spaces again from each of them
		return `(?<!\s)\s+$`, nil
	}
	var out strings.Builder
	depth := 0 // of classes
	for source != "" {
		unit := lexeme.FindString(source)
		if depth > 0 && (unit[0] == '(' || unit[0] == '{') {
			unit = unit[:1]
		}
		source = source[len(unit):]
		var err error
		switch {
		case unit[0] == '\\':
			unit, err = translateEscape(unit, depth > 0)
		case depth > 0 && (unit == "&&" || unit[0] == '[' && unit != "["), strings.HasPrefix(unit, "[:"):
			err = fmt.Errorf("%s in a class", unit)
		case unit[0] == '[':
			if depth++; depth > 1 {
				unit = "" // an inner class adds to the outer one
			}
		case unit == "]" && depth > 0:
			if depth--; depth > 0 {
				unit = ""
			}
		case strings.HasPrefix(unit, "(?") && strings.Trim(unit[2:], "i-:)") != "":
			err = fmt.Errorf("the option %s", unit)
		case strings.HasPrefix(unit, "(?") && strings.HasSuffix(unit, ")") && out.Len() > 0:
			err = fmt.Errorf("%s after the start", unit)
		case strings.HasPrefix(unit, "{,") && unit[2] != '}':
			source, unit = "{0"+unit[1:]+source, ""
		case unit[0] == '{' && (strings.HasSuffix(unit, "+") || strings.HasSuffix(unit, "?") && !strings.Contains(unit, ",")):
			err = errors.New("a repeat of a counted repeat")
		}
		if err != nil {
			return "", err
		}
		out.WriteString(unit)
	}
	return out.String(), nil
}

func translateEscape(escape string, inClass bool) (string, error) {
	table := escapes
	if inClass {
		table = escapesInClass
	}
	if translated, ok := table[escape]; ok {
		return translated, nil
	}
	if !sameEscape.MatchString(escape) {
		return "", fmt.Errorf("the escape %s", escape)
	}
	return strings.Replace(escape, `\p{^`, `\P{`, 1), nil
}
