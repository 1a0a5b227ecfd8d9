package interpret

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type file struct {
	constants []byte
	functions map[string]*function
}

type function struct {
	name   string
	frame  int
	code   []instruction
	labels map[string]int
}

type instruction struct {
	text    string
	execute func(m *machine, args []operand)
	args    []operand
}

type kind int

const (
	immediate kind = iota
	general
	vector
	opmask
	memory
	label
)

type operand struct {
	kind   kind
	value  int64  // an immediate, or a displacement
	number int    // of a register, or of an address's base
	index  int    // of an address's index register
	scale  int64  // of that index
	lanes  int    // of a vector register
	name   string // of a label
}

// The pseudo-registers follow the real ones. The last is always 0, and is the index of an address that has none.
var generalNames = strings.Fields("AX CX DX BX SI DI R8 R9 R10 R11 R12 R13 R14 FP SP SB zero")

var (
	dataLine      = regexp.MustCompile(`^DATA constants<>\+\d+\(SB\)/4, \$(\w+)$`)
	textLine      = regexp.MustCompile(`^TEXT ·(\w+)\(SB\), .*\$(\d+)-\d+$`)
	vexPairs      = regexp.MustCompile(`LONG +\$(0x52\w{4}c4)\s+BYTE +\$(\w+)`)
	addressSyntax = regexp.MustCompile(`^(?:[\w<>]+\+)?(-?\d*)\((\w+)\)(?:\((\w+)\*([24])\))?$`)
)

func parse(text string) (*file, error) {
	f, set := &file{functions: map[string]*function{}}, instructionSet()
	fn := &function{}
	for line := range strings.Lines(vexPairs.ReplaceAllStringFunc(text, decodeVEXPairs)) {
		line = strings.TrimSpace(line)
		op, rest, _ := strings.Cut(line, " ")
		switch {
		case op == "" || op == "//" || op == "#include" || op == "GLOBL":
		case op == "DATA" && dataLine.MatchString(line):
			f.constants = binary.LittleEndian.AppendUint32(f.constants, uint32(number(dataLine.FindStringSubmatch(line)[1])))
		case op == "TEXT" && textLine.MatchString(line):
			parts := textLine.FindStringSubmatch(line)
			fn = &function{name: parts[1], frame: int(number(parts[2])), labels: map[string]int{}}
			f.functions[fn.name] = fn
		case strings.HasSuffix(op, ":"):
			fn.labels[strings.TrimSuffix(op, ":")] = len(fn.code)
		case set[op] != nil:
			in := instruction{text: line, execute: set[op]}
			for field := range strings.FieldsSeq(rest) {
				in.args = append(in.args, parseOperand(strings.TrimSuffix(field, ",")))
			}
			fn.code = append(fn.code, in)
		default:
			return nil, fmt.Errorf("the interpreter doesn't know %q: add it to instructionSet", line)
		}
	}
	return f, nil
}

// decodeVEXPairs reads AVX-VNNI's VPDPWSSD, which asmgen spells out in bytes.
func decodeVEXPairs(text string) string {
	parts := vexPairs.FindStringSubmatch(text)
	inverted, modRM := ^number(parts[1]), number(parts[2])
	return fmt.Sprintf("VPDPWSSD Y%d, Y%d, Y%d", inverted>>13&1*8+modRM&7, inverted>>19&15, inverted>>15&1*8+modRM>>3&7)
}

// number reads digits that the assembler has accepted. An empty displacement is 0.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 0, 64)
	return n
}

func parseOperand(text string) operand {
	if n := slices.Index(generalNames, text); n >= 0 {
		return operand{kind: general, number: n}
	}
	if strings.HasSuffix(text, ")") {
		parts := addressSyntax.FindStringSubmatch(text)
		if parts[3] == "" {
			parts[3], parts[4] = "zero", "0"
		}
		base, index := slices.Index(generalNames, parts[2]), slices.Index(generalNames, parts[3])
		return operand{kind: memory, value: number(parts[1]), number: base, index: index, scale: number(parts[4])}
	}
	switch n := number(text[1:]); text[0] {
	case '$':
		return operand{kind: immediate, value: n}
	case 'K':
		return operand{kind: opmask, number: int(n)}
	case 'X', 'Y', 'Z':
		return operand{kind: vector, number: int(n), lanes: 4 << (text[0] - 'X')}
	}
	return operand{kind: label, name: text}
}
