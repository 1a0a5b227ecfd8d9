// Package numio reads and writes slices of little-endian numbers. When the
// file's encoding is the slice's own type, the bytes move without a copy.
package numio

import (
	"encoding/binary"
	"errors"
	"io"
	"unsafe"
)

// Number is a type that can be read and written as it is.
type Number interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float32 | float64
}

// Read fills dst from r. Input that ends early gives [io.ErrUnexpectedEOF].
func Read[T Number](r io.Reader, dst []T) error {
	var err error
	if hostIsLittleEndian() {
		_, err = io.ReadFull(r, bytesOf(dst))
	} else {
		err = binary.Read(r, binary.LittleEndian, dst)
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Write writes src to w.
func Write[T Number](w io.Writer, src []T) error {
	if !hostIsLittleEndian() {
		return binary.Write(w, binary.LittleEndian, src)
	}
	_, err := w.Write(bytesOf(src))
	return err
}

func bytesOf[T Number](s []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(element)))
}

func hostIsLittleEndian() bool {
	return binary.NativeEndian.Uint16([]byte{1, 0}) == 1
}
