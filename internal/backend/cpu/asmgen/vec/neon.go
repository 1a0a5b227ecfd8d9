package vec

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
)

// neon writes arm64 assembly as text: an instruction's op is a format, in which a register gives its number.
// Operands are in Go's order: the sources reversed, then the destination.
type neon struct{ *program }

// neonConstants holds the address of the file's constants.
const neonConstants = "R26"

// The linker may use R16 and R17, the system R18 and the assembler R27. R28 to R30 are g, the frame and the link.
func (neon) banks() map[class][]int {
	return map[class][]int{general: slices.Concat(numbers(0, 15), numbers(19, 25)), vector: numbers(0, 31)}
}

func (m neon) move(dst, src *register) {
	op := [...]string{general: "MOVD R%d, R%d", vector: "VMOV V%d.B16, V%d.B16"}[dst.class]
	m.append(instruction{op: op, args: []any{src, dst}, move: true})
}

func (m neon) ret() { m.emit("RET") }

func (m neon) argument(at operand.Mem, bytes int) *register {
	return m.define(general, map[int]string{1: "MOVBU", 4: "MOVW", 8: "MOVD"}[bytes]+" %s, R%d", at.Asm())
}

func (m neon) floatArgument(at operand.Mem) *register {
	return m.spread(m.define(vector, "FMOVS %s, F%d", at.Asm()))
}

func (m neon) spread(v *register) *register { return m.define(vector, "VDUP V%d.S[0], V%d.S4", v) }

func (m neon) result(at operand.Mem, v *register) { m.emit("FMOVS F%d, %s", v, at.Asm()) }

// The saved link register lies at 0(RSP), and the frame above it.
func (m neon) local(offset int) *register { return m.define(general, "ADD $%d, RSP, R%d", offset+8) }

func (m neon) integer(value int) *register { return m.define(general, "MOVD $%d, R%d", value) }

func neonOperand(x any) string {
	if _, ok := x.(int); ok {
		return "$%d"
	}
	return "R%d"
}

func (m neon) arithmetic(op intOp, dst *register, x any) {
	if value, ok := x.(int); ok && op == intMul {
		x = m.integer(value)
	}
	name := [...]string{intAdd: "ADD", intSub: "SUB", intMul: "MUL", intAnd: "AND", intShiftRight: "ASR"}[op]
	m.emit(name+" "+neonOperand(x)+", R%d", x, dst)
}

// indexed returns a's base plus its index. No load takes both an index and an offset.
func (m neon) indexed(a address) *register {
	if a.index == nil {
		return a.base
	}
	return m.define(general, fmt.Sprintf("ADD R%%d<<%d, R%%d, R%%d", a.scale()/2), a.index, a.base)
}

// pointer returns a register that holds a, and may be a's own.
func (m neon) pointer(a address) *register {
	if a.offset == 0 {
		return m.indexed(a)
	}
	return m.define(general, "ADD $%d, R%d, R%d", a.offset, m.indexed(a))
}

func (m neon) addressOf(a address) *register {
	if r := m.pointer(a); r != a.base {
		return r
	}
	return copyOf(m, a.base)
}

func (m neon) loadInt32(a address) *register {
	return m.define(general, "MOVW %d(R%d), R%d", a.offset, m.indexed(a))
}

func (m neon) jump(to label) { m.emit("B %s", to) }

func (m neon) branch(a *register, r relation, b any, to label) {
	m.emit("CMP "+neonOperand(b)+", R%d", b, a)
	m.emit([...]string{less: "BLT", atLeast: "BGE", equal: "BEQ", unequal: "BNE", greater: "BGT", atMost: "BLE"}[r]+" %s", to)
}

func (m neon) constant(bits uint32) *register {
	if bits == 0 {
		return m.define(vector, "VMOVI $0, V%d.B16")
	}
	return m.vectorConstant([]uint32{bits, bits, bits, bits})
}

func (m neon) vectorConstant(lanes []uint32) *register {
	return m.define(vector, "FMOVQ %d("+neonConstants+"), F%d", m.constants.offset(lanes...))
}

func (m neon) broadcast(a address) *register {
	return m.define(vector, "VLD1R (R%d), [V%d.S4]", m.pointer(a))
}

func (m neon) broadcastInt(n *register) *register { return m.define(vector, "VDUP R%d, V%d.S4", n) }

func neonMove(bytes int) string { return map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}[bytes] }

func (m neon) load(a address, bytes int) *register {
	return m.define(vector, neonMove(bytes)+" %d(R%d), F%d", a.offset, m.indexed(a))
}

func (m neon) loadHalves(a address) *register {
	return m.define(vector, "VUXTL V%d.H4, V%d.S4", m.load(a, 8))
}

func (m neon) store(a address, v *register, bytes int) {
	m.emit(neonMove(bytes)+" F%d, %d(R%d)", v, a.offset, m.indexed(a))
}

func (m neon) prefetch(a address) { m.emit("PRFM (R%d), PLDL1KEEP", m.pointer(a)) }

// NEON has no masked moves, so a part is its count, and its lanes move one by one.
func (neon) firstLanes(n *register) *register { return n }

func (m neon) laterLanes(first, count *register, move func(at *register, lane int)) {
	end := m.newLabel("part")
	for lane := 1; lane < 3; lane++ {
		m.branch(count, atMost, lane, end)
		move(m.pointer(address{base: first, offset: lane * elementBytes}), lane)
	}
	m.place(end)
}

func (m neon) loadPart(a address, count *register) *register {
	first := m.pointer(a)
	v := m.load(address{base: first}, elementBytes) // zeroes the other lanes
	m.laterLanes(first, count, func(at *register, lane int) { m.emit("VLD1 (R%d), V%d.S[%d]", at, v, lane) })
	return v
}

func (m neon) storePart(a address, v, count *register) {
	first := m.pointer(a)
	m.store(address{base: first}, v, elementBytes)
	m.laterLanes(first, count, func(at *register, lane int) { m.emit("VST1 V%d.S[%d], (R%d)", v, lane, at) })
}

// neonOp is an instruction on vectors. One that Go's assembler lacks has its encoding, with zeros for the registers.
type neonOp struct {
	name, shape string
	word        uint32
}

func neonOpFor(op vectorOp) neonOp {
	return [...]neonOp{
		opAdd: {"VFADD", "S4", 0x4e20d400}, opSub: {"VFSUB", "S4", 0x4ea0d400},
		opMul: {"VFMUL", "S4", 0x6e20dc00}, opDiv: {"VFDIV", "S4", 0x6e20fc00},
		opMax: {"VFMAX", "S4", 0x4e20f400}, opMin: {"VFMIN", "S4", 0x4ea0f400},
		opAnd: {"VAND", "B16", 0}, opOr: {"VORR", "B16", 0}, opXor: {"VEOR", "B16", 0},
		opIntAdd: {"VADD", "S4", 0}, opIntMul: {"VMUL", "S4", 0x4ea09c00},
		opShiftLeft: {"VSHL", "S4", 0}, opShiftRight: {"VUSHR", "S4", 0},
		opSqrt: {"VFSQRT", "S4", 0x6ea1f800}, opToFloat: {"VSCVTF", "S4", 0x4e21d800},
		opMulAdd: {"VFMLA", "S4", 0}, opMulSub: {"VFMLS", "S4", 0},
		// The comparisons ask whether the first is greater, so compare swaps their operands.
		opLess: {"VFCMGT", "S4", 0x6ea0e400}, opAtMost: {"VFCMGE", "S4", 0x6e20e400},
		opEqual: {"VFCMEQ", "S4", 0x4e20e400}, opIntLess: {"VCMGT", "S4", 0x4ea03400},
	}[op]
}

// into emits dst = op(sources...) and returns dst.
func (m neon) into(dst *register, op neonOp, sources ...*register) *register {
	args := []any{dst}
	for _, r := range sources {
		args = slices.Insert(args, 0, any(r))
	}
	format := op.name + " " + strings.Join(slices.Repeat([]string{"V%d." + op.shape}, len(args)), ", ")
	m.append(instruction{op: format, args: args, word: op.word})
	return dst
}

func (m neon) apply(op neonOp, sources ...*register) *register {
	return m.into(newRegister(vector), op, sources...)
}

func (m neon) unary(op vectorOp, x *register) *register      { return m.apply(neonOpFor(op), x) }
func (m neon) binary(op vectorOp, x, y *register) *register  { return m.apply(neonOpFor(op), x, y) }
func (m neon) compare(op vectorOp, x, y *register) *register { return m.apply(neonOpFor(op), y, x) }
func (m neon) fused(op vectorOp, sum, x, y *register)        { m.into(sum, neonOpFor(op), x, y) }
func (m neon) factor(a address) *register                    { return m.load(a, elementBytes) }

func (m neon) shift(op vectorOp, x *register, bits int) *register {
	return m.define(vector, neonOpFor(op).name+" $%d, V%d.S4, V%d.S4", bits, x)
}

func (m neon) fusedFactor(sum, x, factor *register) {
	m.append(instruction{op: "VFMLA V%d.S[0], V%d.S4, V%d.S4", args: []any{factor, x, sum}, word: 0x4f801000})
}

func (m neon) choose(mask, yes, no *register) *register {
	return m.into(copyOf(m, mask), neonOp{"VBSL", "B16", 0}, yes, no)
}

func (m neon) zeroIf(mask, x *register) *register {
	return m.apply(neonOp{"VBIC", "B16", 0x4e601c00}, x, mask)
}

// pairwise combines the neighbours in x, and then those in y.
func (m neon) pairwise(op vectorOp, x, y *register) *register {
	return m.apply(map[vectorOp]neonOp{opAdd: {"VFADDP", "S4", 0x6e20d400}, opMax: {"VFMAXP", "S4", 0x6e20f400}}[op], x, y)
}

func (m neon) across(op vectorOp, x *register) *register {
	x = m.pairwise(op, x, x)
	return m.pairwise(op, x, x)
}

func (m neon) sumEach(v [4]*register) *register {
	return m.pairwise(opAdd, m.pairwise(opAdd, v[0], v[1]), m.pairwise(opAdd, v[2], v[3]))
}

func (m neon) transpose(rows []*register) []*register {
	r := slices.Clone(rows)
	mix := func(i, j int, shape string) {
		r[i], r[j] = m.apply(neonOp{"VTRN1", shape, 0}, r[i], r[j]), m.apply(neonOp{"VTRN2", shape, 0}, r[i], r[j])
	}
	mix(0, 1, "S4")
	mix(2, 3, "S4")
	mix(0, 2, "D2")
	mix(1, 3, "D2")
	return r
}

func printNEON(t *Target) ([]byte, error) {
	var out bytes.Buffer
	fmt.Fprintf(&out, "%s\n#include \"textflag.h\"\n\n", generatedHeader)
	for i, word := range t.constants.words {
		fmt.Fprintf(&out, "DATA %s<>+%d(SB)/4, $0x%08x\n", constantsSymbol, i*elementBytes, word)
	}
	if n := len(t.constants.words); n > 0 {
		fmt.Fprintf(&out, "GLOBL %s<>(SB), RODATA|NOPTR, $%d\n", constantsSymbol, n*elementBytes)
	}
	for _, p := range t.programs {
		flags := ""
		if p.frame == 0 {
			flags = "NOSPLIT, "
		}
		fmt.Fprintf(&out, "\n// func %s%s\nTEXT ·%[1]s(SB), %[3]s$%d-%d\n", p.name, p.signature, flags, p.frame, p.signature.Bytes())
		if slices.ContainsFunc(p.code, func(in instruction) bool { return strings.Contains(in.op, neonConstants) }) {
			fmt.Fprintf(&out, "\tMOVD $%s<>(SB), %s\n", constantsSymbol, neonConstants)
		}
		for _, in := range p.code {
			if !in.vanishes() {
				out.WriteString(neonLine(in))
			}
		}
	}
	return out.Bytes(), nil
}

func neonLine(in instruction) string {
	if in.op == "" {
		return fmt.Sprintf("\n%s:\n", in.args[0])
	}
	args := slices.Clone(in.args)
	for i, arg := range args {
		if r, ok := arg.(*register); ok {
			args[i] = r.number
		}
	}
	text := fmt.Sprintf(in.op, args...)
	if in.word == 0 {
		return "\t" + text + "\n"
	}
	word := in.word
	for i, position := range []int{0, 5, 16}[:len(args)] { // the fields Rd, Rn and Rm
		word |= uint32(args[len(args)-1-i].(int)) << position
	}
	return fmt.Sprintf("\tWORD $0x%08x // %s\n", word, text)
}
