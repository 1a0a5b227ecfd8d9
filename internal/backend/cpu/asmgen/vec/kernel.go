package vec

import (
	"fmt"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
)

// Kernel is a function that is being written.
type Kernel struct {
	Lanes int // values in a Vec

	p *program
	m machine
}

func (k *Kernel) resolve(c gotypes.Component) (at operand.Mem, bytes int) {
	basic, err := c.Resolve()
	if err != nil {
		panic(fmt.Sprintf("%s: %v", k.p.name, err))
	}
	return basic.Addr, int(gotypes.Sizes.Sizeof(basic.Type))
}

func (k *Kernel) param(name string) gotypes.Component { return k.p.signature.Params().Lookup(name) }

// Ptr loads the address of a slice argument's first element.
func (k *Kernel) Ptr(name string) Ptr { return Ptr{k, k.m.argument(k.resolve(k.param(name).Base()))} }

// Len loads the length of a slice argument.
func (k *Kernel) Len(name string) Int { return Int{k, k.m.argument(k.resolve(k.param(name).Len()))} }

// Int loads an int argument, or a bool as 0 or 1.
func (k *Kernel) Int(name string) Int { return Int{k, k.m.argument(k.resolve(k.param(name)))} }

// Flag is the condition that a bool argument is true.
func (k *Kernel) Flag(name string) Cond { return k.Int(name).NotEqual(0) }

// Given is the condition that a slice argument is not empty.
func (k *Kernel) Given(name string) Cond { return k.Len(name).NotEqual(0) }

// Float loads a float32, int32 or uint32 argument into every lane.
func (k *Kernel) Float(name string) Vec {
	at, _ := k.resolve(k.param(name))
	return Vec{k, k.m.floatArgument(at)}
}

// Result sets the function's float32 result to the first lane of v.
func (k *Kernel) Result(v Vec) {
	at, _ := k.resolve(k.p.signature.Results().At(0))
	k.m.result(at, v.r)
}

// Local returns room for n elements on the stack, with no promise of alignment or contents.
func (k *Kernel) Local(n int) Ptr {
	offset := k.p.frame
	k.p.frame += (n*elementBytes + 15) &^ 15
	return Ptr{k, k.m.local(offset)}
}

// If runs then when c holds.
func (k *Kernel) If(c Cond, then func()) {
	end := k.p.newLabel("skip")
	k.jumpIf(c.Not(), end)
	then()
	k.p.place(end)
}

// IfElse runs then when c holds, and otherwise when it doesn't.
func (k *Kernel) IfElse(c Cond, then, otherwise func()) {
	end := k.p.newLabel("join")
	k.If(c, func() {
		then()
		k.m.jump(end)
	})
	otherwise()
	k.p.place(end)
}

// While runs body as long as c holds. It compares the same two values each time, so body must change one in place.
func (k *Kernel) While(c Cond, body func()) {
	k.If(c, func() {
		top, start := k.p.newLabel("loop"), len(k.p.code)
		k.p.place(top)
		body()
		k.jumpIf(c, top)
		k.p.loops = append(k.p.loops, [2]int{start, len(k.p.code) - 1})
	})
}

// Repeat runs body n times, or not at all if n is negative.
func (k *Kernel) Repeat(n Int, body func()) {
	left := n.Copy()
	k.While(left.Greater(0), func() {
		body()
		left.Inc(-1)
	})
}

// For runs body for i = from, from+step, … as long as i < to.
func (k *Kernel) For(from, to, step Operand, body func(i Int)) {
	i := k.NewInt(from)
	k.While(i.Less(to), func() {
		body(i)
		i.Inc(step)
	})
}

func (k *Kernel) jumpIf(c Cond, to label) { k.m.branch(c.a, c.relation, c.b, to) }
