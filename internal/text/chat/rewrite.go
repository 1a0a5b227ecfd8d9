package chat

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The Jinja library has no limits and no hooks, so a template is rewritten to call the functions of a budget.

const quoted = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`

var (
	tagPattern    = regexp.MustCompile(`(?s)\{#.*?#\}|\{%-?\s*raw\s*-?%\}.*?\{%-?\s*endraw\s*-?%\}|\{\{(?:` + quoted + `|[^"'])*?\}\}|\{%(?:` + quoted + `|[^"'])*?%\}`)
	openerPattern = regexp.MustCompile(`\{[{%#]`)
	rawPattern    = regexp.MustCompile(`(?s)^\s*raw\s*(-?)%\}(.*)\{%(-?)\s*endraw\s*$`)
	wordPattern   = regexp.MustCompile(`(?s)` + quoted + `|\d+\.\d+|\w+|\*\*|//|[=!<>]=|\S`)
)

// maxNesting limits brackets, calls of macros, and values. Go can't recover from a full stack.
const maxNesting = 100

// rewrite returns a template that writes the same text, and reports its loops, calls and values. It has the same
// lines, but no text between its tags: the library would trim white space from text that is several tags away.
func rewrite(source string) (string, error) {
	// As Jinja reads a source.
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")

	var (
		out      strings.Builder
		previous tag
		done     int
	)
	for _, at := range tagPattern.FindAllStringIndex(source, -1) {
		text, next := source[done:at[0]], parseTag(source[at[0]:at[1]])
		if openerPattern.MatchString(text) {
			break
		}
		code, err := next.rewrite()
		if err != nil {
			return "", err
		}
		out.WriteString(writeText(trim(previous, text, next)) + lineBreaks(text) + code + lineBreaks(next.body))
		previous, done = next, at[1]
	}
	if at := openerPattern.FindStringIndex(source[done:]); at != nil {
		return "", fmt.Errorf("line %d has a tag or a quote that is not closed", 1+strings.Count(source[:done+at[0]], "\n"))
	}
	return out.String() + writeText(trim(previous, source[done:], tag{})), nil
}

// lineBreaks returns a comment of as many lines as text, so that errors name the source's lines.
func lineBreaks(text string) string {
	return "{#" + strings.Repeat("\n", strings.Count(text, "\n")) + "#}"
}

// A tag is an expression, a statement, a comment, or a whole raw block. The zero tag is an end of the template.
type tag struct {
	kind        byte // its second character
	left, right byte // - or +, if it has one inside that bracket
	body        string
}

func parseTag(text string) tag {
	t := tag{kind: text[1], body: text[2 : len(text)-2]}
	if strings.IndexAny(t.body, "-+") == 0 {
		t.left, t.body = t.body[0], t.body[1:]
	}
	if last := len(t.body) - 1; last >= 0 && strings.LastIndexAny(t.body, "-+") == last {
		t.right, t.body = t.body[last], t.body[:last]
	}
	return t
}

func (t tag) isBlock() bool { return t.kind == '%' || t.kind == '#' }

// trim controls white space as transformers does, with Jinja's trim_blocks and lstrip_blocks.
func trim(before tag, text string, after tag) string {
	lineStart := strings.LastIndexByte(text, '\n') + 1
	switch {
	case after.left == '-':
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	case after.isBlock() && after.left != '+' && (lineStart > 0 || before.kind == 0) && strings.TrimSpace(text[lineStart:]) == "":
		text = text[:lineStart]
	}
	switch {
	case before.right == '-':
		return strings.TrimLeftFunc(text, unicode.IsSpace)
	case before.isBlock() && before.right != '+':
		return strings.TrimPrefix(text, "\n")
	}
	return text
}

var literalEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// literal quotes text with only the escapes that the library knows.
func literal(text string) string { return `"` + literalEscaper.Replace(text) + `"` }

func writeText(text string) string {
	if text == "" {
		return ""
	}
	return "{{ __write(" + literal(text) + ") }}"
}

// unquote reads a string of Python's.
func unquote(word string) string {
	var text strings.Builder
	for rest := word[1 : len(word)-1]; rest != ""; {
		r, _, tail, err := strconv.UnquoteChar(rest, 0)
		switch {
		case strings.HasPrefix(rest, `\'`), strings.HasPrefix(rest, `\"`):
			r, tail = rune(rest[1]), rest[2:]
		case err != nil: // an unknown escape stands for itself
			r, tail = '\\', rest[1:]
		}
		text.WriteRune(r)
		rest = tail
	}
	return text.String()
}

func (t tag) rewrite() (string, error) {
	if t.kind == '#' {
		return "", nil
	}
	if raw := rawPattern.FindStringSubmatch(t.body); raw != nil && t.kind == '%' {
		return writeText(trim(tag{kind: '{', right: (raw[1] + " ")[0]}, raw[2], tag{kind: '%', left: (raw[3] + " ")[0]})), nil
	}
	words, err := guard(wordPattern.FindAllString(t.body, -1))
	if err != nil {
		return "", err
	} else if len(words) == 0 {
		return "", errors.New("it has an empty tag")
	}
	body := strings.Join(words, " ")
	statement := "{% " + body + " %}"
	switch keyword := words[0]; {
	case t.kind == '{':
		return "{{ __write(" + body + ") }}", nil
	case keyword == "for":
		return statement + "{{ __check() }}", nil
	case keyword == "macro", keyword == "call":
		return statement + "{{ __enter(0" + parameters(words) + ") }}", nil
	case keyword == "endmacro", keyword == "endcall":
		return "{{ __leave() }}" + statement, nil
	case keyword == "set" && slices.Contains(words, "="):
		return statement + "{{ __check(" + strings.Split(words[1], ".")[0] + ") }}", nil
	case keyword == "generation":
		return statement + "{{ __start }}", nil
	case keyword == "endgeneration":
		return "{{ __end }}" + statement, nil
	}
	return statement, nil
}

// parameters lists those of a macro, each after a comma.
func parameters(words []string) (list string) {
	depth := 0
	for i, word := range words {
		if words[0] == "macro" && depth == 1 && word != ")" && (words[i-1] == "(" || words[i-1] == ",") {
			list += ", " + word
		}
		depth += nesting(word)
	}
	return list
}

// operators are the words that bind less tightly than a product.
var operators = strings.Fields("+ - ~ , : = == != < > <= >= and or not in if elif else")

// guard sends the operations that can make a large value out of small ones to functions of ours.
func guard(words []string) (out []string, err error) {
	depth := 0
	for i, word := range words {
		depth += nesting(word)
		if depth > maxNesting {
			return nil, fmt.Errorf("it has brackets more than %d deep", maxNesting)
		}
		called := i+1 < len(words) && words[i+1] == "("
		switch {
		case len(word) > 1 && (word[0] == '"' || word[0] == '\''):
			word = literal(unquote(word))
		case strings.HasPrefix(word, "__") && word != "__":
			return nil, fmt.Errorf("it uses the name %.40s, and those that start with __ are reserved", word)
		case i == 0:
		case words[i-1] == "|" && slices.Contains([]string{"tojson", "replace", "join", "indent", "string"}, word):
			word = "__" + word
		case words[i-1] == "." && called && (word == "replace" || word == "format"):
			out[len(out)-1], word = "|", "__"+word
		case words[i-1] == "." && called && slices.Contains([]string{"append", "insert", "update", "pop"}, word):
			out[len(out)-1], word = "|", "__change"
		case word == "~", word == "+" && !slices.Contains(operators, words[i-1]) && nesting(words[i-1]) <= 0:
			out = append(out, "|", "__term")
		}
		out = append(out, word)
	}
	for products := 0; slices.Contains(out, "*"); products++ {
		if products > maxNesting {
			return nil, errors.New("it has too many products in one expression")
		}
		i := slices.Index(out, "*")
		start, end := operandEnd(out, i, -1)+1, operandEnd(out, i, 1)
		out = slices.Concat(out[:start], []string{"__times", "("}, out[start:i], []string{","}, out[i+1:end], []string{")"}, out[end:])
	}
	if len(out) > 3 && out[0] == "set" && out[2] == "." {
		out = slices.Replace(out, 1, 4, out[1]+"."+out[3]) // the library allows no space there
	}
	return out, nil
}

func nesting(word string) int {
	switch word {
	case "(", "[", "{":
		return 1
	case ")", "]", "}":
		return -1
	}
	return 0
}

// operandEnd returns the first word, going from a product's sign in one direction, that is not part of its operand.
func operandEnd(words []string, sign, step int) int {
	i := sign + step
	for depth := 0; i >= 0 && i < len(words); i += step {
		word := words[i]
		depth += step * nesting(word)
		switch {
		case depth < 0:
			return i
		case depth > 0, nesting(word) != 0, word == "-" && i == sign+1:
		case slices.Contains([]string{"*", "/", "//", "%"}, word):
			if step > 0 {
				return i
			}
		case slices.Contains(operators, word):
			return i
		}
	}
	return i
}
