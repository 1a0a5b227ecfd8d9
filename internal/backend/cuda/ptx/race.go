package ptx

import "sync/atomic"

// The clock ticks at each launch, block and barrier. It never goes back, so old stamps need no clearing.
var clock atomic.Uint64

// A stamp is a time and two threads, which are the same unless several have read.
type stamp uint64

const (
	threadBits = 10
	maxThreads = 1 << threadBits
)

func (s stamp) time() uint64 { return uint64(s) >> (2 * threadBits) }
func (s stamp) first() int   { return int(s >> threadBits % maxThreads) }
func (s stamp) second() int  { return int(s % maxThreads) }

func stampOf(time uint64, first, second int) stamp {
	return stamp(time<<(2*threadBits)) | stamp(first<<threadBits|second)
}

// A cell remembers who last used a few bytes.
type cell struct{ written, read stamp }

// refine makes cells no wider than size. Most memory is used by words, and never needs narrower ones.
func (r *region) refine(size uint64) {
	if r.cells == nil {
		r.cells, r.grain = make([]cell, (r.size+3)/4), 2
	}
	for ; size < 1<<r.grain; r.grain-- {
		halves := make([]cell, 2*len(r.cells))
		for i := range halves {
			halves[i] = r.cells[i/2]
		}
		r.cells = halves
	}
}

// track records an access, and fails if no barrier parts it from one that conflicts.
//
//go:norace
func (m *machine) track(r *region, offset, size uint64, thread int, write bool) {
	if r.cells == nil || size < 1<<r.grain {
		r.refine(size)
	}
	since := m.launchTime
	if r.space == shared {
		since = m.blockTime
	}
	mine := stampOf(m.now, thread, thread)
	cells := r.cells[offset>>r.grain : (offset+size)>>r.grain]
	for i := range cells {
		c := &cells[i]
		if t := c.written.time(); t >= since && (t < m.blockTime || t >= m.barrierTime) {
			m.requireOrder(r, offset, t, c.written.first(), thread, "wrote")
		}
		t := c.read.time()
		open := t >= since && (t < m.blockTime || t >= m.barrierTime)
		first, second := c.read.first(), c.read.second()
		switch {
		case write:
			if open {
				m.requireOrder(r, offset, t, first, thread, "read")
				m.requireOrder(r, offset, t, second, thread, "read")
			}
			c.written = mine
		case !open:
			c.read = mine
		case t < m.blockTime: // Another block's read conflicts with every later write, so it stays.
		case !m.ordered(t, first, thread):
			if first/warpSize == second/warpSize { // A reader in another warp is the better witness.
				c.read = stampOf(m.now, first, thread)
			}
		case !m.ordered(t, second, thread):
			c.read = stampOf(m.now, second, thread)
		default:
			c.read = mine
		}
	}
}

// ordered reports whether what other did at a time since the block's last barrier comes before what thread does now.
//
//go:norace
func (m *machine) ordered(time uint64, other, thread int) bool {
	return other == thread || m.now > time && other/warpSize == thread/warpSize && m.warp.met[thread%warpSize][other%warpSize] > time
}

//go:norace
func (m *machine) requireOrder(r *region, offset, time uint64, other, thread int, did string) {
	if time < m.blockTime {
		fail(thread, "race in %v memory: thread %d of another block %s offset %d of %s", r.space, other, did, offset, r.name)
	}
	if !m.ordered(time, other, thread) {
		fail(thread, "race in %v memory: thread %d %s offset %d of %s, with no barrier since", r.space, other, did, offset, r.name)
	}
}
