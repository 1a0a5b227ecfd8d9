package ptx

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"
)

const (
	warpSize = 32
	allLanes = 1<<warpSize - 1
)

// maxSteps is how many instructions a warp may run before it counts as a runaway.
var maxSteps = 1 << 26

// A register holds a value for each lane. Bits above the value's width mean nothing.
type register [warpSize]uint64

// The registers that every kernel has.
const (
	threadIndex = iota
	laneIndex
	blockSize
	blockIndex
	gridSize
	sink
	fixedRegisters
)

// A path is the lanes of a warp that are at one instruction.
type path struct {
	pc      int
	mask    uint32
	waiting bool
}

type warp struct {
	first     int // thread
	live      uint32
	steps     int
	paths     []path
	registers []register
	transfers [warpSize][]transfer
	met       [warpSize][warpSize]uint64 // when two lanes last shared a bar.warp.sync
}

// A machine runs a launch: one block at a time, and in it one warp at a time up to a barrier.
// Its hot functions are go:norace, since only one goroutine has it and the detector would only slow them.
type machine struct {
	kernel    *Kernel
	memory    *Memory
	variables []*region
	warps     []*warp
	warp      *warp
	current   *instruction
	scratch   register

	launchTime, blockTime, barrierTime, now uint64
}

// Idle machines are kept for their register files and shadow memory. A sync.Pool would drop many under -race.
var idle = make(chan *machine, 8)

func takeMachine() *machine {
	select {
	case m := <-idle:
		return m
	default:
		return new(machine)
	}
}

func (m *machine) release() {
	m.memory = nil
	select {
	case idle <- m:
	default:
	}
}

type fault struct {
	thread int
	text   string
}

func fail(thread int, format string, args ...any) { panic(fault{thread, fmt.Sprintf(format, args...)}) }

// Run executes a one-dimensional launch, and stops at the first fault. The arguments are the packed parameter space.
func (k *Kernel) Run(memory *Memory, blocks, threads int, arguments []byte) (err error) {
	if blocks < 1 || threads < 1 || threads > k.maxThreads {
		return fmt.Errorf("kernel %s: can't launch %d blocks of %d threads; a block has at most %d", k.name, blocks, threads, k.maxThreads)
	}
	if len(arguments) != k.parameterBytes {
		return fmt.Errorf("kernel %s: got %d bytes of arguments, want %d", k.name, len(arguments), k.parameterBytes)
	}
	m, block := takeMachine(), 0
	defer m.release()
	defer func() {
		switch f := recover().(type) {
		case nil:
		case fault:
			err = fmt.Errorf("kernel %s, line %d (%s), block %d, thread %d: %s", k.name, m.current.line, m.current.text, block, f.thread, f.text)
		default:
			panic(f)
		}
	}()
	m.kernel, m.memory, m.launchTime = k, memory, clock.Add(1)
	m.bind(threads, arguments)
	for ; block < blocks; block++ {
		m.runBlock(m.startBlock(block, blocks, threads))
	}
	return nil
}

// bind gives each of the kernel's variables a region.
func (m *machine) bind(threads int, arguments []byte) {
	n := len(m.kernel.variables)
	m.variables = resize(m.variables, n)
	for i, v := range m.kernel.variables {
		if m.variables[i] == nil {
			m.variables[i] = new(region)
		}
		r := m.variables[i]
		r.name, r.space, r.base, r.size = v.name, v.space, v.address(i), uint64(v.size)
		r.readOnly = v.space != shared && v.space != local
		size := v.size
		if v.space == local {
			size *= threads
		}
		r.data, r.state = resize(r.data, size), resize(r.state, size)
		switch v.space {
		case shared:
			r.cells, r.grain = resize(r.cells, (size+3)/4), 2
		case param:
			copy(r.data, arguments[v.offset:])
		case global, constant:
			clear(r.data[copy(r.data, v.initial):])
		}
	}
}

// resize keeps whatever lies in a slice's spare room.
func resize[T any](s []T, n int) []T {
	s = s[:cap(s)]
	return slices.Grow(s, max(n-len(s), 0))[:n]
}

//go:norace
func (m *machine) startBlock(block, blocks, threads int) []*warp {
	m.blockTime = clock.Add(1)
	for _, r := range m.variables {
		if !r.readOnly {
			clear(r.state)
		}
	}
	m.warps = resize(m.warps, (threads+warpSize-1)/warpSize)
	for i := range m.warps {
		if m.warps[i] == nil {
			m.warps[i] = &warp{first: i * warpSize}
		}
		w := m.warps[i]
		w.live, w.steps = allLanes>>max(w.first+warpSize-threads, 0), 0
		w.paths = append(w.paths[:0], path{mask: w.live})
		w.registers = resize(w.registers, m.kernel.registers)
		for lane := range warpSize {
			for r, value := range [...]int{threadIndex: w.first + lane, laneIndex: lane, blockSize: threads, blockIndex: block, gridSize: blocks} {
				w.registers[r][lane] = uint64(value)
			}
			w.transfers[lane] = w.transfers[lane][:0]
		}
	}
	return m.warps
}

func (m *machine) runBlock(warps []*warp) {
	for {
		m.now = clock.Add(1)
		m.barrierTime = m.now
		var barrier *instruction
		for _, w := range warps {
			m.warp = w
			for m.advance() {
			}
			for _, p := range w.paths {
				if in := &m.kernel.code[p.pc]; in.flow != blockBarrier {
					m.current = in
					fail(w.first+bits.TrailingZeros32(p.mask), "the mask names lanes %#x, which have exited or are elsewhere", m.members(in, p.mask)&^p.mask)
				}
			}
			for i, p := range w.paths {
				m.current = &m.kernel.code[p.pc]
				if barrier != nil && barrier != m.current {
					fail(w.first+bits.TrailingZeros32(p.mask), "the barrier can never complete: other threads wait at line %d", barrier.line)
				}
				barrier, w.paths[i] = m.current, path{pc: p.pc + 1, mask: p.mask}
			}
		}
		if barrier == nil {
			return
		}
	}
}

// advance runs the path that is furthest behind, so that paths meet again. It reports whether there was one to run.
//
//go:norace
func (m *machine) advance() bool {
	w, code := m.warp, m.kernel.code
	chosen, next := -1, len(code)
	for i, p := range w.paths {
		switch {
		case p.waiting:
		case chosen < 0:
			chosen = i
		case p.pc < w.paths[chosen].pc:
			chosen, next = i, w.paths[chosen].pc
		default:
			next = min(next, p.pc)
		}
	}
	if chosen < 0 {
		return false
	}
	pc, mask := w.paths[chosen].pc, w.paths[chosen].mask
	w.paths[chosen] = w.paths[len(w.paths)-1]
	w.paths = w.paths[:len(w.paths)-1]
	for pc < next {
		in, active := &code[pc], mask
		m.current = in
		if w.steps++; w.steps > maxSteps {
			fail(w.first+bits.TrailingZeros32(mask), "runaway loop: the warp has run %d instructions", maxSteps)
		}
		if in.guard != 0 {
			active &= truths(m.at(in.guard)) ^ in.negate
		}
		switch {
		case active == 0:
		case in.flow == straight:
			in.run(m, in, active)
		case in.flow == jump && active == mask:
			pc = in.target
			continue
		case in.flow == together && m.members(in, active)&^active == 0:
			in.run(m, in, active)
		default:
			w.join(pc+1, mask&^active)
			switch in.flow {
			case jump:
				w.join(in.target, active)
			case leave:
				w.live &^= active
			default:
				w.wait(pc, active, in.flow == together)
			}
			return true
		}
		pc++
	}
	w.join(pc, mask)
	return true
}

// join adds lanes to the path at pc. A waiting path there tries its instruction again.
//
//go:norace
func (w *warp) join(pc int, mask uint32) {
	if mask == 0 {
		return
	}
	for i, p := range w.paths {
		if p.pc == pc {
			w.paths[i] = path{pc: pc, mask: p.mask | mask}
			return
		}
	}
	w.paths = append(w.paths, path{pc: pc, mask: mask})
}

// wait parks lanes at pc. With retry, meeting others there wakes them all.
func (w *warp) wait(pc int, mask uint32, retry bool) {
	for i, p := range w.paths {
		if p.pc == pc {
			w.paths[i] = path{pc, p.mask | mask, !retry}
			return
		}
	}
	w.paths = append(w.paths, path{pc, mask, true})
}

// at returns an operand. Constants have negative numbers, and all warps share them.
//
//go:norace
func (m *machine) at(operand int32) *register {
	if operand < 0 {
		return &m.kernel.constants[^operand]
	}
	return &m.warp.registers[operand]
}

//go:norace
func truths(r *register) (mask uint32) {
	for lane := warpSize - 1; lane >= 0; lane-- {
		mask = mask<<1 | uint32(r[lane]&1)
	}
	return mask
}

func each(mask uint32) iter.Seq[int] {
	return func(yield func(int) bool) {
		for left := mask; left != 0 && yield(bits.TrailingZeros32(left)); left &= left - 1 {
		}
	}
}
