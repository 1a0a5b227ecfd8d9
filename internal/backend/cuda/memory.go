package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"runtime"

	"github.com/dustin/go-humanize"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/core/array"
)

const (
	leastBytes = 512
	// stagingBytes is how much the host can send between two waits.
	stagingBytes = 16 << 20
	// idleAllowance is idle memory too small to be worth a wait to free it.
	idleAllowance = 256 << 20
	// garbageAllowance is unused memory too small to be worth a collection.
	garbageAllowance = 32 << 20
)

// memory is the GPU's pool, and the way into it.
type memory struct {
	idle                    map[int][]*allocation // by size
	temps                   []*allocation         // until the call ends
	held, inUse, peak, kept int64                 // by the pool: in all, lent, and the most lent; and outside the pool
	surviving               int64                 // what the last collection has left of kept

	staging []byte // pinned, so that a copy from it needs no wait
	staged  int
}

// An allocation implements array.DeviceMemory. Its pointer is 0 if there was no room for it.
type allocation struct {
	owner   *gpu
	pointer driver.Pointer
	size    int
	version uint64 // counts writes
	lost    bool   // one of them came after a failure
}

// Read panics with an [array.DeviceError] if the values are lost, so that they are never saved.
func (a *allocation) Read(dst []byte, offset int) {
	g := a.owner
	defer g.writing()()
	if len(dst) == 0 {
		return
	}
	if a.lost || a.pointer == 0 {
		panic(array.DeviceError{Cause: g.failure})
	}
	if err := g.device.Download(dst, a.pointer+driver.Pointer(offset)); err != nil || g.aborted.Load() != nil {
		g.check(err)
		panic(array.DeviceError{Cause: g.failure})
	}
	g.staged = 0
}

func (a *allocation) Write(offset int, src []byte) {
	defer a.owner.writing(array.OnDevice(a, array.BFloat16, len(src)))()
	a.owner.upload(a.pointer+driver.Pointer(offset), src)
}

func (g *gpu) upload(dst driver.Pointer, src []byte) {
	for len(src) > 0 && g.failure == nil {
		if g.staged == len(g.staging) {
			g.makeStagingRoom()
			continue
		}
		n := copy(g.staging[g.staged:], src)
		g.check(g.device.Upload(dst, g.staging[g.staged:][:n]))
		g.staged, dst, src = min(roundUp(g.staged+n, leastBytes), len(g.staging)), dst+driver.Pointer(n), src[n:]
	}
}

// makeStagingRoom starts small, since pinned memory is scarce, and a step sends little but its ids.
func (g *gpu) makeStagingRoom() {
	if len(g.staging) == stagingBytes {
		g.wait()
		return
	}
	var err error
	g.staging, err = g.device.AllocHost(min(max(64*len(g.staging), stagingBytes/64), stagingBytes))
	g.staged = 0
	g.check(err)
}

// Holds reports whether b is on this GPU.
func (g *gpu) Holds(b buffer) bool {
	memory, _ := b.Device()
	a, ok := memory.(*allocation)
	return ok && a.owner == g
}

func (g *gpu) allocationOf(b buffer) (a *allocation, offset int) {
	if !g.Holds(b) {
		panic("cuda: the back end was given a buffer that is not its own")
	}
	memory, offset := b.Device()
	return memory.(*allocation), offset
}

// pointer returns 0 for an empty buffer.
func (g *gpu) pointer(b buffer) driver.Pointer {
	if b.Len() == 0 {
		return 0
	}
	a, offset := g.allocationOf(b)
	return a.pointer + driver.Pointer(offset)
}

// Alloc returns n zeros, which are freed some time after nothing refers to them.
func (g *gpu) Alloc(dtype array.DType, n int) buffer {
	defer g.writing()()
	// Go's collector can't see these bytes, so they would fill the card long before it ran by itself.
	if g.kept+int64(n*dtype.Size()) > g.surviving+g.surviving/4+garbageAllowance {
		runtime.GC()
		g.surviving = g.kept
	}
	a := g.allocate(max(n*dtype.Size(), 1))
	if g.failure == nil {
		g.check(g.device.Clear(a.pointer, a.size))
	}
	a.lost = g.failure != nil
	if a.pointer != 0 {
		size := int64(a.size)
		g.kept += size
		runtime.AddCleanup(a, func(pointer driver.Pointer) {
			defer g.writing()()
			g.kept, g.surviving = g.kept-size, max(g.surviving-size, 0)
			g.free(pointer)
		}, a.pointer)
	}
	return array.OnDevice(a, dtype, n)
}

func (g *gpu) free(pointer driver.Pointer) {
	g.wait()
	g.check(g.device.Free(pointer))
}

func (g *gpu) allocate(size int) *allocation {
	a := &allocation{owner: g, size: size}
	if g.failure != nil {
		return a
	}
	pointer, err := g.device.Alloc(size)
	if errors.Is(err, driver.ErrOutOfMemory) {
		g.trim()
		pointer, err = g.device.Alloc(size)
	}
	if errors.Is(err, driver.ErrOutOfMemory) {
		_, total, _ := g.device.Memory()
		err = fmt.Errorf("%w: it has %s, of which this program holds %s and needs %s more; use a smaller batch, or recompute, or end other programs on it",
			driver.ErrOutOfMemory, humanize.IBytes(uint64(total)), humanize.IBytes(uint64(g.held+g.kept)), humanize.IBytes(uint64(size)))
	}
	if g.check(err); err == nil {
		a.pointer = pointer
	}
	return a
}

// Borrow takes n undefined elements from the pool.
func (g *gpu) Borrow(dtype array.DType, n int) buffer {
	defer g.writing()()
	return array.OnDevice(g.get(n*dtype.Size()), dtype, n)
}

// Return gives a buffer from Borrow back.
func (g *gpu) Return(b buffer) {
	defer g.writing()()
	a, _ := g.allocationOf(b)
	g.put(a)
}

// temp returns n undefined elements, until the call ends.
func (g *gpu) temp(dtype array.DType, n int) buffer {
	a := g.get(n * dtype.Size())
	g.temps = append(g.temps, a)
	return array.OnDevice(a, dtype, n)
}

// get has eight sizes for each doubling, so it wastes at most an eighth.
func (g *gpu) get(size int) *allocation {
	size = roundUp(max(size, 1), max(1<<bits.Len(uint(size))>>4, leastBytes))
	g.inUse += int64(size)
	g.peak = max(g.peak, g.inUse)
	if stack := g.idle[size]; len(stack) > 0 {
		g.idle[size] = stack[:len(stack)-1]
		return stack[len(stack)-1]
	}
	if g.held > 2*g.peak+idleAllowance { // Shapes keep changing.
		g.trim()
	}
	a := g.allocate(size)
	if a.pointer != 0 {
		g.held += int64(size)
	}
	return a
}

func (g *gpu) put(a *allocation) {
	a.version++
	g.inUse -= int64(a.size)
	if g.idle == nil {
		g.idle = map[int][]*allocation{}
	}
	if a.pointer != 0 {
		g.idle[a.size] = append(g.idle[a.size], a)
	}
}

// Trim frees what is idle in the pool.
func (g *gpu) Trim() {
	defer g.writing()()
	g.dropNarrowed(0)
	g.trim()
}

func (g *gpu) trim() {
	for size, stack := range g.idle {
		for _, a := range stack {
			g.free(a.pointer)
			g.held -= int64(size)
		}
	}
	clear(g.idle)
}

// Usage is a GPU's memory, in bytes.
type Usage struct {
	Free, Total int64 // of the card
	Held        int64 // by this back end
	Borrowed    int64 // the part of that which is lent
}

// Usage returns the memory now.
func (g *gpu) Usage() (Usage, error) {
	defer g.writing()()
	g.dropNarrowed(0)
	free, total, err := g.device.Memory()
	return Usage{free, total, g.held + g.kept, g.inUse}, cmp.Or(g.failure, err)
}
