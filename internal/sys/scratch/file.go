// Package scratch makes temporary files that belong to one process and vanish with it, even when it is killed.
package scratch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// File is a scratch file. Parts that were never written read as zeros, past its end too.
// ReadAt and WriteAt may be called concurrently.
type File struct {
	file   *os.File
	size   atomic.Int64 // a short read below this offset means that data was lost
	closed atomic.Bool
}

// Create makes an empty file in dir, which is made if needed; "" means [DefaultDir].
// The purpose, such as "tokens", starts the file's name.
func Create(dir, purpose string) (*File, error) {
	dir, err := Resolve(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("can't make the scratch folder %s: %w; choose a writable folder", dir, disk.Cause(err))
	}
	file, err := createAnonymous(dir, purpose)
	if err != nil {
		return nil, fmt.Errorf("can't make a scratch file in %s: %w; choose a writable folder", dir, disk.Cause(err))
	}
	return &File{file: file}, nil
}

// Name returns the path that errors show. The folder need not list it.
func (f *File) Name() string { return f.file.Name() }

// Size returns the end of the furthest write, or what Truncate set since.
func (f *File) Size() int64 { return f.size.Load() }

// ReadAt fills p from offset. It never returns io.EOF.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, fmt.Errorf("scratch file %s: read at negative offset %d", f.Name(), offset)
	}
	if f.closed.Load() {
		return 0, f.wrapError("read", os.ErrClosed)
	}
	stored := int(max(0, min(int64(len(p)), f.Size()-offset)))
	n, err := f.file.ReadAt(p[:stored], offset)
	if errors.Is(err, io.EOF) {
		return n, fmt.Errorf("scratch file %s: short read, %d of %d bytes at offset %d: %w; check the disk, or choose another scratch folder",
			f.Name(), n, stored, offset, io.ErrUnexpectedEOF)
	}
	if err != nil {
		return n, f.wrapError("read", err)
	}
	clear(p[stored:])
	return len(p), nil
}

// WriteAt stores p at offset, and grows the file as needed.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.file.WriteAt(p, offset)
	for end := offset + int64(n); n > 0; {
		if size := f.Size(); end <= size || f.size.CompareAndSwap(size, end) {
			break
		}
	}
	return n, f.wrapError("write", err)
}

// Truncate sets the size, so that all beyond it reads as zeros. No read or write may be in progress.
func (f *File) Truncate(size int64) error {
	if err := f.file.Truncate(size); err != nil {
		return f.wrapError("resize", err)
	}
	f.size.Store(size)
	return nil
}

// Sync waits until the disk has all that was written.
func (f *File) Sync() error { return f.wrapError("write", f.file.Sync()) }

// Evict is Sync, and then on Linux drops the file from the page cache, so that the next read is from the disk.
func (f *File) Evict() error {
	if err := f.Sync(); err != nil {
		return err
	}
	return f.wrapError("evict", dropCache(f.file))
}

// Close deletes the file. Closing twice is harmless.
func (f *File) Close() error {
	if f.closed.Swap(true) {
		return nil
	}
	return f.wrapError("close", f.file.Close())
}

func (f *File) wrapError(verb string, err error) error {
	if err == nil {
		return nil
	}
	remedy := "; check the disk, or choose another scratch folder"
	switch {
	case isFull(err):
		remedy = "; free some space, or choose a scratch folder on a larger disk"
	case errors.Is(err, os.ErrClosed):
		remedy = ""
	}
	return fmt.Errorf("can't %s scratch file %s: %w%s", verb, f.Name(), disk.Cause(err), remedy)
}
