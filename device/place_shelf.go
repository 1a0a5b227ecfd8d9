package device

import (
	"io"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/core/array"
)

const floatBytes = 4

// spillFile is a scratch.File: what was never written reads as zeros, and errors name it.
type spillFile interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}

// shelf keeps elements lo to hi of one slot of a bucket, in memory or in a file.
// Positions count from the start of the bucket. It starts as zeros.
type shelf struct {
	lo, hi  int
	sharded bool
	used    *atomic.Bool // it may hold something else than zeros

	memory array.Buffer
	file   spillFile
	offset int64
}

func (k *keeper) newShelf(b *bucket, sharded, onDisk bool) shelf {
	s := shelf{hi: b.Len, sharded: sharded, used: new(atomic.Bool)}
	if sharded {
		s.lo, s.hi = b.lo, b.hi
	}
	if onDisk {
		s.file, s.offset = k.file, k.fileSize
		k.fileSize += pageAligned(int64(s.hi-s.lo) * floatBytes)
	} else {
		s.memory = array.Alloc(array.Float32, s.hi-s.lo)
	}
	return s
}

func pageAligned(bytes int64) int64 {
	const page = 4096
	return (bytes + page - 1) / page * page
}

// direct reports whether a pass can work on the shelf's own memory.
func (s *shelf) direct() bool { return s.file == nil && !s.sharded }

// view returns part of a shelf in memory.
func (s *shelf) view(lo, hi int) array.Buffer { return s.memory.Range(lo-s.lo, hi-s.lo) }

// read fills dst from position at. Like write, it has nothing to do for the shelf's own view.
func (s *shelf) read(dst array.Buffer, at int) error {
	if s.file == nil {
		copyUnlessSame(dst, s.view(at, at+dst.Len()))
		return nil
	}
	_, err := s.file.ReadAt(dst.Bytes(), s.offset+int64(at-s.lo)*floatBytes)
	return err
}

func (s *shelf) write(src array.Buffer, at int) error {
	s.used.Store(true)
	if s.file == nil {
		copyUnlessSame(s.view(at, at+src.Len()), src)
		return nil
	}
	_, err := s.file.WriteAt(src.Bytes(), s.offset+int64(at-s.lo)*floatBytes)
	return err
}

func copyUnlessSame(dst, src array.Buffer) {
	if to, from := dst.Bytes(), src.Bytes(); len(to) > 0 && &to[0] != &from[0] {
		copy(to, from)
	}
}

// whole lends change all of an unsharded shelf, and stores the result.
func (k *keeper) whole(s *shelf, change func(array.Buffer) error) error {
	if s.direct() {
		return change(s.memory)
	}
	all := k.borrow(s.hi)
	defer k.giveBack(all)
	if err := s.read(all, 0); err != nil {
		return err
	}
	if err := change(all); err != nil {
		return err
	}
	return s.write(all, 0)
}
