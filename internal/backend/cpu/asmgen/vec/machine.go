package vec

import "github.com/mmcloughlin/avo/operand"

// machine is a back end: it turns each operation of the language into instructions of its program.
// An `any` operand is a *register or an int.
type machine interface {
	banks() map[class][]int
	move(dst, src *register)
	ret()

	argument(at operand.Mem, bytes int) *register
	floatArgument(at operand.Mem) *register
	result(at operand.Mem, v *register)
	local(offset int) *register

	integer(value int) *register
	arithmetic(op intOp, dst *register, operand any) // dst = dst op operand
	addressOf(a address) *register
	loadInt32(a address) *register
	jump(to label)
	branch(a *register, r relation, b any, to label)

	constant(bits uint32) *register
	vectorConstant(lanes []uint32) *register
	broadcast(a address) *register
	broadcastInt(n *register) *register
	load(a address, bytes int) *register
	loadHalves(a address) *register // 16 bits into the low half of each lane
	store(a address, v *register, bytes int)
	prefetch(a address)

	// firstLanes returns what loadPart and storePart need to touch only the first n lanes, where 0 < n < lanes.
	firstLanes(n *register) *register
	loadPart(a address, part *register) *register
	storePart(a address, v, part *register)

	unary(op vectorOp, x *register) *register
	binary(op vectorOp, x, y *register) *register
	shift(op vectorOp, x *register, bits int) *register
	fused(op vectorOp, sum, x, y *register)
	factor(a address) *register
	fusedFactor(sum, x, factor *register)
	compare(op vectorOp, x, y *register) *register
	choose(mask, yes, no *register) *register
	zeroIf(mask, x *register) *register
	across(op vectorOp, x *register) *register
	sumEach(four [4]*register) *register
	transpose(rows []*register) []*register
}

type intOp int

const (
	intAdd intOp = iota
	intSub
	intMul
	intAnd
	intShiftRight
)

// relation compares signed integers. Flipping its low bit negates it.
type relation int

const (
	less relation = iota
	atLeast
	equal
	unequal
	greater
	atMost
)

type vectorOp int

const (
	opAdd vectorOp = iota
	opSub
	opMul
	opDiv
	opMax
	opMin
	opAnd
	opOr
	opXor
	opIntAdd
	opIntMul
	opShiftLeft
	opShiftRight
	opSqrt
	opToFloat
	opMulAdd
	opMulSub
	opLess
	opAtMost
	opEqual
	opIntLess
)

// copyOf returns a new register with r's value, for an instruction that overwrites an operand.
// The copy costs nothing if r is not used again.
func copyOf(m machine, r *register) *register {
	fresh := newRegister(r.class)
	m.move(fresh, r)
	return fresh
}

func numbers(from, to int) []int {
	var list []int
	for n := from; n <= to; n++ {
		list = append(list, n)
	}
	return list
}
