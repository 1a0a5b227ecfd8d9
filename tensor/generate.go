package tensor

import (
	"math"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/random"
)

// Arange returns start, start+step, … up to but not including end, on one axis. For Int32, start and step must be whole.
func Arange(dtype DType, start, end, step float64) *Tensor {
	checkType(dtype, "Arange", nil)
	refuse := func(reason string) { panic(&OpError{Op: "Arange", Reason: reason}) }
	steps := (end - start) / step
	switch {
	case !(steps >= 0) || step == 0 || math.IsInf(step, 0):
		refuse("the step must be finite, and lead from the start towards the end")
	case steps > math.MaxInt32:
		refuse("there are too many steps from the start to the end")
	case dtype == Int32 && (start != math.Trunc(start) || step != math.Trunc(step)):
		refuse("the start and the step must be whole numbers for int32")
	}
	values := make([]float64, int(math.Ceil(steps)))
	for i := range values {
		values[i] = start + float64(float64(i)*step) // The conversion keeps every processor from fusing the two.
	}
	out := Zeros(dtype, len(values))
	(*Tensor)(array.Of(values, len(values))).convertTo(out.array().Buffer(), "Arange")
	return out
}

// RandomNormal returns floats from the standard normal distribution, which depend on the seed alone.
// For new ones in every pass, use the method of autograd.Tape.
func RandomNormal(seed uint64, dtype DType, shape ...int) *Tensor {
	return drawn("RandomNormal", random.Normal, seed, dtype, shape)
}

// RandomUniform is [RandomNormal] for floats from 0 up to but not including 1.
func RandomUniform(seed uint64, dtype DType, shape ...int) *Tensor {
	return drawn("RandomUniform", random.Uniform, seed, dtype, shape)
}

func drawn(op string, from random.Distribution, seed uint64, dtype DType, shape []int) *Tensor {
	_, err := array.Count(shape)
	check(err, op, shape)
	if !array.DType(dtype).IsFloat() {
		fail(op, shape, "the type is %v, and must be float32 or float64", dtype)
	}
	out := Zeros(dtype, shape...)
	if values := out.array().Buffer(); dtype == Float32 {
		random.Draw(array.Elements[float32](values), from, seed, 0)
	} else {
		random.Draw(array.Elements[float64](values), from, seed, 0)
	}
	return out
}
