package sparse

import (
	"github.com/x448/float16"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Precision names a floating-point format. The zero value is Float32.
type Precision int

// The formats are IEEE binary32 and binary16.
const (
	Float32 Precision = iota
	Float16
)

// String returns "float" or "half".
func (p Precision) String() string {
	switch p {
	case Float32:
		return "float"
	case Float16:
		return "half"
	}
	return "unknown"
}

// Half holds the bits of an IEEE binary16 number.
type Half uint16

// ToHalf rounds to the nearest Half, with ties to even.
func ToHalf(v float32) Half { return Half(float16.Fromfloat32(v)) }

// Float32 returns the number, exactly.
func (h Half) Float32() float32 { return float16.Float16(h).Float32() }

// Value is a type in which weights and activations can be stored.
type Value interface{ float32 | Half }

func precisionOf[T Value]() Precision {
	if _, ok := any(T(0)).(Half); ok {
		return Float16
	}
	return Float32
}

// allocate gives float32 values huge pages, since the input gradient reads them column by column.
func allocate[T Value](n int) []T {
	if precisionOf[T]() == Float32 {
		return any(pool.Alloc[float32](n)).([]T)
	}
	return make([]T, n)
}

const convertGrain = 1 << 14

// widen converts src into dst.
func widen[T Value](e *cpu.Engine, dst []float32, src []T) {
	switch src := any(src).(type) {
	case []float32:
		copy(dst, src)
	case []Half:
		e.Split(len(src), convertGrain, func(lo, hi int) {
			for i := lo; i < hi; i++ {
				dst[i] = src[i].Float32()
			}
		})
	}
}

// narrow rounds src into dst.
func narrow[T Value](e *cpu.Engine, dst []T, src []float32) {
	switch dst := any(dst).(type) {
	case []float32:
		copy(dst, src)
	case []Half:
		e.Split(len(src), convertGrain, func(lo, hi int) {
			for i := lo; i < hi; i++ {
				dst[i] = ToHalf(src[i])
			}
		})
	}
}

// reading returns values as float32, for use until release is called.
func reading[T Value](e *cpu.Engine, values []T) (wide []float32, release func()) {
	if same, ok := any(values).([]float32); ok {
		return same, func() {}
	}
	wide = pool.Get[float32](e.Pool(), len(values))
	widen(e, wide, values)
	return wide, func() { pool.Put(e.Pool(), wide) }
}

// writing returns room for float32 results, which are in values once finish is called.
func writing[T Value](e *cpu.Engine, values []T) (wide []float32, finish func()) {
	if same, ok := any(values).([]float32); ok {
		return same, func() {}
	}
	wide = pool.Get[float32](e.Pool(), len(values))
	return wide, func() {
		narrow(e, values, wide)
		pool.Put(e.Pool(), wide)
	}
}
