package interpret

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// An address is a region's number above regionBits bits of offset, so no access can stray from one to another.
const regionBits = 40

const (
	argumentRegion = iota + 1
	stackRegion
	constantRegion
)

const allLanes = 1<<16 - 1

type lanes [16]uint32

type machine struct {
	fn      *function
	next    int
	general [17]int64
	vectors [32]lanes
	masks   [8]uint16
	order   int  // the sign of the last comparison
	clean   bool // no wide register has been written since VZEROUPPER
	regions [][]byte
}

// newMachine starts with rubbish in the registers.
func newMachine(fn *function, constants []byte) *machine {
	m := &machine{fn: fn, regions: [][]byte{stackRegion: make([]byte, fn.frame), constantRegion: constants}}
	fp := slices.Index(generalNames, "FP")
	for i := range fp {
		m.general[i] = -0x5a5a5a5a5a5a
	}
	copy(m.general[fp:], []int64{argumentRegion << regionBits, stackRegion << regionBits, constantRegion << regionBits})
	for i := range m.vectors {
		m.vectors[i] = broadcast(0x7fc0dead)
	}
	return m
}

func (m *machine) mapRegion(data []byte) (base int64) {
	m.regions = append(m.regions, data)
	return int64(len(m.regions)-1) << regionBits
}

func (m *machine) run() {
	for m.next >= 0 {
		in := &m.fn.code[m.next]
		m.next++
		in.execute(m, in.args)
	}
}

func (m *machine) fault(format string, args ...any) {
	panic(fmt.Sprintf("%s: %s: %s", m.fn.name, m.fn.code[m.next-1].text, fmt.Sprintf(format, args...)))
}

func (m *machine) address(a operand) int64 {
	return m.general[a.number] + a.scale*m.general[a.index] + a.value
}

func (m *machine) bytes(address int64, n int) []byte {
	region, offset := uint64(address)>>regionBits, address&(1<<regionBits-1)
	if region >= uint64(len(m.regions)) || offset+int64(n) > int64(len(m.regions[region])) {
		m.fault("the access at %#x is out of bounds", address)
	}
	return m.regions[region][offset:][:n]
}

func (m *machine) integer(a operand) int64 {
	switch a.kind {
	case immediate:
		return a.value
	case memory:
		return int64(binary.LittleEndian.Uint64(m.bytes(m.address(a), 8)))
	}
	return m.general[a.number]
}

// read returns the chosen lanes among a's first n, and zeros elsewhere. The others' memory is not touched.
func (m *machine) read(a operand, n int, chosen uint16) (v lanes) {
	for i := range n {
		switch {
		case chosen>>i&1 == 0:
		case a.kind == memory:
			v[i] = binary.LittleEndian.Uint32(m.bytes(m.address(a)+4*int64(i), 4))
		default:
			v[i] = m.vectors[a.number][i]
		}
	}
	return v
}

// write stores the chosen lanes among v's first n. In a register, the lanes from n on become zeros.
func (m *machine) write(a operand, v lanes, n int, chosen uint16) {
	for i := range n {
		switch {
		case chosen>>i&1 == 0:
		case a.kind == memory:
			binary.LittleEndian.PutUint32(m.bytes(m.address(a)+4*int64(i), 4), v[i])
		default:
			m.vectors[a.number][i] = v[i]
		}
	}
	if a.kind == vector {
		clear(m.vectors[a.number][n:])
		m.clean = false
	}
}

// mask returns an opmask, or the sign bits of a vector.
func (m *machine) mask(a operand) (bits uint16) {
	if a.kind == opmask {
		if a.number == 0 {
			m.fault("K0 can't be a mask")
		}
		return m.masks[a.number]
	}
	for i, lane := range m.vectors[a.number][:a.lanes] {
		bits |= uint16(lane>>31) << i
	}
	return bits
}

func broadcast(bits uint32) (v lanes) {
	for i := range v {
		v[i] = bits
	}
	return v
}
