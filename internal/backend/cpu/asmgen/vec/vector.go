package vec

import "math"

// Vec is a register of 32-bit lanes. They are floats, except to the bitwise operations and those named Int.
type Vec struct {
	k *Kernel
	r *register
}

// Const returns value in every lane.
func (k *Kernel) Const(value float32) Vec { return k.Bits(math.Float32bits(value)) }

// Bits returns a bit pattern, or an integer, in every lane.
func (k *Kernel) Bits(bits uint32) Vec { return Vec{k, k.m.constant(bits)} }

// Zero returns a new vector of zeros.
func (k *Kernel) Zero() Vec { return k.Bits(0) }

// Zeros returns n new vectors of zeros.
func (k *Kernel) Zeros(n int) []Vec {
	list := make([]Vec, n)
	for i := range list {
		list[i] = k.Zero()
	}
	return list
}

// LaneNumbers returns the integers 0, 1, 2, ….
func (k *Kernel) LaneNumbers() Vec {
	lanes := make([]uint32, k.Lanes)
	for i := range lanes {
		lanes[i] = uint32(i)
	}
	return Vec{k, k.m.vectorConstant(lanes)}
}

// Transpose returns the columns of a square of Lanes rows.
func (k *Kernel) Transpose(rows []Vec) []Vec {
	registers := make([]*register, k.Lanes)
	for i := range registers {
		registers[i] = rows[i].r
	}
	var cols []Vec
	for _, r := range k.m.transpose(registers) {
		cols = append(cols, Vec{k, r})
	}
	return cols
}

// Kernel returns the kernel that v belongs to, so that a helper can make constants.
func (v Vec) Kernel() *Kernel { return v.k }

// Copy returns a new vector with v's value.
func (v Vec) Copy() Vec { return Vec{v.k, copyOf(v.k.m, v.r)} }

// Set changes v to x.
func (v Vec) Set(x Vec) { v.k.m.move(v.r, x.r) }

// Accumulate changes v to v + x·y, rounded once.
func (v Vec) Accumulate(x, y Vec) { v.k.m.fused(opMulAdd, v.r, x.r, y.r) }

// AccumulateScaled changes v to v + x·f, rounded once.
func (v Vec) AccumulateScaled(x Vec, f Factor) { v.k.m.fusedFactor(v.r, x.r, f.r) }

// MulAdd returns v·x + y, rounded once.
func (v Vec) MulAdd(x, y Vec) Vec {
	sum := y.Copy()
	sum.Accumulate(v, x)
	return sum
}

// SubProduct returns v − x·y, rounded once.
func (v Vec) SubProduct(x, y Vec) Vec {
	rest := v.Copy()
	v.k.m.fused(opMulSub, rest.r, x.r, y.r)
	return rest
}

func (v Vec) binary(op vectorOp, x Vec) Vec { return Vec{v.k, v.k.m.binary(op, v.r, x.r)} }

// Add returns v+x.
func (v Vec) Add(x Vec) Vec { return v.binary(opAdd, x) }

// Sub returns v−x.
func (v Vec) Sub(x Vec) Vec { return v.binary(opSub, x) }

// Mul returns v·x.
func (v Vec) Mul(x Vec) Vec { return v.binary(opMul, x) }

// Div returns v/x.
func (v Vec) Div(x Vec) Vec { return v.binary(opDiv, x) }

// Max returns the greater of v and x. A NaN in v comes through; processors differ on one in x.
func (v Vec) Max(x Vec) Vec { return v.binary(opMax, x) }

// Min returns the lesser of v and x. A NaN in v comes through; processors differ on one in x.
func (v Vec) Min(x Vec) Vec { return v.binary(opMin, x) }

// Sqrt returns √v.
func (v Vec) Sqrt() Vec { return Vec{v.k, v.k.m.unary(opSqrt, v.r)} }

// Abs returns |v|.
func (v Vec) Abs() Vec { return v.And(v.k.Bits(1<<31 - 1)) }

// Neg returns −v.
func (v Vec) Neg() Vec { return v.Xor(v.k.Bits(1 << 31)) }

// And returns the bits v&x.
func (v Vec) And(x Vec) Vec { return v.binary(opAnd, x) }

// Or returns the bits v|x.
func (v Vec) Or(x Vec) Vec { return v.binary(opOr, x) }

// Xor returns the bits v^x.
func (v Vec) Xor(x Vec) Vec { return v.binary(opXor, x) }

// ShiftLeft returns each lane's bits v<<n.
func (v Vec) ShiftLeft(n int) Vec { return Vec{v.k, v.k.m.shift(opShiftLeft, v.r, n)} }

// ShiftRight returns each lane's bits v>>n, with zeros shifted in.
func (v Vec) ShiftRight(n int) Vec { return Vec{v.k, v.k.m.shift(opShiftRight, v.r, n)} }

// IntAdd returns v+x, wrapping around.
func (v Vec) IntAdd(x Vec) Vec { return v.binary(opIntAdd, x) }

// IntMul returns the low 32 bits of v·x.
func (v Vec) IntMul(x Vec) Vec { return v.binary(opIntMul, x) }

// IntToFloat converts signed integers to floats.
func (v Vec) IntToFloat() Vec { return Vec{v.k, v.k.m.unary(opToFloat, v.r)} }

// SumLanes returns the sum of v's lanes, in every lane.
func (v Vec) SumLanes() Vec { return Vec{v.k, v.k.m.across(opAdd, v.r)} }

// SumEach returns a vector whose first four lanes are the sums of the lanes of each of four.
func (k *Kernel) SumEach(four [4]Vec) Vec {
	return Vec{k, k.m.sumEach([4]*register{four[0].r, four[1].r, four[2].r, four[3].r})}
}

// MaxLanes returns the greatest of v's lanes, in every lane. Processors differ on a NaN.
func (v Vec) MaxLanes() Vec { return Vec{v.k, v.k.m.across(opMax, v.r)} }

// Mask is the outcome of a comparison in each lane. It takes a vector register, except on AVX-512.
// A comparison with a NaN is false.
type Mask struct {
	k *Kernel
	r *register
}

func (v Vec) compare(op vectorOp, x Vec) Mask { return Mask{v.k, v.k.m.compare(op, v.r, x.r)} }

// Less is v < x.
func (v Vec) Less(x Vec) Mask { return v.compare(opLess, x) }

// AtMost is v ≤ x.
func (v Vec) AtMost(x Vec) Mask { return v.compare(opAtMost, x) }

// Equal is v = x.
func (v Vec) Equal(x Vec) Mask { return v.compare(opEqual, x) }

// IntLess is v < x for signed integers.
func (v Vec) IntLess(x Vec) Mask { return v.compare(opIntLess, x) }

// Choose returns yes where m holds, and no elsewhere.
func (m Mask) Choose(yes, no Vec) Vec { return Vec{m.k, m.k.m.choose(m.r, yes.r, no.r)} }

// ZeroIf returns 0 where m holds, and v elsewhere.
func (v Vec) ZeroIf(m Mask) Vec { return Vec{v.k, v.k.m.zeroIf(m.r, v.r)} }
