package vec

import "fmt"

// Int is a signed 64-bit integer in a register.
type Int struct {
	k *Kernel
	r *register
}

// Operand is an [Int], or an int that is known while generating.
type Operand any

func unwrap(x Operand) any {
	switch x := x.(type) {
	case Int:
		return x.r
	case int:
		return x
	}
	panic(fmt.Sprintf("an operand is a vec.Int or an int, not a %T", x))
}

// NewInt returns a new integer with x's value.
func (k *Kernel) NewInt(x Operand) Int {
	if value, ok := unwrap(x).(int); ok {
		return Int{k, k.m.integer(value)}
	}
	return x.(Int).Copy()
}

// Copy returns a new integer with n's value.
func (n Int) Copy() Int { return Int{n.k, copyOf(n.k.m, n.r)} }

// Set changes n to x.
func (n Int) Set(x Operand) { n.k.m.move(n.r, n.k.NewInt(x).r) }

// Inc changes n to n+x.
func (n Int) Inc(x Operand) { n.k.m.arithmetic(intAdd, n.r, unwrap(x)) }

func (n Int) with(op intOp, x Operand) Int {
	result := n.Copy()
	n.k.m.arithmetic(op, result.r, unwrap(x))
	return result
}

// Plus returns n+x.
func (n Int) Plus(x Operand) Int { return n.with(intAdd, x) }

// Minus returns n−x.
func (n Int) Minus(x Operand) Int { return n.with(intSub, x) }

// Times returns n·x.
func (n Int) Times(x Operand) Int { return n.with(intMul, x) }

// ShiftRight returns n>>bits.
func (n Int) ShiftRight(bits int) Int { return n.with(intShiftRight, bits) }

// RoundDown returns n rounded down to a multiple of a power of two.
func (n Int) RoundDown(multiple int) Int {
	if multiple <= 0 || multiple&(multiple-1) != 0 {
		panic(fmt.Sprintf("RoundDown: %d is not a power of two", multiple))
	}
	return n.with(intAnd, -multiple)
}

// Min returns the lesser of n and x.
func (n Int) Min(x Operand) Int { return n.replacedIf(greater, x) }

// Max returns the greater of n and x.
func (n Int) Max(x Operand) Int { return n.replacedIf(less, x) }

func (n Int) replacedIf(r relation, x Operand) Int {
	result := n.Copy()
	n.k.If(Cond{result.r, r, unwrap(x)}, func() { result.Set(x) })
	return result
}

// Broadcast returns n's low 32 bits in every lane, as an integer.
func (n Int) Broadcast() Vec { return Vec{n.k, n.k.m.broadcastInt(n.r)} }

// Cond is a comparison of integers. It is made anew, from their values at the time, wherever it is tested.
type Cond struct {
	a        *register
	relation relation
	b        any
}

// Less is n < x.
func (n Int) Less(x Operand) Cond { return Cond{n.r, less, unwrap(x)} }

// AtLeast is n ≥ x.
func (n Int) AtLeast(x Operand) Cond { return n.Less(x).Not() }

// Greater is n > x.
func (n Int) Greater(x Operand) Cond { return Cond{n.r, greater, unwrap(x)} }

// Equal is n = x.
func (n Int) Equal(x Operand) Cond { return Cond{n.r, equal, unwrap(x)} }

// NotEqual is n ≠ x.
func (n Int) NotEqual(x Operand) Cond { return n.Equal(x).Not() }

// Not is the opposite of c.
func (c Cond) Not() Cond { return Cond{c.a, c.relation ^ 1, c.b} }
