package remote

import "sync"

const pageBytes = 1 << 20

// Memory is a file in the host's memory, which to a GPU is remote. What was never written reads as zeros, and takes no room.
// Distinct bytes may be used concurrently.
type Memory struct {
	mu    sync.Mutex
	pages map[int64][]byte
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
	for rest := dst; len(rest) > 0; {
		n := min(len(rest), int(pageBytes-offset%pageBytes))
		clear(rest[copy(rest[:n], m.page(offset, false)):n])
		rest, offset = rest[n:], offset+int64(n)
	}
	return len(dst), nil
}

// WriteAt implements io.WriterAt.
func (m *Memory) WriteAt(src []byte, offset int64) (int, error) {
	for rest := src; len(rest) > 0; {
		n := copy(m.page(offset, true), rest)
		rest, offset = rest[n:], offset+int64(n)
	}
	return len(src), nil
}

// Close frees the pages.
func (m *Memory) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pages = nil
	return nil
}
