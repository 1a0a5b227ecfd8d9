package vec

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is what the AVX2 and AVX-512 back ends share. Its instructions are named as avo's methods are, and their
// operands are in Go's order: the sources reversed, then the destination.
type x86 struct{ *program }

// x86General numbers AX, CX, DX, BX, SI, DI and R8 to R14. Profilers need BP, and dynamic linking clobbers R15.
func x86General() []int { return slices.Concat(numbers(0, 3), numbers(6, 14)) }

func (m x86) move(dst, src *register) {
	op := [...]string{general: "MOVQ", vector: "VMOVAPS", opmask: "KMOVW"}[dst.class]
	m.append(instruction{op: op, args: []any{src, dst}, move: true})
}

func (m x86) ret() {
	m.emit("VZEROUPPER") // or the SSE code that Go compiles would run slowly afterwards
	m.emit("RET")
}

func (m x86) argument(at operand.Mem, bytes int) *register {
	return m.define(general, map[int]string{1: "MOVBQZX", 4: "MOVLQSX", 8: "MOVQ"}[bytes], at)
}

func (m x86) floatArgument(at operand.Mem) *register { return m.define(vector, "VBROADCASTSS", at) }

func (m x86) result(at operand.Mem, v *register) { m.emit("VMOVSS", view{v, 16}, at) }

func (m x86) local(offset int) *register {
	return m.define(general, "LEAQ", operand.Mem{Base: reg.StackPointer, Disp: offset})
}

func (m x86) integer(value int) *register { return m.define(general, "MOVQ", value) }

func (m x86) arithmetic(op intOp, dst *register, x any) {
	if _, ok := x.(int); ok && op == intMul {
		m.emit("IMUL3Q", x, dst, dst)
		return
	}
	if op == intShiftRight {
		m.emit("SARQ", operand.U8(x.(int)), dst)
		return
	}
	m.emit([...]string{intAdd: "ADDQ", intSub: "SUBQ", intMul: "IMULQ", intAnd: "ANDQ"}[op], x, dst)
}

func (m x86) addressOf(a address) *register { return m.define(general, "LEAQ", a) }
func (m x86) loadInt32(a address) *register { return m.define(general, "MOVLQSX", a) }
func (m x86) jump(to label)                 { m.emit("JMP", to) }

func (m x86) branch(a *register, r relation, b any, to label) {
	m.emit("CMPQ", a, b)
	m.emit([...]string{less: "JLT", atLeast: "JGE", equal: "JEQ", unequal: "JNE", greater: "JGT", atMost: "JLE"}[r], to)
}

func (m x86) data(words ...uint32) operand.Mem {
	return operand.NewDataAddr(operand.NewStaticSymbol(constantsSymbol), m.constants.offset(words...))
}

func (m x86) constant(bits uint32) *register {
	if bits == 0 {
		zero := newRegister(vector)
		m.emit("VXORPS", zero, zero, zero)
		return zero
	}
	return m.define(vector, "VBROADCASTSS", m.data(bits))
}

func (m x86) vectorConstant(lanes []uint32) *register {
	return m.define(vector, "VMOVUPS", m.data(lanes...))
}

func (m x86) broadcast(a address) *register { return m.define(vector, "VBROADCASTSS", a) }

func (m x86) broadcastInt(n *register) *register {
	low := view{newRegister(vector), 16}
	m.emit("VMOVQ", n, low)
	return m.define(vector, "VPBROADCASTD", low)
}

// x86Move returns the instruction that moves so many bytes, and the part of v that it names.
func x86Move(v *register, bytes int) (string, view) {
	switch bytes {
	case 4:
		return "VMOVSS", view{v, 16}
	case 8:
		return "VMOVSD", view{v, 16}
	}
	return "VMOVUPS", view{v, bytes}
}

func (m x86) load(a address, bytes int) *register {
	op, v := x86Move(newRegister(vector), bytes)
	m.emit(op, a, v)
	return v.register
}

func (m x86) loadHalves(a address) *register { return m.define(vector, "VPMOVZXWD", a) }

func (m x86) store(a address, v *register, bytes int) {
	op, part := x86Move(v, bytes)
	m.emit(op, part, a)
}

func (m x86) prefetch(a address) { m.emit("PREFETCHT0", a) }

func x86Name(op vectorOp) string {
	return [...]string{
		opAdd: "VADDPS", opSub: "VSUBPS", opMul: "VMULPS", opDiv: "VDIVPS", opMax: "VMAXPS", opMin: "VMINPS",
		opAnd: "VANDPS", opOr: "VORPS", opXor: "VXORPS",
		opIntAdd: "VPADDD", opIntMul: "VPMULLD", opShiftLeft: "VPSLLD", opShiftRight: "VPSRLD",
		opSqrt: "VSQRTPS", opToFloat: "VCVTDQ2PS", opMulAdd: "VFMADD231PS", opMulSub: "VFNMADD231PS",
	}[op]
}

// x86Predicate returns the immediate of VCMPPS: ordered and quiet.
func x86Predicate(op vectorOp) operand.U8 {
	return [...]operand.U8{opEqual: 0x00, opLess: 0x11, opAtMost: 0x12}[op]
}

func (m x86) unary(op vectorOp, x *register) *register { return m.define(vector, x86Name(op), x) }

func (m x86) binary(op vectorOp, x, y *register) *register {
	if op == opMax || op == opMin {
		x, y = y, x // given a NaN, these return their second source
	}
	return m.define(vector, x86Name(op), y, x)
}

func (m x86) shift(op vectorOp, x *register, bits int) *register {
	return m.define(vector, x86Name(op), operand.U8(bits), x)
}

func (m x86) fused(op vectorOp, sum, x, y *register) { m.emit(x86Name(op), y, x, sum) }
func (m x86) factor(a address) *register             { return m.broadcast(a) }
func (m x86) fusedFactor(sum, x, factor *register)   { m.fused(opMulAdd, sum, x, factor) }

// Shuffles of four items: (2, 3, 0, 1) and (1, 0, 3, 2).
const swapPairs, swapNeighbours = operand.U8(0x4e), operand.U8(0xb1)

// acrossFours combines each group of four lanes.
func (m x86) acrossFours(op vectorOp, x *register) *register {
	x = m.binary(op, x, m.define(vector, "VPERMILPS", swapPairs, x))
	return m.binary(op, x, m.define(vector, "VPERMILPS", swapNeighbours, x))
}

// unpack returns the low and the high halves of each group of four lanes in x and y, dealt out in turn:
// singly for the unit "PS", and in pairs for "PD".
func (m x86) unpack(unit string, x, y *register) (low, high *register) {
	return m.define(vector, "VUNPCKL"+unit, y, x), m.define(vector, "VUNPCKH"+unit, y, x)
}

// sumEachFour is sumEach within each group of four lanes.
func (m x86) sumEachFour(v [4]*register) *register {
	fold := func(unit string, x, y *register) *register {
		low, high := m.unpack(unit, x, y)
		return m.binary(opAdd, low, high)
	}
	return fold("PD", fold("PS", v[0], v[1]), fold("PS", v[2], v[3]))
}

// transposeFours transposes each square of four rows and four lanes.
func (m x86) transposeFours(rows []*register) (r []*register) {
	for four := range slices.Chunk(rows, 4) {
		low01, high01 := m.unpack("PS", four[0], four[1])
		low23, high23 := m.unpack("PS", four[2], four[3])
		first, second := m.unpack("PD", low01, low23)
		third, fourth := m.unpack("PD", high01, high23)
		r = append(r, first, second, third, fourth)
	}
	return r
}

// avx2 needs AVX2 and FMA. Its masks are vectors.
type avx2 struct{ x86 }

func (avx2) banks() map[class][]int {
	return map[class][]int{general: x86General(), vector: numbers(0, 15)}
}

func (m avx2) firstLanes(n *register) *register {
	return m.compare(opIntLess, m.vectorConstant([]uint32{0, 1, 2, 3, 4, 5, 6, 7}), m.broadcastInt(n))
}

func (m avx2) loadPart(a address, part *register) *register {
	return m.define(vector, "VMASKMOVPS", a, part)
}

func (m avx2) storePart(a address, v, part *register) { m.emit("VMASKMOVPS", v, part, a) }

func (m avx2) compare(op vectorOp, x, y *register) *register {
	if op == opIntLess {
		return m.define(vector, "VPCMPGTD", x, y)
	}
	return m.define(vector, "VCMPPS", x86Predicate(op), y, x)
}

func (m avx2) choose(mask, yes, no *register) *register {
	return m.define(vector, "VBLENDVPS", mask, yes, no)
}

func (m avx2) zeroIf(mask, x *register) *register { return m.define(vector, "VANDNPS", x, mask) }

// acrossGroups combines the groups of four lanes with each other.
func (m avx2) acrossGroups(op vectorOp, x *register) *register {
	return m.binary(op, x, m.define(vector, "VPERM2F128", operand.U8(1), x, x))
}

func (m avx2) across(op vectorOp, x *register) *register {
	return m.acrossFours(op, m.acrossGroups(op, x))
}
func (m avx2) sumEach(v [4]*register) *register { return m.acrossGroups(opAdd, m.sumEachFour(v)) }

func (m avx2) transpose(rows []*register) []*register {
	r := m.transposeFours(rows)
	for i := range 4 {
		r[i], r[i+4] = m.define(vector, "VPERM2F128", operand.U8(0x20), r[i+4], r[i]), m.define(vector, "VPERM2F128", operand.U8(0x31), r[i+4], r[i])
	}
	return r
}

// avx512 needs AVX-512 F, DQ and VL. Its masks are opmask registers, of which K0 can't mask an instruction.
type avx512 struct{ x86 }

func (avx512) banks() map[class][]int {
	return map[class][]int{general: x86General(), vector: numbers(0, 31), opmask: numbers(1, 7)}
}

func (m avx512) firstLanes(n *register) *register {
	masks := make([]uint32, 16)
	for i := range masks {
		masks[i] = 1<<i - 1
	}
	return m.define(opmask, "KMOVW", address{base: m.define(general, "LEAQ", m.data(masks...)), index: n})
}

func (m avx512) loadPart(a address, part *register) *register {
	return m.define(vector, "VMOVUPS_Z", a, part)
}

func (m avx512) storePart(a address, v, part *register) { m.emit("VMOVUPS", v, part, a) }

func (m avx512) compare(op vectorOp, x, y *register) *register {
	if op == opIntLess {
		return m.define(opmask, "VPCMPGTD", x, y)
	}
	return m.define(opmask, "VCMPPS", x86Predicate(op), y, x)
}

func (m avx512) choose(mask, yes, no *register) *register {
	return m.define(vector, "VBLENDMPS", yes, no, mask)
}

func (m avx512) zeroIf(mask, x *register) *register { return m.choose(mask, m.constant(0), x) }

func (m avx512) acrossGroups(op vectorOp, x *register) *register {
	x = m.binary(op, x, m.define(vector, "VSHUFF32X4", swapPairs, x, x))
	return m.binary(op, x, m.define(vector, "VSHUFF32X4", swapNeighbours, x, x))
}

func (m avx512) across(op vectorOp, x *register) *register {
	return m.acrossFours(op, m.acrossGroups(op, x))
}
func (m avx512) sumEach(v [4]*register) *register { return m.acrossGroups(opAdd, m.sumEachFour(v)) }

func (m avx512) transpose(rows []*register) []*register {
	const evenGroups, oddGroups = operand.U8(0x88), operand.U8(0xdd)
	r := m.transposeFours(rows)
	for _, apart := range []int{4, 8} {
		for i := range r {
			if j := i + apart; i&apart == 0 {
				r[i], r[j] = m.define(vector, "VSHUFF32X4", evenGroups, r[j], r[i]), m.define(vector, "VSHUFF32X4", oddGroups, r[j], r[i])
			}
		}
	}
	return r
}
