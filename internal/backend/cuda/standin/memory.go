package standin

import (
	"bytes"
	"slices"
	"unsafe"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

type allocation struct {
	bytes     int
	workspace bool // It counts as used, but has no bytes behind it, which keeps a machine cheap.
}

func (m *Machine) fillMemory(api *driver.CUDA) {
	api.MemGetInfo = func(free, total *uint64) status {
		return m.onCard(func(c *card) { *free, *total = uint64(m.options.Memory-c.used), uint64(m.options.Memory) })
	}
	api.MemAlloc = func(p *driver.Pointer, size uint64) status {
		return m.onCard(func(c *card) {
			require(size > 0, "an allocation of no bytes")
			require(size <= uint64(m.options.Memory-c.used), "%w", driver.ErrOutOfMemory)
			a := allocation{int(size), size == driver.WorkspaceBytes && c.workspaces > 0}
			if a.workspace {
				c.workspaces--
				*p = driver.Pointer(c.memory.Alloc(1))
			} else {
				m.allocated.Add(int64(size))
				*p = driver.Pointer(c.memory.Alloc(a.bytes))
			}
			c.allocations[*p], c.used = a, c.used+int64(size)
		})
	}
	// It doesn't wait, so pending work that uses the memory fails.
	api.MemFree = func(p driver.Pointer) status {
		return m.onCard(func(c *card) {
			must(0, c.memory.Free(uint64(p)))
			size := int64(c.allocations[p].bytes)
			c.used -= size
			m.allocated.Add(-size)
			delete(c.allocations, p)
		})
	}
	api.MemAllocHost = func(p *unsafe.Pointer, size uint64) status {
		return m.onCard(func(c *card) {
			require(size > 0, "an allocation of no bytes")
			region := make([]byte, size)
			c.pinned, *p = append(c.pinned, region), unsafe.Pointer(&region[0])
		})
	}
	api.MemcpyHtoDAsync = func(dst driver.Pointer, src unsafe.Pointer, size uint64, h handle) status {
		return m.onStream(h, func(s *stream) {
			require(slices.ContainsFunc(s.pinned, func(region []byte) bool {
				first := uintptr(unsafe.Pointer(&region[0]))
				return uintptr(src) >= first && uint64(uintptr(src)-first)+size <= uint64(len(region))
			}), "an upload from memory that is not pinned")
			s.queue("an upload", func() { copy(s.write(dst, int(size)), unsafe.Slice((*byte)(src), size)) })
		})
	}
	api.MemcpyDtoHAsync = func(dst unsafe.Pointer, src driver.Pointer, size uint64, h handle) status {
		return m.onStream(h, func(s *stream) {
			s.queue("a download", func() { copy(unsafe.Slice((*byte)(dst), size), s.peek(src, int(size))) })
		})
	}
	api.MemsetD8Async = func(dst driver.Pointer, value uint8, size uint64, h handle) status {
		return m.onStream(h, func(s *stream) {
			require(value == 0, "only zeros can be set")
			s.queue("clearing", func() { clear(s.write(dst, int(size))) })
		})
	}
}

func (c *card) read(p driver.Pointer, size int) []byte  { return must(c.memory.Read(uint64(p), size)) }
func (c *card) peek(p driver.Pointer, size int) []byte  { return must(c.memory.Peek(uint64(p), size)) }
func (c *card) write(p driver.Pointer, size int) []byte { return must(c.memory.Write(uint64(p), size)) }

// spoilable returns run, or if that name is spoiled, a job that then flips a high bit of each word that run changed.
func (m *Machine) spoilable(c *card, name string, run func()) func() {
	if _, ok := m.spoiled.Load(name); !ok {
		return run
	}
	return func() {
		before := map[driver.Pointer][]byte{}
		for p, a := range c.allocations {
			if !a.workspace {
				before[p] = bytes.Clone(c.peek(p, a.bytes))
			}
		}
		run()
		for p, old := range before {
			now := c.peek(p, len(old))
			for at := 0; at+4 <= len(old); at += 4 {
				if [4]byte(old[at:]) != [4]byte(now[at:]) {
					c.write(p+driver.Pointer(at), 4)[2] ^= 0x40
				}
			}
		}
	}
}
