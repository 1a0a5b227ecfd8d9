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

// Span is the elements of one turn of [Kernel.Each]: a whole vector, or fewer at the end.
type Span struct {
	Slot int // which of an unrolled turn's vectors this is, for choosing among several sums

	k     *Kernel
	start Int
	count Int       // of a partial span
	part  *register // nil for a whole vector
}

// Each runs body over n ≥ 0 elements, a vector at a time. It calls body twice while generating: for the whole
// vectors, and for a last partial one, which touches no memory past the end.
func (k *Kernel) Each(n Int, body func(at Span)) { k.EachUnrolled(n, 1, body) }

// EachUnrolled is Each with several vectors a turn, a power of two. Those left over go singly, in slot 0.
func (k *Kernel) EachUnrolled(n Int, vectors int, body func(at Span)) {
	i := k.NewInt(0)
	whole := func(vectors int) {
		k.While(i.Less(n.RoundDown(vectors*k.Lanes)), func() {
			for slot := range vectors {
				body(Span{Slot: slot, k: k, start: i})
			}
			i.Inc(vectors * k.Lanes)
		})
	}
	if vectors > 1 {
		whole(vectors)
	}
	whole(1)
	k.If(i.Less(n), func() {
		count := n.Minus(i)
		body(Span{k: k, start: i, count: count, part: k.m.firstLanes(count.r)})
	})
}

// In returns the place of the span's first element in the array at p.
func (s Span) In(p Ptr) Mem { return p.Index(s.start).Plus(s.Slot * s.k.Lanes) }

// Start returns the index of the span's first element.
func (s Span) Start() Int { return s.start.Plus(s.Slot * s.k.Lanes) }

// Load reads the span from the array at p. Lanes past the end are 0.
func (s Span) Load(p Ptr) Vec {
	if s.part == nil {
		return s.In(p).Load()
	}
	return Vec{s.k, s.k.m.loadPart(s.In(p).address, s.part)}
}

// Store writes the span to the array at p.
func (s Span) Store(p Ptr, v Vec) {
	if s.part == nil {
		s.In(p).Store(v)
		return
	}
	s.k.m.storePart(s.In(p).address, v.r, s.part)
}

// Put writes the span to the array at p, adding what is there if add holds.
func (s Span) Put(p Ptr, v Vec, add Cond) {
	v = v.Copy()
	s.k.If(add, func() { v.Set(v.Add(s.Load(p))) })
	s.Store(p, v)
}

// Pad returns v with fill in the lanes past the end, so that they don't disturb a sum or a maximum.
func (s Span) Pad(v Vec, fill float32) Vec {
	if s.part == nil {
		return v
	}
	return s.k.LaneNumbers().IntLess(s.count.Broadcast()).Choose(v, s.k.Const(fill))
}
