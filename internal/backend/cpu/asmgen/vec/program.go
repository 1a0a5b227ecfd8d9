package vec

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/gotypes"
)

const elementBytes = 4

// class is a bank of registers.
type class int

const (
	general class = iota
	vector
	opmask
)

func (c class) String() string { return [...]string{"general", "vector", "mask"}[c] }

// register is a virtual register, until allocate gives it a number.
type register struct {
	class       class
	first, last int // the instructions between which it is live
	number      int
}

// view is the low bytes of a register.
type view struct {
	*register
	bytes int
}

// address is base + 4·index + offset bytes, or with 2·index for 16-bit elements. index may be nil.
type address struct {
	base, index *register
	offset      int
	narrow      bool
}

func (a address) scale() int {
	if a.narrow {
		return elementBytes / 2
	}
	return elementBytes
}

type label string

// instruction is one line of output. Its back end alone knows what op and args mean.
type instruction struct {
	op   string // empty for the label in args[0]
	args []any
	word uint32 // the encoding of an instruction that Go's assembler lacks
	move bool   // copies args[0] to args[1], and vanishes if they share a register
}

func (in instruction) registers() []*register {
	var list []*register
	for _, arg := range in.args {
		switch arg := arg.(type) {
		case *register:
			list = append(list, arg)
		case view:
			list = append(list, arg.register)
		case address:
			list = append(list, arg.base)
			if arg.index != nil {
				list = append(list, arg.index)
			}
		}
	}
	return list
}

func (in instruction) vanishes() bool {
	return in.move && in.args[0].(*register).number == in.args[1].(*register).number
}

// program is the code of one function.
type program struct {
	name      string
	signature *gotypes.Signature
	frame     int // bytes of stack
	code      []instruction
	loops     [][2]int // first and last instruction, inner loops first
	labels    int
	constants *constants
	vnni      bool // may use the instructions of that extension
	narrow    bool // uses 256-bit registers, whatever its set
}

func newRegister(c class) *register { return &register{class: c, first: -1} }

func (p *program) append(in instruction) { p.code = append(p.code, in) }

// interleave shuffles together the instructions that two calls emit, which must be straight code and independent.
func (p *program) interleave(first, second func()) {
	start := len(p.code)
	first()
	middle := len(p.code)
	second()
	a, b := slices.Clone(p.code[start:middle]), slices.Clone(p.code[middle:])
	if slices.ContainsFunc(p.code[start:], func(in instruction) bool { return in.op == "" }) {
		panic(p.name + ": interleaved code can't branch")
	}
	p.code = p.code[:start]
	for i := range max(len(a), len(b)) {
		p.code = append(p.code, a[min(i, len(a)):min(i+1, len(a))]...)
		p.code = append(p.code, b[min(i, len(b)):min(i+1, len(b))]...)
	}
}

func (p *program) emit(op string, args ...any) { p.append(instruction{op: op, args: args}) }

// define emits an instruction whose last operand is a new register, and returns that.
func (p *program) define(c class, op string, args ...any) *register {
	r := newRegister(c)
	p.emit(op, append(args, r)...)
	return r
}

func (p *program) newLabel(purpose string) label {
	p.labels++
	return label(fmt.Sprintf("%s%d", purpose, p.labels))
}

func (p *program) place(l label) { p.emit("", l) }

// allocate numbers the registers in one scan. An instruction's result may take the register of an operand that
// dies there, so a back end never writes a result before it has read the operands.
func (p *program) allocate(free map[class][]int) error {
	p.findLifetimes()
	for i, in := range p.code {
		mentioned := append(in.registers(), p.carriedUntil(i)...)
		release := func(dying func(*register) bool) {
			for _, r := range mentioned {
				if dying(r) && !slices.Contains(free[r.class], r.number) {
					free[r.class] = append(free[r.class], r.number)
				}
			}
		}
		release(func(r *register) bool { return r.first < i && r.last == i })
		var born *register
		for _, r := range mentioned {
			if r.first == i {
				born = r
			}
		}
		if born == nil {
			continue
		}
		if target := p.copiedTo(born); target != nil {
			born.number, born.last = target.number, -1 // it borrows the register, so must not free it
			continue
		}
		bank := free[born.class]
		if len(bank) == 0 {
			return fmt.Errorf("%s: out of %s registers at instruction %d (%s)", p.name, born.class, i, in.op)
		}
		born.number = slices.Min(bank)
		if in.move && slices.Contains(bank, mentioned[0].number) {
			born.number = mentioned[0].number
		}
		free[born.class] = slices.DeleteFunc(bank, func(n int) bool { return n == born.number })
		release(func(r *register) bool { return r == born && r.last == i })
	}
	return nil
}

// findLifetimes sets each register's first and last. A value that enters a loop lives until the loop's end.
func (p *program) findLifetimes() {
	for i, in := range p.code {
		for _, r := range in.registers() {
			if r.first < 0 {
				r.first = i
			}
			r.last = i
		}
	}
	for _, loop := range p.loops {
		for _, in := range p.code[loop[0]:loop[1]] {
			for _, r := range in.registers() {
				if r.first < loop[0] {
					r.last = max(r.last, loop[1])
				}
			}
		}
	}
}

// carriedUntil returns the registers mentioned in the loop that ends at instruction i, if one does.
func (p *program) carriedUntil(i int) []*register {
	var list []*register
	for _, loop := range p.loops {
		if loop[1] == i {
			for _, in := range p.code[loop[0]:i] {
				list = append(list, in.registers()...)
			}
		}
	}
	return list
}

// copiedTo returns the older register to which r is at once copied, if r has no other use. r can be computed there.
func (p *program) copiedTo(r *register) *register {
	if r.last != r.first+1 || !p.code[r.last].move {
		return nil
	}
	source, target := p.code[r.last].args[0], p.code[r.last].args[1].(*register)
	if source != r || target.first >= r.first {
		return nil
	}
	return target
}

// constants is the read-only data of one file.
type constants struct{ words []uint32 }

// offset returns the byte offset of a run of words, which it adds unless it is there already.
func (c *constants) offset(run ...uint32) int {
	for i := 0; i+len(run) <= len(c.words); i++ {
		if slices.Equal(c.words[i:i+len(run)], run) {
			return i * elementBytes
		}
	}
	c.words = append(c.words, run...)
	return (len(c.words) - len(run)) * elementBytes
}
