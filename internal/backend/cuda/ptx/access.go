package ptx

import (
	"encoding/binary"
	"math/bits"
)

// Each variable has a window of its own in a 32-bit space. A generic address has the space above those bits.
const windowBits = 20

// locate checks the bounds and alignment of an access, and returns its place in the region's data.
//
//go:norace
func (m *machine) locate(in space, address, size uint64, thread int) (*region, uint64) {
	if in > global {
		address = uint64(in)<<32 | address&(1<<32-1)
	}
	var r *region
	if slot := address >> slotBits; slot > 0 && slot < uint64(len(m.memory.slots)) {
		r = m.memory.slots[slot]
	} else if i := uint32(address)>>windowBits - 1; i < uint32(len(m.variables)) && address>>32 == uint64(m.variables[i].space) {
		r, address = m.variables[i], address&(1<<32-1)
	}
	if r == nil || in != generic && r.space != in {
		if _, err := m.memory.find(address); err != nil && in <= global {
			fail(thread, "%v", err)
		}
		fail(thread, "out of bounds: %#x is in no %v variable", uint32(address), in)
	}
	offset := address - r.base
	if offset > r.size || size > r.size-offset {
		fail(thread, "%v", r.outOfBounds(address, int(size)))
	}
	if address&(size-1) != 0 {
		fail(thread, "misaligned: %d bytes at offset %d of %s", size, offset, r.name)
	}
	if r.data == nil {
		r.touch()
	}
	if r.space == local {
		offset += uint64(thread) * r.size
	}
	return r, offset
}

//go:norace
func (m *machine) read(in space, address, size uint64, thread int) []byte {
	r, offset := m.locate(in, address, size, thread)
	if !r.readOnly {
		m.checkRead(r, offset, size, thread)
	}
	return r.data[offset : offset+size]
}

//go:norace
func (m *machine) checkRead(r *region, offset, size uint64, thread int) {
	for _, state := range r.state[offset : offset+size] {
		if state == inFlight {
			fail(thread, "read of offset %d of %s before the wait for its cp.async", offset, r.name)
		}
		if state == unset {
			fail(thread, "read of unset %v memory at offset %d of %s", r.space, offset%r.size, r.name)
		}
	}
	if r.space != local {
		m.track(r, offset, size, thread, false)
	}
}

//go:norace
func (m *machine) checkWrite(r *region, offset, size uint64, thread int, becomes byte) {
	if r.readOnly {
		fail(thread, "write to %s, which is read-only", r.name)
	}
	states := r.state[offset : offset+size]
	for i, state := range states {
		if state == inFlight {
			fail(thread, "write to offset %d of %s before the wait for its cp.async", offset, r.name)
		}
		states[i] = becomes
	}
	if r.space != local {
		m.track(r, offset, size, thread, true)
	}
}

//go:norace
func load(m *machine, in *instruction, mask uint32) {
	n, width := len(in.args)-1, in.kind.bits/8
	addresses := m.at(in.args[n])
	for ; mask != 0; mask &= mask - 1 {
		lane := bits.TrailingZeros32(mask)
		data := m.read(in.space, addresses[lane]+in.offsets[0], uint64(n*width), m.warp.first+lane)
		for i, to := range in.args[:n] {
			var x uint64
			if width == 4 {
				x = uint64(binary.LittleEndian.Uint32(data[4*i:]))
			} else {
				for j, b := range data[i*width:][:width] {
					x |= uint64(b) << (8 * j)
				}
			}
			m.at(to)[lane] = in.kind.extend(x)
		}
	}
}

//go:norace
func store(m *machine, in *instruction, mask uint32) {
	width := in.kind.bits / 8
	addresses, size := m.at(in.args[0]), uint64((len(in.args)-1)*width)
	for ; mask != 0; mask &= mask - 1 {
		lane := bits.TrailingZeros32(mask)
		r, offset := m.locate(in.space, addresses[lane]+in.offsets[0], size, m.warp.first+lane)
		m.checkWrite(r, offset, size, m.warp.first+lane, set)
		for i, from := range in.args[1:] {
			x, data := m.at(from)[lane], r.data[int(offset)+i*width:][:width]
			for j := range data {
				data[j] = byte(x >> (8 * j))
			}
		}
	}
}

// A transfer is a cp.async that its thread has not waited for.
type transfer struct {
	to           *region
	offset, size uint64
	age          uint64 // how many commits came after it
}

func copyAsync(m *machine, in *instruction, mask uint32) {
	for lane := range each(mask) {
		thread, size := m.warp.first+lane, m.at(in.args[2])[lane]
		taken := uint64(uint32(m.at(in.args[len(in.args)-1])[lane]))
		if size != 16 && (in.wide || size != 4 && size != 8) || taken > size {
			fail(thread, "cp.async can't copy %d bytes of %d", taken, size)
		}
		r, offset := m.locate(shared, m.at(in.args[0])[lane]+in.offsets[0], size, thread)
		m.checkWrite(r, offset, size, thread, inFlight)
		data, from := r.data[offset:offset+size], m.at(in.args[1])[lane]+in.offsets[1]
		if taken > 0 && from%size != 0 {
			fail(thread, "misaligned: %d bytes at %#x", size, from)
		}
		if taken == size {
			copy(data, m.read(global, from, size, thread))
		} else {
			clear(data)
			for i := range taken {
				data[i] = m.read(global, from+i, 1, thread)[0]
			}
		}
		m.warp.transfers[lane] = append(m.warp.transfers[lane], transfer{to: r, offset: offset, size: size})
	}
}

func commitCopies(m *machine, _ *instruction, mask uint32) {
	for lane := range each(mask) {
		for i := range m.warp.transfers[lane] {
			m.warp.transfers[lane][i].age++
		}
	}
}

// awaitCopies counts a copy as written at its wait, so other threads need a barrier after that.
func awaitCopies(m *machine, in *instruction, mask uint32) {
	for lane := range each(mask) {
		left := m.warp.transfers[lane][:0]
		for _, t := range m.warp.transfers[lane] {
			if len(in.args) > 0 && t.age <= m.at(in.args[0])[lane] {
				left = append(left, t)
				continue
			}
			fill(t.to.state[t.offset:t.offset+t.size], set)
			m.track(t.to, t.offset, t.size, m.warp.first+lane, true)
		}
		m.warp.transfers[lane] = left
	}
}
