package gguf

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"
)

// A Type is a way to store a tensor's values.
type Type struct {
	name                   string
	id, fileType           uint32 // ggml's number for it, and llama.cpp's for a file that is mostly of it
	blockLength, blockSize int    // so many values take so many bytes
	limit                  float32
	encode                 func(dst []byte, values []float32) []byte
}

const (
	f16Overflow   = 65520 // the least magnitude that rounds to infinity
	q8BlockLength = 32
)

// The types.
var (
	F32 = Type{"f32", 0, 0, 1, 4, float32(math.Inf(1)), appendF32}
	F16 = Type{"f16", 1, 1, 1, 2, f16Overflow, appendF16}
	Q8  = Type{"q8_0", 8, 7, q8BlockLength, 2 + q8BlockLength, 127 * f16Overflow, appendQ8}
)

// TypeNames lists what [ParseType] knows.
func TypeNames() []string { return []string{F32.name, F16.name, Q8.name} }

// ParseType returns the type of that name.
func ParseType(name string) (Type, error) {
	for _, t := range []Type{F32, F16, Q8} {
		if t.name == name {
			return t, nil
		}
	}
	return Type{}, fmt.Errorf("there is no type %q: choose from %s", name, strings.Join(TypeNames(), ", "))
}

func (t Type) String() string { return t.name }

// For returns the type of a tensor of that shape in a file of type t, as llama.cpp's converter
// chooses it: vectors are f32, and a matrix whose rows are not whole blocks is f16.
func (t Type) For(shape []int) Type {
	switch {
	case len(shape) < 2:
		return F32
	case !t.holds(shape):
		return F16
	}
	return t
}

func (t Type) holds(shape []int) bool {
	return len(shape) > 0 && shape[len(shape)-1]%t.blockLength == 0
}

func (t Type) size(count int64) int64 { return count / int64(t.blockLength) * int64(t.blockSize) }

// A ValueError is a weight that the file cannot hold.
type ValueError struct {
	Tensor string
	Value  float32
	Type   Type
}

func (e *ValueError) Error() string {
	if v := float64(e.Value); math.IsNaN(v) || math.IsInf(v, 0) {
		return fmt.Sprintf("the weights are damaged, or training diverged: %s holds %v; get the model again, or use an earlier save", e.Tensor, v)
	}
	return fmt.Sprintf("%s holds %v, which is too large for %s; write the file as f32", e.Tensor, e.Value, e.Type)
}

func (t Type) check(name string, values []float32) error {
	for _, v := range values {
		if !(v > -t.limit && v < t.limit) {
			return &ValueError{name, v, t}
		}
	}
	return nil
}

func appendF32(dst []byte, values []float32) []byte {
	for _, v := range values {
		dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(v))
	}
	return dst
}

func appendF16(dst []byte, values []float32) []byte {
	for _, v := range values {
		dst = binary.LittleEndian.AppendUint16(dst, float16.Fromfloat32(v).Bits())
	}
	return dst
}

// appendQ8 stores each block as an f16 scale and its values' nearest multiples of that, halves away from zero.
func appendQ8(dst []byte, values []float32) []byte {
	for block := range slices.Chunk(values, q8BlockLength) {
		var largest uint32 // the bits of magnitudes are in the order of their values
		for _, v := range block {
			largest = max(largest, math.Float32bits(v)&^(1<<31))
		}
		scale := math.Float32frombits(largest) / 127
		inverse := 1 / scale
		if inverse > math.MaxFloat32 { // The scale is 0, or too small to invert.
			inverse = 0
		}
		dst = binary.LittleEndian.AppendUint16(dst, float16.Fromfloat32(scale).Bits())
		for _, v := range block {
			multiple := float64(float32(v * inverse))
			dst = append(dst, byte(int8(multiple+math.Copysign(0.5, multiple))))
		}
	}
	return dst
}
