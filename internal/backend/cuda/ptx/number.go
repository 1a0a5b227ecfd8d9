package ptx

import (
	"math"
	"math/big"
)

// A kind is a PTX type. Its class is its first letter, or 'h' for bfloat16.
type kind struct {
	class byte
	bits  int
}

var (
	f16, bf16 = kind{'f', 16}, kind{'h', 16}
	f32, f64  = kind{'f', 32}, kind{'f', 64}

	kinds = map[string]kind{
		"pred": {'p', 1}, "f16": f16, "bf16": bf16, "f32": f32, "f64": f64,
		"b8": {'b', 8}, "b16": {'b', 16}, "b32": {'b', 32}, "b64": {'b', 64},
		"u8": {'u', 8}, "u16": {'u', 16}, "u32": {'u', 32}, "u64": {'u', 64},
		"s8": {'s', 8}, "s16": {'s', 16}, "s32": {'s', 32}, "s64": {'s', 64},
	}
)

func (k kind) float() bool { return k.class == 'f' || k.class == 'h' }

// extend widens a value to 64 bits.
func (k kind) extend(x uint64) uint64 {
	spare := uint(64-k.bits) & 63
	if k.class == 's' {
		return uint64(int64(x<<spare) >> spare)
	}
	return x << spare >> spare
}

// rank maps integers to unsigned ones in the same order.
func (k kind) rank(x uint64) uint64 { return x<<(uint(64-k.bits)&63) ^ truth(k.class == 's')<<63 }

// limits returns an integer type's least and greatest values.
func (k kind) limits() (least, greatest uint64) {
	if k.class == 's' {
		return math.MaxUint64 << (k.bits - 1), 1<<(k.bits-1) - 1
	}
	return 0, math.MaxUint64 >> (64 - k.bits)
}

// format returns a float's significant bits and its greatest exponent.
func (k kind) format() (precision, exponent int) {
	switch k {
	case f16:
		return 11, 15
	case bf16:
		return 8, 127
	case f32:
		return 24, 127
	}
	return 53, 1023
}

func single(x uint64) float32 { return math.Float32frombits(uint32(x)) }

// singleBits gives the GPU's NaN, whichever one the host made.
func singleBits(x float32) uint64 {
	if x != x {
		return 0x7fffffff
	}
	return uint64(math.Float32bits(x))
}

// value reads a float.
func (k kind) value(x uint64) float64 {
	switch k {
	case f32:
		return float64(single(x))
	case f64:
		return math.Float64frombits(x)
	case bf16:
		return float64(single(x << 16))
	}
	wide := x&0x8000<<16 | x&0x7fff<<13
	if x&0x7c00 == 0x7c00 {
		wide |= 0x7f800000
	}
	return float64(single(wide)) * 0x1p112
}

// round writes a float.
func (k kind) round(x float64, mode big.RoundingMode) uint64 {
	switch {
	case k == f64:
		return math.Float64bits(x)
	case x != x:
		return 1<<(k.bits-1) - 1
	case k == f32 && mode == big.ToNearestEven:
		return singleBits(float32(x))
	}
	precision, greatest := k.format()
	sign, infinity := truth(math.Signbit(x))<<(k.bits-1), uint64(2*greatest+1)<<(precision-1)
	if x == 0 {
		return sign
	} else if math.IsInf(x, 0) {
		return sign | infinity
	}
	exponent := max(math.Ilogb(x), 1-greatest)
	digits := math.Abs(whole(math.Ldexp(x, precision-1-exponent), mode))
	// The leading digit carries into the exponent's field.
	size := uint64(exponent+greatest-1)<<(precision-1) + uint64(digits)
	inwards := whole(math.Copysign(0.75, x), mode) == 0
	return sign | min(size, infinity-truth(inwards))
}

func whole(x float64, mode big.RoundingMode) float64 {
	switch mode {
	case big.ToZero:
		return math.Trunc(x)
	case big.ToNegativeInf:
		return math.Floor(x)
	case big.ToPositiveInf:
		return math.Ceil(x)
	}
	return math.RoundToEven(x)
}

// oddSum rounds an inexact sum to an odd last digit, so that rounding it again to a narrower float is as good as rounding once.
func oddSum(a, b float64) float64 {
	sum := a + b
	part := sum - a
	lost, digits := (a-(sum-part))+(b-part), math.Float64bits(sum)
	if lost > 0 || lost < 0 {
		digits = (digits - (digits^math.Float64bits(lost))>>63) | 1
	}
	return math.Float64frombits(digits)
}

// flush makes a subnormal float zero.
func (k kind) flush(x uint64) uint64 {
	precision, _ := k.format()
	sign := uint64(1) << (k.bits - 1)
	if x&(sign-1)>>(precision-1) == 0 {
		return x & sign
	}
	return x
}

func saturate(x float64) float64 {
	if x > 0 {
		return min(x, 1)
	}
	return 0
}
