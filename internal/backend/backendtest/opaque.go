package backendtest

import (
	"slices"
	"sync"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Opaque is a back end that behaves as a GPU's does, and computes with the CPU's kernels. The host
// can't index its memory, it takes no Go memory, and it does no work until someone waits.
type Opaque struct {
	engine *cpu.Engine
	types  []array.DType
	pool   pool.Pool // not the engine's, whose kernels would borrow what queued work still needs

	mu    sync.Mutex
	queue []func()
	waits int
}

// NewOpaque returns a back end with arithmetic for those types.
func NewOpaque(engine *cpu.Engine, types ...array.DType) *Opaque {
	return &Opaque{engine: engine, types: types}
}

// Waits returns how often the host has waited for work that was not done yet.
func (o *Opaque) Waits() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.waits
}

func (o *Opaque) enqueue(work func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue = append(o.queue, work)
}

// Wait does the work so far.
func (o *Opaque) Wait() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	queue := o.queue
	o.queue = nil
	if len(queue) > 0 {
		o.waits++
	}
	for _, work := range queue {
		work()
	}
	return nil
}

// memory is one allocation.
type memory struct {
	owner *Opaque
	whole array.Buffer
}

func (m *memory) Read(dst []byte, offset int) {
	_ = m.owner.Wait()
	copy(dst, m.whole.Bytes()[offset:])
}

func (m *memory) Write(offset int, src []byte) {
	src = slices.Clone(src)
	m.owner.enqueue(func() { copy(m.whole.Bytes()[offset:], src) })
}

// Holds reports whether b came from o.
func (o *Opaque) Holds(b array.Buffer) bool {
	device, _ := b.Device()
	m, ok := device.(*memory)
	return ok && m.owner == o
}

// Alloc returns n zeros.
func (o *Opaque) Alloc(dtype array.DType, n int) array.Buffer {
	return array.OnDevice(&memory{o, o.engine.Alloc(dtype, n)}, dtype, n)
}

// Borrow returns n elements, which are NaN or −1 until they are written.
func (o *Opaque) Borrow(dtype array.DType, n int) array.Buffer {
	m := &memory{o, array.Borrow(&o.pool, dtype, n)}
	m.Write(0, slices.Repeat([]byte{0xff}, m.whole.Size()))
	return array.OnDevice(m, dtype, n)
}

// Return lets the next Borrow have the memory at once, although work on it may still be queued.
func (o *Opaque) Return(b array.Buffer) {
	device, _ := b.Device()
	device.(*memory).whole.Return(&o.pool)
}

// Trim frees the idle buffers.
func (o *Opaque) Trim() {
	_ = o.Wait()
	o.pool.Trim()
}

// Copy copies between two views.
func (o *Opaque) Copy(dst, src backend.View) {
	o.reveal(&dst.Data, &src.Data)
	o.enqueue(func() { o.engine.Copy(dst, src) })
}

// Math returns the arithmetic for one of its types.
func (o *Opaque) Math(dtype array.DType) backend.Math {
	if !slices.Contains(o.types, dtype) {
		return nil
	}
	return queued{o, o.engine.Math(dtype)}
}

// reveal replaces each buffer with the Go memory behind it.
func (o *Opaque) reveal(buffers ...*array.Buffer) {
	for _, b := range buffers {
		if b.DType() == 0 {
			continue
		}
		if !o.Holds(*b) {
			panic("backendtest: the back end was given a buffer that is not its own")
		}
		device, offset := b.Device()
		first := offset / b.DType().Size()
		*b = device.(*memory).whole.Range(first, first+b.Len())
	}
}
