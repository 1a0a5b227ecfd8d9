package ptx

import (
	"bytes"
	"fmt"
)

// Each allocation starts in the middle of a slot of its own, so a stray address hits no neighbour.
const (
	slotBits  = 38
	slotStart = 1<<(slotBits-1) + 256
)

// Memory is a device's global memory. It is not safe for concurrent use.
type Memory struct {
	slots []*region // nil once freed; slot 0 is left to the kernels' own variables
}

// NewMemory returns a memory with no allocations.
func NewMemory() *Memory { return &Memory{slots: []*region{nil}} }

// Alloc returns the address of unset bytes, which is a multiple of 256.
func (m *Memory) Alloc(bytes int) uint64 {
	base := uint64(len(m.slots))<<slotBits + slotStart
	m.slots = append(m.slots, &region{name: "an allocation", space: global, base: base, size: uint64(max(bytes, 0))})
	return base
}

// Free ends the allocation that starts at address. The address is never used again.
func (m *Memory) Free(address uint64) error {
	r, err := m.find(address)
	if err != nil {
		return err
	}
	if address != r.base {
		return fmt.Errorf("%#x is not the start of an allocation", address)
	}
	m.slots[address>>slotBits] = nil
	return nil
}

// Read returns a view of memory, all of which must be set.
func (m *Memory) Read(address uint64, size int) ([]byte, error) {
	data, state, err := m.view(address, size)
	if at := bytes.IndexByte(state, unset); at >= 0 {
		return nil, fmt.Errorf("read of unset global memory at %#x", address+uint64(at))
	}
	return data, err
}

// Peek is Read, but allows unset bytes, which are 0xff.
func (m *Memory) Peek(address uint64, size int) ([]byte, error) {
	data, _, err := m.view(address, size)
	return data, err
}

// Write returns a view of memory, which now counts as set.
func (m *Memory) Write(address uint64, size int) ([]byte, error) {
	data, state, err := m.view(address, size)
	fill(state, set)
	return data, err
}

func (m *Memory) view(address uint64, size int) (data, state []byte, err error) {
	r, err := m.find(address)
	if err != nil {
		return nil, nil, err
	}
	from, to := address-r.base, address-r.base+uint64(size)
	if from > r.size || uint64(size) > r.size-from {
		return nil, nil, r.outOfBounds(address, size)
	}
	r.touch()
	return r.data[from:to:to], r.state[from:to], nil
}

func (m *Memory) find(address uint64) (*region, error) {
	slot := address >> slotBits
	if slot == 0 || slot >= uint64(len(m.slots)) {
		return nil, fmt.Errorf("out of bounds: %#x is in no allocation", address)
	}
	if m.slots[slot] == nil {
		return nil, fmt.Errorf("use after free at %#x", address)
	}
	return m.slots[slot], nil
}

type space uint8

const (
	generic space = iota
	global
	shared
	local
	constant
	param
)

var spaceNames = []string{"generic", "global", "shared", "local", "const", "param"}

func (s space) String() string { return spaceNames[s] }

// The states of a byte.
const (
	unset    = 0
	set      = 1
	inFlight = 2 // cp.async has yet to deliver it
)

// A region is an allocation or a variable, with what the checks know of it.
type region struct {
	name        string
	space       space
	readOnly    bool
	base, size  uint64
	data, state []byte // a local variable has one copy for each thread
	cells       []cell // one for each 1<<grain bytes
	grain       uint8
}

// touch makes the bytes on first use, so that an allocation costs nothing until then.
func (r *region) touch() {
	if r.data == nil {
		r.data, r.state = make([]byte, r.size), make([]byte, r.size)
		fill(r.data, 0xff)
	}
}

func (r *region) outOfBounds(address uint64, size int) error {
	return fmt.Errorf("out of bounds: %d bytes at offset %d of %s, which has %d", size, int64(address-r.base), r.name, r.size)
}

func fill(b []byte, value byte) {
	if len(b) > 0 {
		b[0] = value
	}
	for n := 1; n < len(b); n *= 2 {
		copy(b[n:], b[:n])
	}
}
