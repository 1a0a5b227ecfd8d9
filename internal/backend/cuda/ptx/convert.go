package ptx

import (
	"math"
	"math/big"
)

// convert decodes cvt.
func (d *decoder) convert() bool {
	rounding := d.take("rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi")
	mode, integral := roundings[rounding], len(rounding) == 3
	if pair := d.take("bf16x2", "f16x2"); pair != "" {
		half := kinds[pair[:len(pair)-2]]
		return len(rounding) == 2 && d.has("f32") && d.computed(2, func(high, low, _, _ uint64) uint64 {
			return half.round(f32.value(high), mode)<<16 | half.round(f32.value(low), mode)
		})
	}
	to, from, flush, clamp := d.takeKind(), d.takeKind(), d.has("ftz"), d.has("sat")
	if from.bits == 0 {
		return false
	}
	if !from.float() && !to.float() {
		return rounding == "" && d.convertInteger(to, from, clamp)
	}
	precision, _ := to.format()
	return (to.float() || integral) && d.computed(1, func(a, _, _, _ uint64) uint64 {
		if flush && from == f32 {
			a = from.flush(a)
		}
		var x float64
		if from.float() {
			x = from.value(a)
		} else {
			x = from.toFloat(from.extend(a), precision, mode)
		}
		if integral {
			x = whole(x, mode)
		}
		if !to.float() {
			return to.fromFloat(x, from)
		}
		if clamp {
			x = saturate(x)
		}
		if flush && to == f32 {
			return to.flush(to.round(x, mode))
		}
		return to.round(x, mode)
	})
}

func (d *decoder) convertInteger(to, from kind, clamp bool) bool {
	if !clamp && to.bits <= from.bits {
		d.kind = to
		return d.looped(1, extend)
	} else if !clamp && to.bits >= 32 {
		d.kind = from
		return d.looped(1, extend)
	}
	least, greatest := to.limits()
	return d.computed(1, func(a, _, _, _ uint64) uint64 {
		a = from.extend(a)
		if !clamp {
			return to.extend(a)
		} else if from.class == 's' && int64(a) < 0 {
			return uint64(max(int64(a), int64(least)))
		}
		return min(a, greatest)
	})
}

// toFloat is exact where it can be, and otherwise rounds to the final precision at once.
func (k kind) toFloat(x uint64, precision int, mode big.RoundingMode) float64 {
	if x < 1<<53 || k.class == 's' && -x < 1<<53 {
		return float64(int64(x))
	}
	f := new(big.Float).SetPrec(uint(precision)).SetMode(mode)
	if k.class == 's' {
		f.SetInt64(int64(x))
	} else {
		f.SetUint64(x)
	}
	rounded, _ := f.Float64()
	return rounded
}

// fromFloat clamps a whole number to an integer type.
func (k kind) fromFloat(x float64, from kind) uint64 {
	least, greatest := k.limits()
	switch {
	case math.IsNaN(x):
		return k.extend(truth(from == f64 || k.bits == 64) << (k.bits - 1))
	case x <= float64(int64(least)):
		return least
	case x >= float64(greatest):
		return greatest
	case x < 0:
		return uint64(int64(x))
	}
	return uint64(x)
}
