// Package array holds the representation behind tensor.Tensor: flat buffers
// with a run-time element type, and strided layouts over them. A buffer
// is Go memory, or lies on a back end's device.
package array

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/gradus-ml/gradus/internal/core/pool"
)

// DType is an element type.
type DType uint8

// The element types. tensor.DType has the same numbers, which are public.
const (
	Float32 DType = iota + 1
	Int32
	Float64

	// BFloat16 is no tensor's type. It is a way to hold float32 weights that are not being trained.
	BFloat16
)

// Element is the Go type of each DType.
type Element interface{ float32 | int32 | float64 }

// TypeOf returns T's DType.
func TypeOf[T Element]() DType {
	switch any(T(0)).(type) {
	case float32:
		return Float32
	case int32:
		return Int32
	}
	return Float64
}

// Size returns the bytes in one element.
func (d DType) Size() int {
	switch d {
	case Float64:
		return 8
	case BFloat16:
		return 2
	default:
		return 4
	}
}

// IsFloat reports whether values of this type can have gradients.
func (d DType) IsFloat() bool { return d == Float32 || d == Float64 }

func (d DType) known() bool { return d == Int32 || d.IsFloat() }

func (d DType) convertsTo(to DType) bool {
	return d.known() && to.known() || d == BFloat16 && (to == BFloat16 || to == Float32)
}

func (d DType) String() string {
	switch d {
	case Float32:
		return "float32"
	case Int32:
		return "int32"
	case Float64:
		return "float64"
	case BFloat16:
		return "bfloat16"
	}
	return fmt.Sprintf("DType(%d)", uint8(d))
}

// Buffer is a flat run of elements. Like a slice, it refers to its memory.
type Buffer struct {
	dtype  DType
	bytes  []byte
	device *deviceRange // in place of bytes
}

// Wrap returns a buffer over the memory of values.
func Wrap[T Element](values []T) Buffer {
	dtype := TypeOf[T]()
	return Buffer{dtype: dtype, bytes: unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*dtype.Size())}
}

// Alloc returns a long-lived buffer of n zeros.
func Alloc(dtype DType, n int) Buffer {
	return Buffer{dtype: dtype, bytes: pool.Alloc[byte](n * dtype.Size())}
}

// Borrow takes a buffer of n undefined elements from p.
func Borrow(p *pool.Pool, dtype DType, n int) Buffer {
	return Buffer{dtype: dtype, bytes: pool.Get[byte](p, n*dtype.Size())}
}

// Return gives a buffer from Borrow back.
func (b Buffer) Return(p *pool.Pool) { pool.Put(p, b.bytes) }

// Elements returns the buffer's memory, which must be Go's. T must be its element type.
func Elements[T Element](b Buffer) []T {
	if len(b.Bytes()) == 0 {
		return nil
	}
	if want := TypeOf[T](); b.dtype != want {
		panic(fmt.Sprintf("array: a buffer of %v was read as %v", b.dtype, want))
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b.bytes))), b.Len())
}

// Halves returns the memory of a buffer of BFloat16.
func (b Buffer) Halves() []uint16 {
	return unsafe.Slice((*uint16)(unsafe.Pointer(unsafe.SliceData(b.Bytes()))), b.Size()/2)
}

// DType returns the element type, which is 0 for the zero Buffer alone.
func (b Buffer) DType() DType { return b.dtype }

// Len returns the number of elements.
func (b Buffer) Len() int { return b.Size() / b.dtype.Size() }

// Size returns the number of bytes.
func (b Buffer) Size() int {
	if b.device != nil {
		return b.device.size
	}
	return len(b.bytes)
}

// Bytes returns the buffer's memory, which must be Go's, in this machine's byte order.
func (b Buffer) Bytes() []byte {
	if b.device != nil {
		panic("array: the host can't index a buffer on a device")
	}
	return b.bytes
}

// Range returns elements lo to hi, sharing memory.
func (b Buffer) Range(lo, hi int) Buffer {
	size := b.dtype.Size()
	if b.device == nil {
		return Buffer{dtype: b.dtype, bytes: b.bytes[lo*size : hi*size]}
	}
	if lo < 0 || hi < lo || hi > b.Len() {
		panic(fmt.Sprintf("array: %d:%d is outside a buffer of %d elements", lo, hi, b.Len()))
	}
	return Buffer{dtype: b.dtype, device: &deviceRange{b.device.memory, b.device.offset + lo*size, (hi - lo) * size}}
}

// From returns the elements from lo on. An empty view may start past the end.
func (b Buffer) From(lo int) Buffer { return b.Range(min(lo, b.Len()), b.Len()) }

// At returns element i. A float64 holds every element type exactly.
func (b Buffer) At(i int) float64 {
	switch b.dtype {
	case Float32:
		return float64(Elements[float32](b)[i])
	case Int32:
		return float64(Elements[int32](b)[i])
	}
	return Elements[float64](b)[i]
}

// Fits returns an error if converting to dtype would turn an element into an unrelated integer.
func (b Buffer) Fits(dtype DType) error {
	switch {
	case dtype != Int32 || b.dtype == Int32:
		return nil
	case b.dtype == Float32:
		return fitInt32(Elements[float32](b))
	}
	return fitInt32(Elements[float64](b))
}

func fitInt32[T float32 | float64](values []T) error {
	for _, v := range values {
		if !(float64(v) > math.MinInt32-1 && float64(v) < math.MaxInt32+1) {
			return fmt.Errorf("%v doesn't fit in an int32: compute in a float type", v)
		}
	}
	return nil
}

// Convert copies src into dst, which has the same length, any element type, and any kind of memory.
func Convert(dst, src Buffer) {
	switch {
	case !src.dtype.convertsTo(dst.dtype):
		panic(fmt.Sprintf("array: can't convert %v to %v", src.dtype, dst.dtype))
	case dst.device != nil || src.device != nil:
		transfer(dst, src)
	case src.dtype == dst.dtype:
		copy(dst.bytes, src.bytes)
	case src.dtype == BFloat16:
		wide := Elements[float32](dst)
		for i, bits := range src.Halves() {
			wide[i] = math.Float32frombits(uint32(bits) << 16)
		}
	case src.dtype == Float32:
		convertFrom(dst, Elements[float32](src))
	case src.dtype == Int32:
		convertFrom(dst, Elements[int32](src))
	default:
		convertFrom(dst, Elements[float64](src))
	}
}

func convertFrom[S Element](dst Buffer, src []S) {
	switch dst.dtype {
	case Float32:
		convert(Elements[float32](dst), src)
	case Int32:
		convert(Elements[int32](dst), src)
	case Float64:
		convert(Elements[float64](dst), src)
	}
}

func convert[D, S Element](dst []D, src []S) {
	for i, v := range src {
		dst[i] = D(v)
	}
}
