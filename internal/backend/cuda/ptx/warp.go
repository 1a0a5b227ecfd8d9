package ptx

import (
	"encoding/binary"
	"math/bits"
)

// members returns the lanes that must be at a warp instruction for the active ones to go on.
//
//go:norace
func (m *machine) members(in *instruction, active uint32) (all uint32) {
	if in.wide {
		return allLanes
	}
	masks := m.at(in.args[len(in.args)-1])
	for ; active != 0; active &= active - 1 {
		lane := bits.TrailingZeros32(active)
		if masks[lane]>>lane&1 == 0 {
			fail(m.warp.first+lane, "the mask %#x leaves out the lane itself", uint32(masks[lane]))
		}
		all |= uint32(masks[lane])
	}
	return all
}

//go:norace
func shuffle(m *machine, in *instruction, mask uint32) {
	sources := in.args[len(in.args)-4:]
	values, b, c, members := *m.at(sources[0]), m.at(sources[1]), m.at(sources[2]), m.at(sources[3])
	for ; mask != 0; mask &= mask - 1 {
		lane := bits.TrailingZeros32(mask)
		by, segment := int(b[lane]&31), int(c[lane]>>8&31)
		limit := lane&segment | int(c[lane]&31)&^segment
		from := lane&segment | by&^segment
		switch in.mode {
		case "up":
			from = lane - by
		case "down":
			from = lane + by
		case "bfly":
			from = lane ^ by
		}
		valid := from <= limit
		if in.mode == "up" {
			valid = from >= limit
		}
		if !valid {
			from = lane
		}
		if members[lane]>>from&1 == 0 {
			fail(m.warp.first+lane, "the mask leaves out lane %d, which is read", from)
		}
		m.at(in.args[0])[lane] = values[from]
		if len(in.args) == 6 {
			m.at(in.args[1])[lane] = truth(valid)
		}
	}
}

func vote(m *machine, in *instruction, mask uint32) {
	votes := truths(m.at(in.args[1]))
	for lane := range each(mask) {
		members := uint32(m.at(in.args[2])[lane])
		ayes := votes & members
		result := uint64(ayes)
		switch in.mode {
		case "all":
			result = truth(ayes == members)
		case "any":
			result = truth(ayes != 0)
		case "uni":
			result = truth(ayes == members || ayes == 0)
		}
		m.at(in.args[0])[lane] = result
	}
}

func syncWarp(m *machine, in *instruction, mask uint32) {
	m.now = clock.Add(1)
	for lane := range each(mask) {
		for other := range each(uint32(m.at(in.args[0])[lane])) {
			m.warp.met[lane][other] = m.now
		}
	}
}

// loadMatrices is ldmatrix: lane 8i+r names row r of matrix i, and lane 4r+c gets that row's pair c.
//
//go:norace
func loadMatrices(m *machine, in *instruction, _ uint32) {
	n := len(in.args) - 1
	addresses := *m.at(in.args[n])
	for i, to := range in.args[:n] {
		var rows [8][]byte
		for r := range rows {
			rows[r] = m.read(in.space, addresses[8*i+r]+in.offsets[0], 16, m.warp.first+8*i+r)
		}
		d := m.at(to)
		for lane := range d {
			r, c := lane/4, lane%4
			if in.mode == "trans" {
				d[lane] = uint64(binary.LittleEndian.Uint16(rows[2*c][2*r:])) | uint64(binary.LittleEndian.Uint16(rows[2*c+1][2*r:]))<<16
			} else {
				d[lane] = uint64(binary.LittleEndian.Uint32(rows[r][4*c:]))
			}
		}
	}
}

// multiplyMatrices is mma.m16n8k16. The manual leaves the order and rounding of its sums open, and this rounds once.
//
//go:norace
func multiplyMatrices(m *machine, in *instruction, _ uint32) {
	var a [16][16]float64
	var b [8][16]float64 // by column
	for i, from := range in.args[4:10] {
		for lane, pair := range m.at(from) {
			var to []float64
			if i < 4 {
				to = a[lane/4+i%2*8][lane%4*2+i/2*8:]
			} else {
				to = b[lane/4][lane%4*2+i%2*8:]
			}
			to[0], to[1] = float64(single(pair<<16)), float64(single(pair&^0xffff))
		}
	}
	var d [4]register
	for i := range d {
		for lane, c := range m.at(in.args[10+i]) {
			row, column := &a[lane/4+i/2*8], &b[lane%4*2+i%2]
			even, odd := float64(single(c)), 0.0
			for k := 0; k < 15; k += 2 {
				even += row[k] * column[k]
				odd += row[k+1] * column[k+1]
			}
			d[i][lane] = singleBits(float32(even + odd))
		}
	}
	for i := range d {
		*m.at(in.args[i]) = d[i]
	}
}
