package gguf

import (
	"encoding/binary"
	"math"
)

// Metadata is the file's keys and values, in order.
type Metadata []Pair

// A Pair is a key with its value. llama.cpp accepts only one type for each key.
type Pair struct {
	key   string
	value value
}

type value struct {
	kind  uint32
	bytes []byte
}

// The kinds of value that we write.
const (
	kindUint32  = 4
	kindInt32   = 5
	kindFloat32 = 6
	kindBool    = 7
	kindString  = 8
	kindArray   = 9
)

func (v value) append(b []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(b, v.kind), v.bytes...)
}

// Uint32 is a pair for a size or an id.
func Uint32(key string, n int) Pair {
	return Pair{key, value{kindUint32, binary.LittleEndian.AppendUint32(nil, uint32(n))}}
}

// Float32 is a pair for a fraction.
func Float32(key string, x float64) Pair {
	return Pair{key, value{kindFloat32, binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(x)))}}
}

// String is a pair for a text.
func String(key, s string) Pair { return Pair{key, value{kindString, appendString(nil, s)}} }

// Bool is a pair for a switch.
func Bool(key string, on bool) Pair {
	if on {
		return Pair{key, value{kindBool, []byte{1}}}
	}
	return Pair{key, value{kindBool, []byte{0}}}
}

// Strings is a pair for a list of texts.
func Strings(key string, items []string) Pair { return array(key, kindString, items, appendString) }

// Int32s is a pair for a list of numbers.
func Int32s(key string, items []int32) Pair {
	return array(key, kindInt32, items, func(b []byte, n int32) []byte { return binary.LittleEndian.AppendUint32(b, uint32(n)) })
}

func array[T any](key string, kind uint32, items []T, appendItem func([]byte, T) []byte) Pair {
	b := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(nil, kind), uint64(len(items)))
	for _, item := range items {
		b = appendItem(b, item)
	}
	return Pair{key, value{kindArray, b}}
}

func appendString(b []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint64(b, uint64(len(s))), s...)
}

// ModelMetadata returns the keys that open a file. Those of settings get the architecture's name as their prefix.
func ModelMetadata(architecture, name string, t Type, settings Metadata) Metadata {
	const quantizationVersion = 2
	metadata := Metadata{
		String("general.architecture", architecture),
		String("general.name", name),
		Uint32("general.file_type", int(t.fileType)),
		Uint32("general.quantization_version", quantizationVersion),
	}
	for _, pair := range settings {
		metadata = append(metadata, Pair{architecture + "." + pair.key, pair.value})
	}
	return metadata
}
