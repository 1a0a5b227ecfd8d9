// Package remote keeps equal entries in a scratch file or in host memory, and copies them to and from the caller's memory.
package remote

import (
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/sys/scratch"
)

// A file is a scratch.File, or Memory.
type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Name() string
	Size() int64
	Truncate(size int64) error
}

// Buffer is a run of entries that read as zeros until stored. Distinct entries may be used concurrently.
type Buffer struct {
	file
	dtype    array.DType
	elements int // in one entry

	mu      sync.RWMutex // Resize excludes loads and stores
	entries int
}

// New makes a buffer in dir; "" means the default scratch folder.
func New(dir string, dtype array.DType, elements, entries int) (*Buffer, error) {
	b := &Buffer{dtype: dtype, elements: elements, entries: entries}
	err := b.checkEntries(entries)
	if err == nil {
		b.file, err = scratch.Create(dir, "remote")
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// InMemory makes a buffer in the host's memory.
func InMemory(dtype array.DType, elements, entries int) (*Buffer, error) {
	b := &Buffer{file: new(Memory), dtype: dtype, elements: elements, entries: entries}
	return b, b.checkEntries(entries)
}

// Warning returns what to tell a user who chose dir, or "" if it is on a disk.
func Warning(dir string) string {
	dir, err := scratch.Resolve(dir)
	if err != nil || !scratch.InMemory(dir) {
		return ""
	}
	return dir + " is kept in memory, so spilling there saves none: choose a folder on a disk"
}

func (b *Buffer) entryBytes() int64 { return int64(b.elements) * int64(b.dtype.Size()) }

func (b *Buffer) checkEntries(entries int) error {
	if entries < 1 {
		return fmt.Errorf("a remote buffer needs at least one entry, not %d", entries)
	}
	if int64(b.elements) > math.MaxInt64/int64(b.dtype.Size())/int64(entries) {
		return fmt.Errorf("%d entries of %d elements are more than a file can hold", entries, b.elements)
	}
	return nil
}

// OnDisk returns the file of a buffer from [New].
func (b *Buffer) OnDisk() *scratch.File { return b.file.(*scratch.File) }

// A Handle is embedded in a public type, so that our commands can reach its buffer with [Of], and users can't.
type Handle struct{ of *Buffer }

func (h Handle) buffer() *Buffer { return h.of }

// Handle returns b's.
func (b *Buffer) Handle() Handle { return Handle{b} }

// Of returns the buffer of a device.RemoteBuffer.
func Of(public interface{ buffer() *Buffer }) *Buffer { return public.buffer() }

// Entries returns the number of entries.
func (b *Buffer) Entries() int {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.entries
}

// Resize sets the number of entries. Those that it drops are zeros if they come back.
func (b *Buffer) Resize(entries int) error {
	if err := b.checkEntries(entries); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.Truncate(min(b.Size(), int64(entries)*b.entryBytes())); err != nil {
		return err
	}
	b.entries = entries
	return nil
}

// Load copies the entry at offset into dst.
func (b *Buffer) Load(dst array.Buffer, offset int) error { return b.move(b.ReadAt, dst, offset) }

// Store copies src to the entry at offset.
func (b *Buffer) Store(offset int, src array.Buffer) error { return b.move(b.WriteAt, src, offset) }

func (b *Buffer) move(transfer func([]byte, int64) (int, error), memory array.Buffer, offset int) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if offset < 0 || offset >= b.entries {
		return fmt.Errorf("offset %d is outside the remote buffer's entries, 0 to %d", offset, b.entries-1)
	}
	if memory.DType() != b.dtype || memory.Len() != b.elements {
		return fmt.Errorf("an entry of this remote buffer is %d %v, not %d %v", b.elements, b.dtype, memory.Len(), memory.DType())
	}
	_, err := transfer(memory.Bytes(), int64(offset)*b.entryBytes())
	return err
}
