// Package gguf writes version 3 of GGUF, the model file of llama.cpp and Ollama. It knows no model.
package gguf

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

const (
	version   = 3
	alignment = 32
)

// A Tensor is an entry of the file.
type Tensor struct {
	Name   string
	Shape  []int // rows first; the file lists the sizes in reverse
	Type   Type
	Values Values
}

// Values gives visit all of a tensor's values in row-major order, in pieces of any length.
type Values func(visit func([]float32) error) error

func (t Tensor) count() int64 {
	count := int64(1)
	for _, n := range t.Shape {
		count *= int64(n)
	}
	return count
}

// Write writes a whole file, holding only a piece of one tensor at a time.
func Write(w io.Writer, metadata Metadata, tensors []Tensor) error {
	header, err := appendHeader(nil, metadata, tensors)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	for _, t := range tensors {
		if err := t.write(w); err != nil {
			return err
		}
	}
	return nil
}

func appendHeader(b []byte, metadata Metadata, tensors []Tensor) ([]byte, error) {
	le := binary.LittleEndian
	b = le.AppendUint32(append(b, "GGUF"...), version)
	b = le.AppendUint64(b, uint64(len(tensors)))
	b = le.AppendUint64(b, uint64(len(metadata)))
	for _, pair := range metadata {
		b = pair.value.append(appendString(b, pair.key))
	}
	var offset int64
	for _, t := range tensors {
		if !t.Type.holds(t.Shape) {
			return nil, fmt.Errorf("%s has the shape %v, which %s cannot store", t.Name, t.Shape, t.Type)
		}
		b = le.AppendUint32(appendString(b, t.Name), uint32(len(t.Shape)))
		for _, n := range slices.Backward(t.Shape) {
			b = le.AppendUint64(b, uint64(n))
		}
		b = le.AppendUint64(le.AppendUint32(b, t.Type.id), uint64(offset))
		size := t.Type.size(t.count())
		offset += size + padding(size)
	}
	return append(b, make([]byte, padding(int64(len(b))))...), nil
}

func (t Tensor) write(w io.Writer) error {
	const chunk = 1 << 15 // values: whole blocks, and few enough to stay in cache
	var encoded []byte
	var count int64
	err := t.Values.inGroups(t.Type.blockLength)(func(values []float32) error {
		count += int64(len(values))
		for part := range slices.Chunk(values, chunk) {
			if err := t.Type.check(t.Name, part); err != nil {
				return err
			}
			encoded = t.Type.encode(encoded[:0], part)
			if _, err := w.Write(encoded); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if count != t.count() {
		return fmt.Errorf("%s has %d values, and its shape is %v", t.Name, count, t.Shape)
	}
	_, err = w.Write(make([]byte, padding(t.Type.size(count))))
	return err
}

func padding(size int64) int64 { return -size & (alignment - 1) }
