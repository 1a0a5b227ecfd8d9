package ptx

import "strings"

// A builder parses one kernel, and numbers its operands.
type builder struct {
	*parser
	*Kernel
	names    map[string]int32
	numbers  map[uint64]int32
	declared map[string]bool // registers, and the stems of numbered ones
	labels   map[string]int
	jumps    map[int]string
}

func (p *parser) kernel() *Kernel {
	p.expect(".entry")
	b := builder{
		parser: p, Kernel: &Kernel{name: p.next(), registers: fixedRegisters, maxThreads: maxThreads},
		numbers: map[uint64]int32{}, declared: map[string]bool{}, labels: map[string]int{}, jumps: map[int]string{},
	}
	b.names = map[string]int32{
		"%tid.x": threadIndex, "%laneid": laneIndex, "%ntid.x": blockSize, "%ctaid.x": blockIndex, "%nctaid.x": gridSize,
		"_": sink, "WARP_SZ": b.constant(warpSize),
	}
	for _, axis := range []string{".y", ".z"} {
		b.names["%tid"+axis], b.names["%ctaid"+axis] = b.constant(0), b.constant(0)
		b.names["%ntid"+axis], b.names["%nctaid"+axis] = b.constant(1), b.constant(1)
	}
	b.header()
	b.body()
	for at, label := range b.jumps {
		target, ok := b.labels[label]
		if !ok {
			p.line = b.code[at].line
			p.fail("unknown label %s", label)
		}
		b.code[at].target = target
	}
	return b.Kernel
}

func (b *builder) header() {
	for b.expect("("); !b.accept(")"); b.accept(",") {
		b.place(b.variable())
	}
	for !b.accept("{") {
		switch directive := b.next(); directive {
		case ".maxntid":
			for b.maxThreads = int(b.number()); b.accept(","); {
				b.maxThreads *= int(b.number())
			}
			b.maxThreads = min(b.maxThreads, maxThreads)
		case ".minnctapersm", ".maxnreg":
			b.number()
		default:
			b.fail("unknown directive %s", directive)
		}
	}
}

func (b *builder) body() {
	for depth := 1; depth > 0; {
		switch {
		case b.accept("{"):
			depth++
		case b.accept("}"):
			depth--
		case b.token == ".loc" || b.token == ".pragma":
			b.skipLine()
		case b.accept(".reg") || strings.HasPrefix(b.token, ".reg."):
			b.declare()
		case strings.HasPrefix(b.token, "."):
			b.place(b.variable())
			b.expect(";")
		case strings.HasPrefix(b.text, ":"):
			if _, taken := b.labels[b.token]; taken {
				b.fail("label %s is defined twice", b.token)
			}
			b.labels[b.next()] = len(b.code)
			b.expect(":")
		default:
			b.instruction()
		}
	}
	b.code = append(b.code, instruction{operation: &operation{flow: leave}, line: b.line, text: "}"})
}

// declare notes names. A register gets its room at first use.
func (b *builder) declare() {
	for b.next(); !b.accept(";"); b.accept(",") {
		b.declared[b.next()] = true
		if b.accept("<") {
			b.number()
			b.expect(">")
		}
	}
}

func (b *builder) place(v variable) int32 {
	aligned := func(n int) int { return (n + v.align - 1) / v.align * v.align }
	address := v.address(len(b.Kernel.variables))
	switch v.space {
	case param:
		v.offset = aligned(b.parameterBytes)
		b.parameterBytes = v.offset + v.size
	case shared:
		b.sharedBytes = aligned(b.sharedBytes) + v.size
	case global:
		address |= uint64(global) << 32
	}
	b.Kernel.variables = append(b.Kernel.variables, v)
	b.names[v.name] = b.constant(address)
	return b.names[v.name]
}

func (b *builder) constant(x uint64) int32 {
	if _, ok := b.numbers[x]; !ok {
		var r register
		for lane := range r {
			r[lane] = x
		}
		b.numbers[x], b.constants = ^int32(len(b.constants)), append(b.constants, r)
	}
	return b.numbers[x]
}

func (b *builder) operand() int32 {
	name := b.token
	n, ok := b.names[name]
	if !ok {
		if v, ok := b.parser.variables[name]; ok {
			n = b.place(v)
		} else if b.declared[name] || b.declared[strings.TrimRight(name, "0123456789")] {
			n, b.names[name] = int32(b.registers), int32(b.registers)
			b.registers++
		} else {
			return b.constant(b.number())
		}
	}
	b.scan()
	return n
}

func (b *builder) instruction() {
	in := instruction{line: b.line, args: make([]int32, 0, 5)}
	text, _, _ := strings.Cut(b.text, ";")
	in.text = b.token + strings.ReplaceAll(text, "\t", "")
	if b.accept("@") {
		if b.accept("!") {
			in.negate = allLanes
		}
		in.guard = b.operand()
	}
	opcode := b.token
	if in.operation = b.operations[opcode]; in.operation == nil {
		var err error
		if in.operation, err = decode(opcode); err != nil {
			b.fail("%v", err)
		}
		b.operations[opcode] = in.operation
	}
	b.scan()
	if in.flow == jump {
		b.jumps[len(b.code)] = b.next()
	}
	in.unpack = b.token == "{"
	addresses := b.operands(&in)
	n := len(in.args)
	if in.loop == move && (n == 3 || n == 5) {
		in.operation = &operation{run: regroup, kind: in.kind, operands: n, results: 1 + int(truth(in.unpack))*(n-2)}
	}
	if n < in.operands || n > in.operands+in.optional || addresses != in.addresses {
		b.fail("wrong operands in %s", in.text)
	}
	for _, result := range in.args[:in.results] {
		if result < sink {
			b.fail("%s writes to a constant", in.text)
		}
	}
	for (in.loop != callScalar || in.scalar != nil) && len(in.args) < 5 {
		in.args = append(in.args, b.constant(0))
	}
	b.expect(";")
	b.code = append(b.code, in)
}

// operands flattens vectors, and returns how many operands were addresses.
func (b *builder) operands(in *instruction) (addresses int) {
	for more := b.token != ";"; more; more = b.accept(",") || in.flow == together && b.accept("|") {
		b.accept("{")
		address := addresses < len(in.offsets) && b.accept("[")
		in.args = append(in.args, b.operand())
		if address {
			if b.accept("+") {
				in.offsets[addresses] = b.number()
			}
			addresses++
			b.expect("]")
		}
		b.accept("}")
	}
	return addresses
}
