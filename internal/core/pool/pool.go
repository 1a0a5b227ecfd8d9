// Package pool hands out reusable buffers, so that a steady training step
// allocates next to nothing.
//
// Buffers live on the Go heap: one that is never put back is collected like any
// other slice. They are 64-byte aligned and their contents are undefined.
package pool

import (
	"fmt"
	"math"
	"math/bits"
	"sync"
	"unsafe"
)

// Element lists what a buffer may hold. None of these contains a pointer, so
// one buffer can serve them in turn.
type Element interface {
	float32 | float64 | int32 | uint16 | byte
}

const (
	// stepBits gives eight size classes to each doubling: at most an eighth of a buffer is wasted.
	stepBits = 3
	steps    = 1 << stepBits
	classes  = bits.UintSize * steps

	// sweepPeriod is how many Gets a buffer may sit out before it is dropped:
	// several training steps of any model.
	sweepPeriod = 1 << 16

	// freeAllowance is idle memory too small to be worth dropping.
	freeAllowance = 8 << 20
)

// A Pool keeps idle buffers by size. The zero value is ready for use, and a
// Pool is safe for concurrent use.
type Pool struct {
	mu      sync.Mutex
	stacks  [classes][]idleBuffer // oldest first
	inUse   int64
	idle    int64
	peak    int64 // of inUse, since the sweep before last
	recent  int64 // peak of inUse since the last sweep
	clock   int64 // counts Gets
	limit   int64
	limited bool
}

type idleBuffer struct {
	bytes []byte
	since int64
}

// New returns an empty pool.
func New() *Pool { return new(Pool) }

// Get returns a buffer of n elements with undefined contents.
func Get[T Element](p *Pool, n int) []T {
	if n == 0 {
		return nil
	}
	return fromBytes[T](p.get(byteSize[T](n)))[:n]
}

// Put gives back a buffer that Get returned; it may have been shortened from
// the end. A slice without capacity is ignored.
func Put[T Element](p *Pool, s []T) {
	if cap(s) == 0 {
		return
	}
	p.put(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), byteSize[T](cap(s))))
}

// Alloc returns n zeros for long-lived use outside any pool, aligned like a
// pool's buffers and on huge pages when large.
func Alloc[T Element](n int) []T {
	if n == 0 {
		return []T{}
	}
	return fromBytes[T](allocate(byteSize[T](n)))
}

// InUse returns the bytes that have been handed out and not put back.
func (p *Pool) InUse() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inUse
}

// Idle returns the bytes that wait for reuse.
func (p *Pool) Idle() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.idle
}

// SetIdleLimit caps the bytes that wait for reuse; the oldest buffers beyond it
// go back to the system. A negative limit removes the cap.
func (p *Pool) SetIdleLimit(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit, p.limited = bytes, bytes >= 0
	if p.limited {
		p.shrinkTo(p.limit)
	}
}

// Trim gives every idle buffer back to the system.
func (p *Pool) Trim() {
	p.mu.Lock()
	p.shrinkTo(0)
	p.peak, p.recent = p.inUse, p.inUse
	p.mu.Unlock()
	finishRelease()
}

func (p *Pool) get(size int) []byte {
	class, size := classOf(size)
	if b := p.reuse(class, int64(size)); b != nil {
		return b
	}
	return allocate(size)
}

// reuse books a buffer as in use, and returns an idle one or nil if the caller must allocate it.
func (p *Pool) reuse(class int, size int64) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clock++
	if p.clock%sweepPeriod == 0 {
		p.sweep()
	}
	p.recent = max(p.recent, p.inUse+size)
	p.peak = max(p.peak, p.recent)
	b := p.pop(class)
	// While shapes keep changing, idle buffers of the wrong sizes pile up. Past half again the
	// most that was ever needed at once, a larger one has to do, or old ones make room.
	if room := p.peak + p.peak/2 + freeAllowance - p.inUse - size; b == nil && p.idle > room {
		for larger := class + 1; b == nil && larger <= class+steps; larger++ {
			b = p.pop(larger)
		}
		if b == nil {
			p.shrinkTo(room)
		}
	}
	p.inUse += max(size, int64(len(b)))
	return b
}

// pop takes the most recently freed buffer of a class, which is the likeliest to be in cache.
func (p *Pool) pop(class int) []byte {
	stack := p.stacks[class]
	if len(stack) == 0 {
		return nil
	}
	last := len(stack) - 1
	b := stack[last].bytes
	stack[last] = idleBuffer{}
	p.stacks[class] = stack[:last]
	p.idle -= int64(len(b))
	return b
}

func (p *Pool) put(b []byte) {
	class, size := classOf(len(b))
	if size != len(b) {
		panic(fmt.Sprintf("pool: Put of a buffer of %d bytes that did not come from Get", len(b)))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse -= int64(size)
	p.idle += int64(size)
	p.stacks[class] = append(p.stacks[class], idleBuffer{b, p.clock})
	if p.limited {
		p.shrinkTo(p.limit)
	}
}

// sweep drops the buffers that sat out a whole period.
func (p *Pool) sweep() {
	for class := range p.stacks {
		for len(p.stacks[class]) > 0 && p.clock-p.stacks[class][0].since > sweepPeriod {
			p.dropOldest(class)
		}
	}
	p.peak, p.recent = p.recent, p.inUse
}

// shrinkTo drops buffers, longest idle first, until at most limit bytes are idle.
func (p *Pool) shrinkTo(limit int64) {
	for p.idle > max(limit, 0) {
		oldest, since := 0, int64(math.MaxInt64)
		for class := range p.stacks {
			if stack := p.stacks[class]; len(stack) > 0 && stack[0].since <= since {
				oldest, since = class, stack[0].since
			}
		}
		p.dropOldest(oldest)
	}
}

func (p *Pool) dropOldest(class int) {
	b := p.stacks[class][0].bytes
	p.stacks[class][0] = idleBuffer{}
	p.stacks[class] = p.stacks[class][1:]
	p.idle -= int64(len(b))
	releasePages(b)
}

// classOf returns the smallest size class that holds size bytes, and that class's size.
func classOf(size int) (class, rounded int) {
	last := (size - 1) / alignment
	shift := max(bits.Len(uint(last))-1-stepBits, 0)
	step := last >> shift
	return shift*steps + step, (step + 1) << shift * alignment
}

func byteSize[T Element](n int) int {
	var zero T
	width := int(unsafe.Sizeof(zero))
	if n < 0 || n > (math.MaxInt-math.MaxInt/steps)/width {
		panic(fmt.Sprintf("pool: a buffer cannot hold %d elements", n))
	}
	return n * width
}

func fromBytes[T Element](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/byteSize[T](1))
}
