package ptx

import (
	"fmt"
	"slices"
	"strings"
)

type flow uint8

const (
	straight flow = iota
	jump
	leave
	blockBarrier
	together // waits for other lanes of the warp
)

// An operation is an opcode with its modifiers, decoded.
type operation struct {
	flow               flow
	run                func(m *machine, in *instruction, mask uint32)
	operands, optional int // with vectors counted by element
	results            int
	addresses          int
	kind               kind
	space              space
	mode               string
	wide               bool // takes the whole warp or, for cp.async, 16 bytes
	loop               loop
	scalar             scalar
	accepts            uint64 // a bit for each order that makes a comparison true
}

type instruction struct {
	*operation
	args    []int32
	offsets [2]uint64
	guard   int32 // 0 for none
	negate  uint32
	unpack  bool
	target  int
	line    int
	text    string
}

// A decoder takes an opcode's modifiers as it understands them. Any that are left are unknown.
type decoder struct {
	operation
	name      string
	modifiers []string
}

// take removes and returns the first modifier that is among the choices.
func (d *decoder) take(choices ...string) string {
	for i, modifier := range d.modifiers {
		if slices.Contains(choices, modifier) {
			d.modifiers = slices.Delete(d.modifiers, i, i+1)
			return modifier
		}
	}
	return ""
}

func (d *decoder) has(choices ...string) bool { return d.take(choices...) != "" }

func (d *decoder) takeKind() kind {
	for _, modifier := range d.modifiers {
		if k, ok := kinds[modifier]; ok {
			d.take(modifier)
			return k
		}
	}
	return kind{}
}

func (d *decoder) takeSpace() space {
	if d.has("shared::cta") {
		return shared
	}
	return space(max(slices.Index(spaceNames, d.take(spaceNames[1:]...)), 0))
}

// takeCount reads a modifier such as v4 or x2.
func (d *decoder) takeCount(choices ...string) int {
	if count := d.take(choices...); count != "" {
		return int(count[1] - '0')
	}
	return 1
}

// takeAll takes the given modifiers if they come next, in this order.
func (d *decoder) takeAll(modifiers string) bool {
	want := strings.Split(modifiers, ".")
	if len(d.modifiers) < len(want) || !slices.Equal(d.modifiers[:len(want)], want) {
		return false
	}
	d.modifiers = d.modifiers[len(want):]
	return true
}

func (d *decoder) looped(inputs int, l loop) bool {
	d.run, d.operands, d.results, d.loop = compute, inputs+1, 1, l
	return true
}

func (d *decoder) computed(inputs int, f scalar) bool {
	d.scalar = f
	return d.looped(inputs, callScalar)
}

func decode(opcode string) (*operation, error) {
	parts := strings.Split(opcode, ".")
	d := decoder{name: parts[0], modifiers: parts[1:]}
	if !d.decode() {
		return nil, fmt.Errorf("unknown instruction %s", opcode)
	}
	if len(d.modifiers) > 0 {
		return nil, fmt.Errorf("unknown modifier .%s in %s", d.modifiers[0], opcode)
	}
	return &d.operation, nil
}

func (d *decoder) decode() bool {
	switch d.name {
	case "bra":
		d.take("uni")
		d.flow = jump
		return true
	case "ret", "exit":
		d.flow = leave
		return true
	case "trap":
		d.run = func(m *machine, _ *instruction, mask uint32) {
			for lane := range each(mask) {
				fail(m.warp.first+lane, "trap")
			}
		}
		return true
	case "bar", "barrier":
		d.flow, d.operands = blockBarrier, 1
		if d.has("warp") {
			d.flow, d.run = together, syncWarp
		}
		d.take("aligned")
		return d.has("sync")
	case "shfl":
		d.flow, d.run, d.operands, d.optional, d.results = together, shuffle, 5, 1, 1
		d.mode = d.take("up", "down", "bfly", "idx")
		return d.mode != "" && d.takeAll("sync.b32")
	case "vote":
		d.flow, d.run, d.operands, d.results = together, vote, 3, 1
		d.mode = d.take("all", "any", "uni", "ballot")
		return d.mode != "" && d.has("sync") && d.has("pred", "b32")
	case "mma":
		d.flow, d.run, d.operands, d.results, d.wide = together, multiplyMatrices, 14, 4, true
		return d.takeAll("sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
	case "ldmatrix":
		d.results, d.mode, d.space = d.takeCount("x1", "x2", "x4"), d.take("trans"), d.takeSpace()
		d.flow, d.run, d.operands, d.addresses, d.wide = together, loadMatrices, d.results+1, 1, true
		return d.takeAll("sync.aligned.m8n8.b16")
	case "cp":
		return d.has("async") && d.copy()
	case "cvt":
		return d.convert()
	}
	d.kind = d.takeKind()
	switch {
	case d.kind.bits == 0:
		return false
	case d.name == "ld" || d.name == "st":
		d.take("nc")
		d.take("volatile", "ca", "cg", "cs", "lu", "cv", "wb", "wt")
		d.run, d.space, d.operands, d.addresses = store, d.takeSpace(), d.takeCount("v2", "v4")+1, 1
		if d.name == "ld" {
			d.run, d.results = load, d.operands-1
		}
		return d.kind.bits >= 8
	case d.name == "cvta":
		return d.convertAddress()
	case d.name == "mov":
		return d.looped(1, move)
	case d.name == "selp":
		return d.looped(3, choose)
	case d.name == "setp":
		return d.compare()
	case d.kind.float():
		return d.floating()
	}
	return d.integer() || d.bitwise()
}

func (d *decoder) copy() bool {
	switch d.take("commit_group", "wait_group", "wait_all") {
	case "commit_group":
		d.run = commitCopies
	case "wait_group":
		d.run, d.operands = awaitCopies, 1
	case "wait_all":
		d.run = awaitCopies
	default:
		d.take("L2::64B", "L2::128B", "L2::256B")
		d.run, d.operands, d.optional, d.addresses, d.wide = copyAsync, 3, 1, 2, d.has("cg")
		return (d.wide || d.has("ca")) && d.takeSpace() == shared && d.takeSpace() == global
	}
	return true
}

func (d *decoder) convertAddress() bool {
	to, in := d.has("to"), d.takeSpace()
	window := uint64(in) << 32
	if in == global {
		return d.looped(1, move)
	} else if to {
		window = -window
	}
	return in != generic && d.kind.bits == 64 && d.computed(1, func(a, _, _, _ uint64) uint64 { return a + window })
}

// Bit i of a comparison's index says whether it accepts order i.
var comparisons = []string{"", "lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"}

func (d *decoder) compare() bool {
	k, index := d.kind, slices.Index(comparisons, d.take(comparisons...))
	if index == 0 && k.class == 'u' {
		index = map[string]int{"lo": 1, "ls": 3, "hi": 4, "hs": 6}[d.take("lo", "ls", "hi", "hs")]
	}
	d.accepts = uint64(index)
	switch {
	case index == 0:
		return false
	case !k.float():
		return index < 7 && d.looped(2, compareIntegers)
	case d.has("ftz"):
		return d.computed(2, func(a, b, _, _ uint64) uint64 { return d.accepts >> order(k.value(k.flush(a)), k.value(k.flush(b))) })
	case k == f32:
		return d.looped(2, compareSingles)
	}
	return d.computed(2, func(a, b, _, _ uint64) uint64 { return d.accepts >> order(k.value(a), k.value(b)) })
}
