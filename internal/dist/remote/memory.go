package remote

import (
	"errors"
	"maps"
	"sync"
	"sync/atomic"
)

const pageBytes = 1 << 20

var errClosed = errors.New("the remote buffer is closed")

// Memory is a file in the host's memory, which to a GPU is remote. What was never written reads as zeros, and takes no room.
// Distinct bytes may be used concurrently.
type Memory struct {
	mu     sync.Mutex
	pages  map[int64][]byte
	closed atomic.Bool
}

// page returns the bytes from offset to the end of its page, or nil if that is not there and need not be.
func (m *Memory) page(offset int64, create bool) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	number := offset / pageBytes
	if m.pages[number] == nil {
		if !create {
			return nil
		}
		if m.pages == nil {
			m.pages = map[int64][]byte{}
		}
		m.pages[number] = make([]byte, pageBytes)
	}
	return m.pages[number][offset%pageBytes:]
}

// ReadAt implements io.ReaderAt.
func (m *Memory) ReadAt(dst []byte, offset int64) (int, error) {
	if m.closed.Load() {
		return 0, errClosed
	}
	for rest := dst; len(rest) > 0; {
		n := min(len(rest), int(pageBytes-offset%pageBytes))
		clear(rest[copy(rest[:n], m.page(offset, false)):n])
		rest, offset = rest[n:], offset+int64(n)
	}
	return len(dst), nil
}

// WriteAt implements io.WriterAt.
func (m *Memory) WriteAt(src []byte, offset int64) (int, error) {
	if m.closed.Load() {
		return 0, errClosed
	}
	for rest := src; len(rest) > 0; {
		n := copy(m.page(offset, true), rest)
		rest, offset = rest[n:], offset+int64(n)
	}
	return len(src), nil
}

// Name is for messages.
func (m *Memory) Name() string { return "host memory" }

// Size returns a size that reaches past all that was written.
func (m *Memory) Size() (size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for number := range m.pages {
		size = max(size, (number+1)*pageBytes)
	}
	return size
}

// Truncate makes all from size on zeros.
func (m *Memory) Truncate(size int64) error {
	clear(m.page(size, false))
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.pages, func(number int64, _ []byte) bool { return number*pageBytes >= size })
	return nil
}

// Close frees the pages.
func (m *Memory) Close() error {
	m.closed.Store(true)
	return m.Truncate(0)
}
