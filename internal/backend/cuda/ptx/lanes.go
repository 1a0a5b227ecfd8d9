package ptx

import "math/bits"

// A scalar is an instruction's effect on one lane.
type scalar func(a, b, c, d uint64) uint64

// A loop names an instruction that is common enough to be spared a call for each lane.
type loop uint8

const (
	callScalar loop = iota
	move
	add
	subtract
	multiplyAdd
	multiplyWide
	and
	or
	xor
	shiftLeft
	shiftRight
	choose
	extend
	compareIntegers
	compareSingles
	addSingles
	subtractSingles
	multiplySingles
	fuseSingles
)

// compute works out all lanes, and keeps the active ones.
//
//go:norace
func compute(m *machine, in *instruction, mask uint32) {
	to, a, b, c := m.at(in.args[0]), m.at(in.args[1]), m.at(in.args[2]), m.at(in.args[3])
	d, k := to, in.kind
	if mask != allLanes {
		d = &m.scratch
	}
	switch in.loop {
	case callScalar:
		for e := m.at(in.args[4]); mask != 0; mask &= mask - 1 {
			i := bits.TrailingZeros32(mask)
			to[i] = in.scalar(a[i], b[i], c[i], e[i])
		}
	case move:
		*d = *a
	case add:
		for i := range d {
			d[i] = a[i] + b[i]
		}
	case subtract:
		for i := range d {
			d[i] = a[i] - b[i]
		}
	case multiplyAdd:
		for i := range d {
			d[i] = a[i]*b[i] + c[i]
		}
	case multiplyWide:
		for i := range d {
			d[i] = k.extend(a[i])*k.extend(b[i]) + c[i]
		}
	case and:
		for i := range d {
			d[i] = a[i] & b[i]
		}
	case or:
		for i := range d {
			d[i] = a[i] | b[i]
		}
	case xor:
		for i := range d {
			d[i] = a[i] ^ b[i]
		}
	case shiftLeft:
		for i := range d {
			d[i] = a[i] << uint32(b[i])
		}
	case shiftRight:
		for i := range d {
			if k.class == 's' {
				d[i] = uint64(int64(k.extend(a[i])) >> uint32(b[i]))
			} else {
				d[i] = k.extend(a[i]) >> uint32(b[i])
			}
		}
	case choose:
		for i := range d {
			d[i] = b[i] ^ (a[i]^b[i])&-(c[i]&1)
		}
	case extend:
		for i := range d {
			d[i] = k.extend(a[i])
		}
	case compareIntegers:
		for i := range d {
			d[i] = in.accepts >> order(k.rank(a[i]), k.rank(b[i]))
		}
	case compareSingles:
		for i := range d {
			d[i] = in.accepts >> order(single(a[i]), single(b[i]))
		}
	case addSingles:
		for i := range d {
			d[i] = singleBits(single(a[i]) + single(b[i]))
		}
	case subtractSingles:
		for i := range d {
			d[i] = singleBits(single(a[i]) - single(b[i]))
		}
	case multiplySingles:
		for i := range d {
			d[i] = singleBits(single(a[i]) * single(b[i]))
		}
	case fuseSingles:
		for i := range d {
			d[i] = singleBits(float32(oddSum(float64(single(a[i]))*float64(single(b[i])), float64(single(c[i])))))
		}
	}
	for ; d != to && mask != 0; mask &= mask - 1 {
		i := bits.TrailingZeros32(mask)
		to[i] = d[i]
	}
}

// regroup is a mov that packs a vector into a register, or unpacks one.
func regroup(m *machine, in *instruction, mask uint32) {
	n := len(in.args) - 1
	part := kind{'u', in.kind.bits / n}
	for lane := range each(mask) {
		if in.unpack {
			whole := m.at(in.args[n])[lane]
			for i, to := range in.args[:n] {
				m.at(to)[lane] = whole >> (i * part.bits)
			}
			continue
		}
		var whole uint64
		for i, from := range in.args[1:] {
			whole |= part.extend(m.at(from)[lane]) << (i * part.bits)
		}
		m.at(in.args[0])[lane] = whole
	}
}

// order is 0 for less, 1 for equal, 2 for greater and 3 for unordered.
func order[T uint64 | float32 | float64](a, b T) uint8 {
	switch {
	case a < b:
		return 0
	case a == b:
		return 1
	case a > b:
		return 2
	}
	return 3
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
