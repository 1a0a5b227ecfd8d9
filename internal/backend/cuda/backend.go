// Package cuda is the back end for NVIDIA's GPUs. Its products are cuBLASLt's, and the rest its own kernels.
//
// All work goes to one stream, in order, so a buffer may be reused as soon as its last call is queued.
// The first failure is final: later calls do nothing, and what they would have written can't be read.
package cuda

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/core/array"
)

type buffer = array.Buffer

// Backend is a GPU at one precision.
type Backend struct {
	*gpu
	mixed bool
	exact *Backend
}

// gpu is what both precisions share. Exported methods take the lock, and the others expect it.
type gpu struct {
	mu      sync.Mutex
	device  *driver.Device
	failure error
	aborted atomic.Pointer[error] // why a link was given up

	launcher
	memory
	narrowed narrowCache
	clock    clock
}

// New loads the kernels onto a device. If mixed, products and attention round their operands to bfloat16.
func New(device *driver.Device, mixed bool) (*Backend, error) {
	g := &gpu{device: device}
	if err := g.loadKernels(); err != nil {
		return nil, err
	}
	b := &Backend{gpu: g}
	b.exact = b
	if mixed {
		b = &Backend{gpu: g, mixed: true, exact: b}
	}
	return b, nil
}

// Opener returns what opens a GPU for a runtime, and checks it against the host.
func Opener(load func() (*driver.API, error), index int) func(host backend.Backend, mixed bool) (backend.Backend, error) {
	return func(host backend.Backend, mixed bool) (backend.Backend, error) {
		api, err := load()
		if err != nil {
			return nil, err
		}
		device, err := driver.Open(api, index)
		if err != nil {
			return nil, err
		}
		b, err := New(device, mixed)
		if err == nil {
			err = b.SelfCheck(host)
		}
		return b, err
	}
}

// Name returns the card's name.
func (b *Backend) Name() string { return b.device.Name }

// Exact returns the same GPU without mixed precision.
func (b *Backend) Exact() backend.Backend { return b.exact }

// Math returns the arithmetic for float32, the only type that it has.
func (b *Backend) Math(dtype array.DType) backend.Math {
	if dtype != array.Float32 {
		return nil
	}
	return arithmetic{b.gpu, b.mixed}
}

// arithmetic implements backend.Math.
type arithmetic struct {
	*gpu
	mixed bool
}

// Wait returns when the GPU has caught up.
func (g *gpu) Wait() error {
	defer g.writing()()
	g.wait()
	return g.failure
}

func (g *gpu) wait() {
	g.check(g.device.Wait())
	g.staged = 0
}

func (g *gpu) check(err error) {
	if cause := g.aborted.Load(); cause != nil { // After that the driver may report nothing.
		err = *cause
	}
	if err != nil && g.failure == nil {
		g.failure = fmt.Errorf("%s (GPU %d): %w", g.device.Name, g.device.Ordinal, err)
	}
}

// writing begins a call that writes those buffers, and returns what ends it.
func (g *gpu) writing(outputs ...buffer) (end func()) {
	g.mu.Lock()
	return func() {
		defer g.mu.Unlock()
		for _, out := range outputs {
			if out.Len() > 0 {
				a, _ := g.allocationOf(out)
				a.version, a.lost = a.version+1, a.lost || g.failure != nil
			}
		}
		for _, a := range g.temps {
			g.put(a)
		}
		g.temps = g.temps[:0]
	}
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }
