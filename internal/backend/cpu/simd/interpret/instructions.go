package interpret

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math"
)

// An action takes its operands in Go's order: Intel's sources reversed, then the destination.
type action = func(m *machine, args []operand)

func instructionSet() map[string]action {
	set := integerInstructions()
	maps.Copy(set, moveInstructions())
	maps.Copy(set, laneInstructions())
	maps.Copy(set, shuffleInstructions())
	return set
}

func integerInstructions() map[string]action {
	update := func(op func(dst, src int64) int64) action {
		return func(m *machine, a []operand) { m.general[a[len(a)-1].number] = op(m.integer(a[1]), m.integer(a[0])) }
	}
	jumpIf := func(taken func(order int) bool) action {
		return func(m *machine, a []operand) {
			if taken(m.order) {
				m.next = m.fn.labels[a[0].name]
			}
		}
	}
	multiply := update(func(x, y int64) int64 { return x * y })
	return map[string]action{
		"MOVQ":    update(func(_, y int64) int64 { return y }),
		"ADDQ":    update(func(x, y int64) int64 { return x + y }),
		"SUBQ":    update(func(x, y int64) int64 { return x - y }),
		"ANDQ":    update(func(x, y int64) int64 { return x & y }),
		"SARQ":    update(func(x, y int64) int64 { return x >> y }),
		"IMULQ":   multiply,
		"IMUL3Q":  multiply,
		"LEAQ":    func(m *machine, a []operand) { m.general[a[1].number] = m.address(a[0]) },
		"MOVBQZX": func(m *machine, a []operand) { m.general[a[1].number] = int64(m.bytes(m.address(a[0]), 1)[0]) },
		"MOVLQSX": func(m *machine, a []operand) { m.general[a[1].number] = int64(int32(m.read(a[0], 1, 1)[0])) },
		// Other instructions set the flags too, but asmgen puts a comparison right before each conditional jump.
		"CMPQ":       func(m *machine, a []operand) { m.order = cmp.Compare(m.integer(a[0]), m.integer(a[1])) },
		"JMP":        jumpIf(func(int) bool { return true }),
		"JEQ":        jumpIf(func(order int) bool { return order == 0 }),
		"JNE":        jumpIf(func(order int) bool { return order != 0 }),
		"JLT":        jumpIf(func(order int) bool { return order < 0 }),
		"JLE":        jumpIf(func(order int) bool { return order <= 0 }),
		"JGT":        jumpIf(func(order int) bool { return order > 0 }),
		"JGE":        jumpIf(func(order int) bool { return order >= 0 }),
		"PREFETCHT0": func(*machine, []operand) {},
		"PREFETCHT1": func(*machine, []operand) {},
		"VZEROUPPER": func(m *machine, _ []operand) { m.clean = true },
		"RET": func(m *machine, _ []operand) {
			if !m.clean {
				m.fault("VZEROUPPER is missing")
			}
			m.next = -1
		},
	}
}

func moveInstructions() map[string]action {
	// move copies n lanes, or a whole register for 0, under the mask between the operands if there is one.
	move := func(n int, zeroing bool) action {
		return func(m *machine, a []operand) {
			src, dst, chosen := a[0], a[len(a)-1], uint16(allLanes)
			if len(a) == 3 {
				chosen = m.mask(a[1])
			}
			width := cmp.Or(n, src.lanes, dst.lanes)
			v := m.read(src, width, chosen)
			if zeroing && dst.kind == vector {
				chosen = allLanes
			}
			m.write(dst, v, width, chosen)
		}
	}
	spread := func(m *machine, a []operand) { m.write(a[1], broadcast(m.read(a[0], 1, 1)[0]), a[1].lanes, allLanes) }
	blend := func(m *machine, mask, set, unset, dst operand) {
		chosen, v := m.mask(mask), m.vectors[set.number]
		m.write(dst, m.vectors[unset.number], dst.lanes, allLanes)
		m.write(dst, v, dst.lanes, chosen)
	}
	return map[string]action{
		"VMOVAPS": move(0, false), "VMOVUPS": move(0, false), "VMOVUPS.Z": move(0, true), "VMASKMOVPS": move(0, true),
		"VMOVSS": move(1, false), "VMOVSD": move(2, false), "VBROADCASTSS": spread, "VPBROADCASTD": spread,
		"VMOVQ": func(m *machine, a []operand) {
			n := m.integer(a[0])
			m.write(a[1], lanes{uint32(n), uint32(n >> 32)}, 2, allLanes)
		},
		"VPMOVZXWD": func(m *machine, a []operand) {
			var v lanes
			for i := range a[1].lanes {
				v[i] = uint32(binary.LittleEndian.Uint16(m.bytes(m.address(a[0])+2*int64(i), 2)))
			}
			m.write(a[1], v, a[1].lanes, allLanes)
		},
		"KMOVW":     func(m *machine, a []operand) { m.masks[a[1].number] = uint16(m.read(a[0], 1, 1)[0]) },
		"VBLENDVPS": func(m *machine, a []operand) { blend(m, a[0], a[1], a[2], a[3]) },
		"VBLENDMPS": func(m *machine, a []operand) { blend(m, a[2], a[0], a[1], a[3]) },
	}
}

// lanewise applies op to Intel's first and second source and the old destination. With one source, that is both.
func lanewise(op func(first, second, old uint32) uint32) action {
	return func(m *machine, a []operand) {
		dst, first := a[len(a)-1], a[len(a)-2]
		second := broadcast(uint32(a[0].value))
		if a[0].kind == vector {
			second = m.vectors[a[0].number]
		}
		var v lanes
		for i := range dst.lanes {
			v[i] = op(m.vectors[first.number][i], second[i], m.vectors[dst.number][i])
		}
		m.write(dst, v, dst.lanes, allLanes)
	}
}

func pairProducts(x, y uint32) uint32 {
	return uint32(int32(int16(x))*int32(int16(y)) + int32(x)>>16*(int32(y)>>16))
}

func float(bits uint32) float64 { return float64(math.Float32frombits(bits)) }

func laneInstructions() map[string]action {
	floats := func(op func(x, y, old float64) float64) action {
		return lanewise(func(x, y, old uint32) uint32 { return math.Float32bits(float32(op(float(x), float(y), float(old)))) })
	}
	// pick gives the second source whenever the test fails, as it does on a NaN.
	pick := func(first func(x, y float64) bool) action {
		return lanewise(func(x, y, _ uint32) uint32 {
			if first(float(x), float(y)) {
				return x
			}
			return y
		})
	}
	return map[string]action{
		"VADDPS":       floats(func(x, y, _ float64) float64 { return x + y }),
		"VSUBPS":       floats(func(x, y, _ float64) float64 { return x - y }),
		"VMULPS":       floats(func(x, y, _ float64) float64 { return x * y }),
		"VDIVPS":       floats(func(x, y, _ float64) float64 { return x / y }),
		"VSQRTPS":      floats(func(x, _, _ float64) float64 { return math.Sqrt(x) }),
		"VFMADD231PS":  floats(func(x, y, old float64) float64 { return old + x*y }),
		"VFNMADD231PS": floats(func(x, y, old float64) float64 { return old - x*y }),
		"VMAXPS":       pick(func(x, y float64) bool { return x > y }),
		"VMINPS":       pick(func(x, y float64) bool { return x < y }),
		"VCVTDQ2PS":    lanewise(func(x, _, _ uint32) uint32 { return math.Float32bits(float32(int32(x))) }),
		"VANDPS":       lanewise(func(x, y, _ uint32) uint32 { return x & y }),
		"VANDNPS":      lanewise(func(x, y, _ uint32) uint32 { return ^x & y }),
		"VORPS":        lanewise(func(x, y, _ uint32) uint32 { return x | y }),
		"VXORPS":       lanewise(func(x, y, _ uint32) uint32 { return x ^ y }),
		"VPADDD":       lanewise(func(x, y, _ uint32) uint32 { return x + y }),
		"VPMADDWD":     lanewise(func(x, y, _ uint32) uint32 { return pairProducts(x, y) }),
		"VPDPWSSD":     lanewise(func(x, y, old uint32) uint32 { return old + pairProducts(x, y) }),
		"VPMULLD":      lanewise(func(x, y, _ uint32) uint32 { return x * y }),
		"VPSLLD":       lanewise(func(x, n, _ uint32) uint32 { return x << n }),
		"VPSRLD":       lanewise(func(x, n, _ uint32) uint32 { return x >> n }),
		"VPCMPGTD":     func(m *machine, a []operand) { m.compare(a, func(x, y uint32) bool { return int32(x) > int32(y) }) },
		"VCMPPS": func(m *machine, a []operand) {
			predicate := a[0].value
			if predicate != 0x00 && predicate != 0x11 && predicate != 0x12 {
				m.fault("unknown predicate")
			}
			m.compare(a[1:], func(x, y uint32) bool {
				return predicate != 0x11 && float(x) == float(y) || predicate != 0x00 && float(x) < float(y)
			})
		},
	}
}

func (m *machine) compare(a []operand, test func(first, second uint32) bool) {
	var bits uint16
	var v lanes
	for i := range a[0].lanes {
		if test(m.vectors[a[1].number][i], m.vectors[a[0].number][i]) {
			bits, v[i] = bits|1<<i, math.MaxUint32
		}
	}
	if a[2].kind == opmask {
		m.masks[a[2].number] = bits
		return
	}
	m.write(a[2], v, a[2].lanes, allLanes)
}

func shuffleInstructions() map[string]action {
	// from says which source (0 for Intel's first) and which of its lanes gives lane i.
	shuffle := func(from func(i, control int) (source, lane int)) action {
		return func(m *machine, a []operand) {
			last := len(a) - 1
			var v lanes
			for i := range a[last].lanes {
				source, lane := from(i, int(a[0].value))
				v[i] = m.vectors[a[last-1-source].number][lane]
			}
			m.write(a[last], v, a[last].lanes, allLanes)
		}
	}
	return map[string]action{
		"VPERMILPS":  shuffle(func(i, c int) (int, int) { return 0, i&^3 + c>>(i%4*2)&3 }),
		"VPERM2F128": shuffle(func(i, c int) (int, int) { return c >> (i/4*4 + 1) & 1, c>>(i/4*4)&1*4 + i%4 }),
		"VSHUFF32X4": shuffle(func(i, c int) (int, int) { return i / 8, c>>(i/4*2)&3*4 + i%4 }),
		"VUNPCKLPS":  shuffle(func(i, _ int) (int, int) { return i % 2, i&^3 + i%4/2 }),
		"VUNPCKHPS":  shuffle(func(i, _ int) (int, int) { return i % 2, i&^3 + i%4/2 + 2 }),
		"VUNPCKLPD":  shuffle(func(i, _ int) (int, int) { return i % 4 / 2, i&^3 + i%2 }),
		"VUNPCKHPD":  shuffle(func(i, _ int) (int, int) { return i % 4 / 2, i&^3 + i%2 + 2 }),
	}
}
