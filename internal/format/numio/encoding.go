package numio

import (
	"fmt"
	"io"
	"math"

	"github.com/x448/float16"
)

// Encoding is how a file stores a number. The names are those of safetensors.
type Encoding string

// The encodings that Decode and Encode convert.
const (
	F16  Encoding = "F16"
	BF16 Encoding = "BF16"
	F32  Encoding = "F32"
	F64  Encoding = "F64"
	I32  Encoding = "I32"
	I64  Encoding = "I64"
)

// Size is the number of bytes in one value, or 0 for an unknown encoding.
func (e Encoding) Size() int64 {
	switch e {
	case F16, BF16:
		return 2
	case F32, I32:
		return 4
	case F64, I64:
		return 8
	}
	return 0
}

// IsFloat reports whether e is one of the floating-point encodings.
func (e Encoding) IsFloat() bool {
	return e == F16 || e == BF16 || e == F32 || e == F64
}

// Value is a type that tensors hold in memory.
type Value interface{ float32 | float64 | int32 }

// chunk is how many values are converted at a time: few enough to stay in cache.
const chunk = 1 << 15

// Decode fills dst with values stored as e. It refuses to turn fractions into
// integers, and integers that do not fit.
func Decode[T Value](r io.Reader, e Encoding, dst []T) error {
	own := encodingOf[T]()
	switch {
	case e == own:
		return Read(r, dst)
	case e.IsFloat() && own == I32:
		return fmt.Errorf("the values are %s, and integers are needed", e)
	}
	switch e {
	case F16:
		return decode(r, dst, func(dst []T, src []uint16) error {
			for i, v := range src {
				dst[i] = T(float16.Frombits(v).Float32())
			}
			return nil
		})
	case BF16:
		return decode(r, dst, func(dst []T, src []uint16) error {
			for i, v := range src {
				dst[i] = T(math.Float32frombits(uint32(v) << 16))
			}
			return nil
		})
	case F32:
		return decode(r, dst, cast[T, float32])
	case F64:
		return decode(r, dst, cast[T, float64])
	case I32:
		return decode(r, dst, cast[T, int32])
	case I64:
		return decode(r, dst, func(dst []T, src []int64) error {
			for i, v := range src {
				if own == I32 && v != int64(int32(v)) {
					return fmt.Errorf("the value %d does not fit in 32 bits", v)
				}
				dst[i] = T(v)
			}
			return nil
		})
	}
	return fmt.Errorf("values of type %.20q cannot be read", string(e))
}

// Encode writes src as e, rounding to the nearest value and ties to even.
func Encode[T Value](w io.Writer, e Encoding, src []T) error {
	own := encodingOf[T]()
	switch {
	case e == own:
		return Write(w, src)
	case own.IsFloat() && (e == I32 || e == I64):
		return fmt.Errorf("%s values cannot be written as %s", own, e)
	}
	switch e {
	case F16:
		return encode(w, src, func(dst []uint16, src []T) error {
			for i, v := range src {
				dst[i] = float16.Fromfloat32(float32(v)).Bits()
			}
			return nil
		})
	case BF16:
		return encode(w, src, func(dst []uint16, src []T) error {
			for i, v := range src {
				dst[i] = toBF16(float32(v))
			}
			return nil
		})
	case F32:
		return encode(w, src, cast[float32, T])
	case F64:
		return encode(w, src, cast[float64, T])
	case I64:
		return encode(w, src, cast[int64, T])
	}
	return fmt.Errorf("values of type %.20q cannot be written", string(e))
}

func encodingOf[T Value]() Encoding {
	switch any(T(0)).(type) {
	case float32:
		return F32
	case float64:
		return F64
	}
	return I32
}

func toBF16(v float32) uint16 {
	bits := math.Float32bits(v)
	if !math.IsNaN(float64(v)) {
		return uint16((bits + 0x7fff + bits>>16&1) >> 16)
	}
	// Rounding, or dropping the low half, could turn a NaN into an infinity.
	upper := uint16(bits >> 16)
	if upper&0x7f == 0 {
		upper |= 0x40
	}
	return upper
}

func cast[D, S Number](dst []D, src []S) error {
	for i, v := range src {
		dst[i] = D(v)
	}
	return nil
}

func decode[T Value, S Number](r io.Reader, dst []T, convert func([]T, []S) error) error {
	stored := make([]S, min(len(dst), chunk))
	for len(dst) > 0 {
		n := min(len(dst), chunk)
		if err := Read(r, stored[:n]); err != nil {
			return err
		}
		if err := convert(dst[:n], stored[:n]); err != nil {
			return err
		}
		dst = dst[n:]
	}
	return nil
}

func encode[T Value, S Number](w io.Writer, src []T, convert func([]S, []T) error) error {
	stored := make([]S, min(len(src), chunk))
	for len(src) > 0 {
		n := min(len(src), chunk)
		if err := convert(stored[:n], src[:n]); err != nil {
			return err
		}
		if err := Write(w, stored[:n]); err != nil {
			return err
		}
		src = src[n:]
	}
	return nil
}
