package ptx

import (
	"math"
	"math/bits"
)

// integer decodes integer arithmetic.
func (d *decoder) integer() bool {
	k := d.kind
	signed := k.class == 's'
	switch d.name {
	case "add":
		return d.looped(2, add)
	case "sub":
		return d.looped(2, subtract)
	case "mul", "mad":
		inputs := 2 + int(truth(d.name == "mad")) // A missing operand is zero.
		switch d.take("lo", "wide", "hi") {
		case "lo":
			return d.looped(inputs, multiplyAdd)
		case "wide":
			return k.bits < 64 && d.looped(inputs, multiplyWide)
		case "hi":
			return d.computed(inputs, func(a, b, c, _ uint64) uint64 {
				high, low := bits.Mul64(k.extend(a), k.extend(b))
				if k.bits < 64 {
					high = low >> k.bits
				} else if signed {
					high -= a>>63*b + b>>63*a
				}
				return high + c
			})
		}
	case "div", "rem":
		remainder := d.name == "rem"
		return d.computed(2, func(a, b, _, _ uint64) uint64 {
			a, b = k.extend(a), k.extend(b)
			if b == 0 { // The GPU doesn't trap, and its result is unspecified.
				return math.MaxUint64
			}
			quotient := a / b
			if signed {
				quotient = uint64(int64(a) / int64(b))
			}
			if remainder {
				return a - quotient*b
			}
			return quotient
		})
	case "neg":
		return d.computed(1, func(a, _, _, _ uint64) uint64 { return -a })
	case "abs":
		return d.computed(1, func(a, _, _, _ uint64) uint64 { return uint64(max(int64(k.extend(a)), -int64(k.extend(a)))) })
	case "min", "max":
		least := d.name == "min"
		return d.computed(2, func(a, b, _, _ uint64) uint64 {
			if k.rank(a) < k.rank(b) == least {
				return a
			}
			return b
		})
	}
	return false
}

// bitwise decodes the operations on bits and predicates.
func (d *decoder) bitwise() bool {
	k := d.kind
	width := uint64(k.bits)
	if l, ok := map[string]loop{"and": and, "or": or, "xor": xor, "shl": shiftLeft, "shr": shiftRight}[d.name]; ok {
		return d.looped(2, l)
	}
	switch d.name {
	case "not":
		return d.computed(1, func(a, _, _, _ uint64) uint64 { return ^a })
	case "popc":
		return d.computed(1, func(a, _, _, _ uint64) uint64 { return uint64(bits.OnesCount64(k.extend(a))) })
	case "clz":
		return d.computed(1, func(a, _, _, _ uint64) uint64 { return width - uint64(bits.Len64(k.extend(a))) })
	case "brev":
		return d.computed(1, func(a, _, _, _ uint64) uint64 { return bits.Reverse64(a) >> (64 - width) })
	case "bfind":
		fromTop := d.has("shiftamt")
		return d.computed(1, func(a, _, _, _ uint64) uint64 {
			if a = k.extend(a); k.class == 's' && int64(a) < 0 {
				a = ^a
			}
			if fromTop && a != 0 {
				return width - uint64(bits.Len64(a))
			}
			return uint64(bits.Len64(a) - 1)
		})
	case "bfe":
		return d.computed(3, func(a, start, length, _ uint64) uint64 {
			field := kind{k.class, int(min(length&255, 64))}
			if field.bits == 0 {
				return 0
			} else if k.class == 's' {
				return field.extend(uint64(int64(k.extend(a)) >> (start & 255)))
			}
			return field.extend(k.extend(a) >> (start & 255))
		})
	case "bfi":
		return d.computed(4, func(a, b, start, length uint64) uint64 {
			field := (uint64(1)<<(length&255) - 1) << (start & 255)
			return b&^field | a<<(start&255)&field
		})
	case "shf":
		side, mode := d.take("l", "r"), d.take("wrap", "clamp")
		return side != "" && mode != "" && d.computed(3, func(a, b, c, _ uint64) uint64 {
			both, by := b<<32|k.extend(a), min(k.extend(c), 32)
			if mode == "wrap" {
				by = c & 31
			}
			if side == "l" {
				by = 32 - by
			}
			return both >> by
		})
	case "prmt":
		return d.computed(3, func(a, b, c, _ uint64) (result uint64) {
			for i := range 4 {
				choice := c >> (4 * i)
				picked := byte((b<<32 | k.extend(a)) >> (choice & 7 * 8))
				if choice&8 != 0 {
					picked = -(picked >> 7)
				}
				result |= uint64(picked) << (8 * i)
			}
			return result
		})
	}
	return false
}
