package device

import (
	"io"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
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

	keeper *keeper
	memory array.Buffer
	file   spillFile
	offset int64
}

func (k *keeper) newStorage(n int, onDisk bool) storage {
	s := storage{keeper: k, hi: n, used: new(atomic.Bool)}
	if onDisk {
		s.file, s.offset = k.file, k.fileSize
		k.fileSize += pageAligned(int64(n) * floatBytes)
	} else {
		s.memory = k.on.Alloc(array.Float32, n)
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
		return s.keeper.copy(dst, s.view(at, at+dst.Len()))
	}
	return s.keeper.readFile(dst, s.offset+int64(at-s.lo)*floatBytes)
}

func (s *storage) write(src array.Buffer, at int) error {
	s.used.Store(true)
	if s.file == nil {
		return s.keeper.copy(s.view(at, at+src.Len()), src)
	}
	return s.keeper.writeFile(src, s.offset+int64(at-s.lo)*floatBytes)
}

func (k *keeper) copy(dst, src array.Buffer) (err error) {
	defer array.CatchDeviceError(&err)
	switch n := dst.Len(); {
	case n == 0 || array.SameStart(dst, src):
	case dst.OnDevice() && src.OnDevice():
		k.on.Copy(backend.Contiguous(dst, n), backend.Contiguous(src, n))
	default:
		array.Convert(dst, src)
	}
	return nil
}

func (k *keeper) readFile(dst array.Buffer, offset int64) error {
	return k.inGoMemory(dst, func(part, host array.Buffer, at int64) error {
		if _, err := k.file.ReadAt(host.Bytes(), offset+at); err != nil {
			return err
		}
		return k.copy(part, host)
	})
}

func (k *keeper) writeFile(src array.Buffer, offset int64) error {
	return k.inGoMemory(src, func(part, host array.Buffer, at int64) error {
		err := k.copy(host, part)
		if err == nil {
			_, err = k.file.WriteAt(host.Bytes(), offset+at)
		}
		return err
	})
}

// inGoMemory calls visit with b itself or, if it is on a device, with each part of it and as much Go memory. at counts bytes.
func (k *keeper) inGoMemory(b array.Buffer, visit func(part, host array.Buffer, at int64) error) error {
	if !b.OnDevice() {
		return visit(b, b, 0)
	}
	host := k.engine.Borrow(b.DType(), placeplan.Chunk)
	defer k.engine.Return(host)
	for at := 0; at < b.Len(); at += placeplan.Chunk {
		part := window(b, at, placeplan.Chunk)
		if err := visit(part, host.Range(0, part.Len()), int64(at)*int64(b.DType().Size())); err != nil {
			return err
		}
	}
	return nil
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
