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

func (m x86) store(a address, v *register, bytes int) {
	op, part := x86Move(v, bytes)
	m.emit(op, part, a)
}

func (m x86) prefetch(a address) { m.emit("PREFETCHT0", a) }

func x86Name(op vectorOp) string {
	return [...]string{
		opAdd: "VADDPS", opSub: "VSUBPS", opMul: "VMULPS", opDiv: "VDIVPS", opMax: "VMAXPS", opMin: "VMINPS",
		opAnd: "VANDPS", opOr: "VORPS", opXor: "VXORPS",
		opIntAdd: "VPADDD", opIntSub: "VPSUBD", opIntMul: "VPMULLD", opShiftLeft: "VPSLLD", opShiftRight: "VPSRLD",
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

func (m avx2) across(op vectorOp, x *register) *register {
	return m.acrossFours(op, m.binary(op, x, m.define(vector, "VPERM2F128", operand.U8(1), x, x)))
}

func (m avx2) transpose(rows []*register) []*register {
	r := slices.Clone(rows)
	mix := func(i, j int, low, high string, lowArgs, highArgs []any) {
		r[i], r[j] = m.define(vector, low, append(lowArgs, r[j], r[i])...), m.define(vector, high, append(highArgs, r[j], r[i])...)
	}
	for _, i := range []int{0, 2, 4, 6} {
		mix(i, i+1, "VUNPCKLPS", "VUNPCKHPS", nil, nil)
	}
	for _, i := range []int{0, 1, 4, 5} {
		mix(i, i+2, "VUNPCKLPD", "VUNPCKHPD", nil, nil)
	}
	for i := range 4 {
		mix(i, i+4, "VPERM2F128", "VPERM2F128", []any{operand.U8(0x20)}, []any{operand.U8(0x31)})
	}
	return []*register{r[0], r[2], r[1], r[3], r[4], r[6], r[5], r[7]}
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

func (m avx512) across(op vectorOp, x *register) *register {
	x = m.binary(op, x, m.define(vector, "VSHUFF32X4", swapPairs, x, x))
	x = m.binary(op, x, m.define(vector, "VSHUFF32X4", swapNeighbours, x, x))
	return m.acrossFours(op, x)
}

func (avx512) transpose([]*register) []*register {
	panic("Transpose has no 512-bit form: write the kernel with NarrowFunc")
}
