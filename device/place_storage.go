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

// storage keeps elements lo to hi of one slot of a bucket, in memory or in a file.
// Positions count from the start of the bucket. It starts as zeros.
type storage struct {
	lo, hi  int
	sharded bool
	used    *atomic.Bool // it may hold something other than zeros

	memory array.Buffer
	file   spillFile
	offset int64
}

func (k *keeper) newStorage(n int, onDisk bool) storage {
	s := storage{hi: n, used: new(atomic.Bool)}
	if onDisk {
		s.file, s.offset = k.file, k.fileSize
		k.fileSize += pageAligned(int64(n) * floatBytes)
	} else {
		s.memory = array.Alloc(array.Float32, n)
	}
	return s
}

func (k *keeper) bucketStorage(b *bucket, sharded, onDisk bool) storage {
	if !sharded {
		return k.newStorage(b.Len, onDisk)
	}
	s := k.newStorage(b.hi-b.lo, onDisk)
	s.lo, s.hi, s.sharded = b.lo, b.hi, true
	return s
}

func pageAligned(bytes int64) int64 {
	const page = 4096
	return (bytes + page - 1) / page * page
}

// direct reports whether a pass can work on the storage's memory in place.
func (s *storage) direct() bool { return s.file == nil && !s.sharded }

// view returns elements lo to hi of a storage in memory.
func (s *storage) view(lo, hi int) array.Buffer { return s.memory.Range(lo-s.lo, hi-s.lo) }

// read fills dst from position at. Like write, it copies nothing if given the storage's own view.
func (s *storage) read(dst array.Buffer, at int) error {
	if s.file == nil {
		copyUnlessSame(dst, s.view(at, at+dst.Len()))
		return nil
	}
	_, err := s.file.ReadAt(dst.Bytes(), s.offset+int64(at-s.lo)*floatBytes)
	return err
}

func (s *storage) write(src array.Buffer, at int) error {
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

// modifyWhole calls change on all the elements of an unsharded storage, and writes them back.
func (k *keeper) modifyWhole(s *storage, change func(array.Buffer) error) error {
	if s.direct() {
		return change(s.memory)
	}
	all := k.borrow(s.hi)
	defer k.recycle(all)
	if err := s.read(all, 0); err != nil {
		return err
	}
	if err := change(all); err != nil {
		return err
	}
	return s.write(all, 0)
}
