package ptx

import (
	"math"
	"math/big"
)

// The zero mode is to nearest even, which is also PTX's default.
var roundings = map[string]big.RoundingMode{
	"rz": big.ToZero, "rm": big.ToNegativeInf, "rp": big.ToPositiveInf,
	"rzi": big.ToZero, "rmi": big.ToNegativeInf, "rpi": big.ToPositiveInf,
}

// Approximate instructions come out more exact than on a GPU.
var functions = map[string]func(float64) float64{
	"ex2": math.Exp2, "lg2": func(x float64) float64 { return math.Log(x) * math.Log2E },
	"sin": math.Sin, "cos": math.Cos, "tanh": math.Tanh, "sqrt": math.Sqrt,
	"rcp":   func(x float64) float64 { return 1 / x },
	"rsqrt": func(x float64) float64 { return 1 / math.Sqrt(x) },
}

// floating decodes float arithmetic. It works in float64, which has the digits to round narrower floats exactly.
func (d *decoder) floating() bool {
	k, sign := d.kind, uint64(1)<<(d.kind.bits-1)
	mode, flush, clamp := roundings[d.take("rn", "rz", "rm", "rp")], d.has("ftz"), d.has("sat")
	plain := mode == big.ToNearestEven && !flush && !clamp
	if k == f64 && mode != big.ToNearestEven {
		return false
	}
	sum := oddSum
	if k == f64 {
		sum = func(a, b float64) float64 { return a + b }
	} else if mode == big.ToNegativeInf {
		sum = func(a, b float64) float64 { return -oddSum(-a, -b) } // Here x - x is -0.
	}
	var f func(a, b, c float64) float64
	inputs, fast := 2, callScalar
	switch d.name {
	case "add":
		fast, f = addSingles, func(a, b, _ float64) float64 { return sum(a, b) }
	case "sub":
		fast, f = subtractSingles, func(a, b, _ float64) float64 { return sum(a, -b) }
	case "mul":
		fast, f = multiplySingles, func(a, b, _ float64) float64 { return a * b }
	case "fma", "mad":
		inputs, fast, f = 3, fuseSingles, func(a, b, c float64) float64 { return sum(a*b, c) }
		if k == f64 {
			f = math.FMA
		}
	case "div":
		d.take("approx", "full")
		f = func(a, b, _ float64) float64 { return a / b }
	case "min", "max":
		least, keepNaN := d.name == "min", d.has("NaN")
		f = func(a, b, _ float64) float64 {
			switch {
			case a != a && !keepNaN:
				return b
			case b != b && !keepNaN:
				return a
			case least:
				return min(a, b)
			}
			return max(a, b)
		}
	case "neg":
		inputs, f = 1, func(a, _, _ float64) float64 { return -a }
	case "abs":
		inputs, f = 1, func(a, _, _ float64) float64 { return math.Abs(a) }
	case "copysign":
		return plain && d.computed(2, func(a, b, _, _ uint64) uint64 { return a&sign | b&^sign })
	default:
		function := functions[d.name]
		if function == nil {
			return false
		}
		inputs, f = 1, func(a, _, _ float64) float64 { return function(a) }
		if d.has("approx") && flush && k == f64 { // These see and set only the upper word.
			const lower = 1<<32 - 1
			return d.computed(1, func(a, _, _, _ uint64) uint64 {
				return k.flush(k.round(function(k.value(k.flush(a)&^lower)), mode)) &^ lower
			})
		}
	}
	if plain && k == f32 && fast != callScalar {
		return d.looped(inputs, fast)
	}
	return d.computed(inputs, floatScalar{k, mode, flush, clamp, f}.apply)
}

type floatScalar struct {
	kind
	mode            big.RoundingMode
	flushing, clamp bool
	f               func(a, b, c float64) float64
}

//go:norace
func (s floatScalar) apply(a, b, c, _ uint64) uint64 {
	if s.flushing {
		a, b, c = s.flush(a), s.flush(b), s.flush(c)
	}
	x := s.f(s.value(a), s.value(b), s.value(c))
	if s.clamp {
		x = saturate(x)
	}
	if s.flushing {
		return s.flush(s.round(x, s.mode))
	}
	return s.round(x, s.mode)
}
