package numio

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"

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

// The encodings that only Decode converts.
const (
	Bool   Encoding = "BOOL"
	I8     Encoding = "I8"
	U8     Encoding = "U8"
	I16    Encoding = "I16"
	U16    Encoding = "U16"
	U32    Encoding = "U32"
	U64    Encoding = "U64"
	F8E4M3 Encoding = "F8_E4M3"
	F8E5M2 Encoding = "F8_E5M2"
)

// Size is the number of bytes in one value, or 0 for an unknown encoding.
func (e Encoding) Size() int64 {
	switch e {
	case Bool, I8, U8, F8E4M3, F8E5M2:
		return 1
	case F16, BF16, I16, U16:
		return 2
	case F32, I32, U32:
		return 4
	case F64, I64, U64:
		return 8
	}
	return 0
}

// IsInteger reports whether e holds whole numbers. Bool's are 0 and 1.
func (e Encoding) IsInteger() bool {
	return e.Size() > 0 && !e.IsFloat() && e != F8E4M3 && e != F8E5M2
}

// IsFloat reports whether e is one that weights are stored in. The 8-bit floats are not: they come with scales.
func (e Encoding) IsFloat() bool {
	return e == F16 || e == BF16 || e == F32 || e == F64
}

// Value is a type that tensors hold in memory.
type Value interface{ float32 | float64 | int32 }

// chunk is how many values are converted at a time: few enough to stay in cache.
const chunk = 1 << 15

// Decode fills dst with values stored as e. It refuses to turn fractions into
// integers, and integers that T can't hold exactly.
func Decode[T Value](r io.Reader, e Encoding, dst []T) error {
	own := encodingOf[T]()
	switch {
	case e == own:
		return Read(r, dst)
	case e.Size() > 0 && !e.IsInteger() && own == I32:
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
	case F8E4M3:
		return decode(r, dst, func(dst []T, src []uint8) error {
			for i, v := range src {
				dst[i] = T(fromE4M3(v))
			}
			return nil
		})
	case F8E5M2: // the upper half of an F16
		return decode(r, dst, func(dst []T, src []uint8) error {
			for i, v := range src {
				dst[i] = T(float16.Frombits(uint16(v) << 8).Float32())
			}
			return nil
		})
	case I8:
		return decode(r, dst, cast[T, int8])
	case Bool, U8:
		return decode(r, dst, cast[T, uint8])
	case I16:
		return decode(r, dst, cast[T, int16])
	case U16:
		return decode(r, dst, cast[T, uint16])
	case I32:
		return decode(r, dst, castExactly[T, int32])
	case U32:
		return decode(r, dst, castExactly[T, uint32])
	case I64:
		return decode(r, dst, castExactly[T, int64])
	case U64:
		return decode(r, dst, castExactly[T, uint64])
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
	word := math.Float32bits(v)
	if !math.IsNaN(float64(v)) {
		return uint16((word + 0x7fff + word>>16&1) >> 16)
	}
	// Rounding, or dropping the low half, could turn a NaN into an infinity.
	upper := uint16(word >> 16)
	if upper&0x7f == 0 {
		upper |= 0x40
	}
	return upper
}

// fromE4M3 takes the half with the same sign, exponent and fraction, whose exponent's bias is 8 more.
// The format has no infinity, and one NaN of each sign.
func fromE4M3(v uint8) float32 {
	if v&0x7f == 0x7f {
		return float32(math.NaN())
	}
	return 256 * float16.Frombits(uint16(v&0x80)<<8|uint16(v&0x7f)<<7).Float32()
}

// ErrInexact says that a stored integer has no equal in the type that it is read as.
var ErrInexact = errors.New("does not fit exactly")

func castExactly[T Value, S int32 | uint32 | int64 | uint64](dst []T, src []S) error {
	own := encodingOf[T]()
	for i, v := range src {
		size := uint64(v)
		if v < 0 {
			size = -size
		}
		digits := bits.Len64(size) - bits.TrailingZeros64(size)
		if own == I32 && (size > 1<<31 || size == 1<<31 && v > 0) || own == F32 && digits > 24 || digits > 53 {
			return fmt.Errorf("the value %d %w in %T", v, ErrInexact, T(0))
		}
		dst[i] = T(v)
	}
	return nil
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
