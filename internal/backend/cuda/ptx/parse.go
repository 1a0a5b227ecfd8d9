package ptx

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

type parser struct {
	text       string // what is left
	token      string
	line       int
	operations map[string]*operation
	variables  map[string]variable // of the module
}

type syntaxError string

func (p *parser) fail(format string, args ...any) { panic(syntaxError(fmt.Sprintf(format, args...))) }

// Parse decodes a module. It fails on any instruction, modifier or directive that it doesn't know.
func Parse(text string) (module *Module, err error) {
	p := &parser{text: strings.TrimRight(text, "\x00"), line: 1, operations: map[string]*operation{}, variables: map[string]variable{}}
	defer func() {
		switch e := recover().(type) {
		case nil:
		case syntaxError:
			module, err = nil, fmt.Errorf("PTX line %d: %s", p.line, e)
		default:
			panic(e)
		}
	}()
	module = &Module{kernels: map[string]*Kernel{}}
	for p.scan(); p.token != ""; {
		switch p.token {
		case ".version", ".target", ".address_size", ".file":
			p.skipLine()
		case ".visible", ".weak":
			p.scan()
		case ".entry":
			k := p.kernel()
			module.kernels[k.name] = k
		default:
			v := p.variable()
			p.variables[v.name] = v
			p.expect(";")
		}
	}
	return module, nil
}

// scan reads the next token, which is empty at the end.
//
//go:norace
func (p *parser) scan() {
	s := p.text
	for s != "" && (s[0] <= ' ' || strings.HasPrefix(s, "//")) {
		if s[0] == '\n' {
			p.line++
		}
		if s[0] == '/' {
			s = fromLineEnd(s)
		} else {
			s = s[1:]
		}
	}
	n := 0
	for ; n < len(s); n++ {
		if c := s[n]; strings.HasPrefix(s[n:], "::") {
			n++
		} else if (c|32 < 'a' || c|32 > 'z') && (c < '0' || c > '9') && c != '.' && c != '%' && c != '_' && c != '$' {
			break
		}
	}
	n = min(max(n, 1), len(s))
	p.token, p.text = s[:n], s[n:]
}

func fromLineEnd(s string) string {
	if end := strings.IndexByte(s, '\n'); end >= 0 {
		return s[end:]
	}
	return ""
}

func (p *parser) skipLine() {
	p.text = fromLineEnd(p.text)
	p.scan()
}

func (p *parser) next() string {
	token := p.token
	if token == "" {
		p.fail("unexpected end")
	}
	p.scan()
	return token
}

func (p *parser) accept(token string) bool {
	found := p.token == token
	if found {
		p.scan()
	}
	return found
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.fail("got %q, want %q", p.token, token)
	}
}

// number reads an integer, or the bits of a float in hexadecimal.
func (p *parser) number() uint64 {
	if p.accept("-") {
		return -p.number()
	}
	digits, base := strings.TrimSuffix(p.token, "U"), 0
	if len(digits) > 2 && digits[0] == '0' && (digits[1]|32 == 'f' || digits[1]|32 == 'd') {
		digits, base = digits[2:], 16
	}
	x, err := strconv.ParseUint(digits, base, 64)
	if err != nil {
		p.fail("unknown operand %q", p.token)
	}
	p.scan()
	return x
}

func (p *parser) variable() (v variable) {
	in := slices.Index(spaceNames, strings.TrimPrefix(p.token, "."))
	if in < 1 {
		p.fail("unknown directive %s", p.token)
	}
	p.scan()
	if p.accept(".align") {
		v.align = int(p.number())
	}
	width := kinds[strings.TrimPrefix(p.next(), ".")].bits / 8
	v.space, v.name, v.size, v.align = space(in), p.next(), width, max(v.align, width)
	for p.accept("[") {
		v.size *= int(p.number())
		p.expect("]")
	}
	if v.size <= 0 || v.size+v.align > 1<<windowBits {
		p.fail("%s has an unknown type or too many bytes", v.name)
	}
	if p.accept("=") {
		p.accept("{")
		for more := true; more; more = p.accept(",") {
			v.initial = binary.LittleEndian.AppendUint64(v.initial, p.number())[:len(v.initial)+width]
		}
		p.accept("}")
	}
	return v
}
