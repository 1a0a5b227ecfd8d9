// Package compute holds the representation behind tensor.Runtime.
package compute

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// Runtime is a back end, and the CPU that does what it lacks. tensor.Runtime is this type under another name.
type Runtime struct {
	cpu     *cpu.Engine
	backend backend.Backend
	exact   *Runtime
}

// New returns a runtime. Its back end may be the CPU itself.
func New(cpu *cpu.Engine, b backend.Backend) *Runtime {
	r := &Runtime{cpu: cpu, backend: b}
	r.exact = r
	exact := b
	if !r.OnDevice() {
		exact = cpu.Exact()
	} else if rounder, ok := b.(backend.Rounder); ok {
		exact = rounder.Exact()
	}
	if exact != b {
		r.exact = New(cpu.Exact(), exact)
	}
	return r
}

// Device is a back end that has not been opened. tensor.Device is this type under another name.
type Device struct {
	// Open may check the device against the host.
	Open func(host backend.Backend, mixed bool) (backend.Backend, error)
}

// Open returns a runtime on the device, or on the CPU if that is nil.
func Open(options cpu.Options, device *Device) (*Runtime, error) {
	mixed := options.Mixed
	options.Mixed = mixed && device == nil
	host, err := cpu.New(options)
	if err != nil {
		return nil, err
	}
	var b backend.Backend = host
	if device != nil && device.Open != nil {
		b, err = device.Open(host, mixed)
	}
	if err != nil {
		return nil, err
	}
	return New(host, b), nil
}

// Mixed reports whether it has mixed precision.
func (r *Runtime) Mixed() bool { return r.exact != r }

// Exact returns a runtime with the same threads and memory, and no mixed precision.
func (r *Runtime) Exact() *Runtime { return r.exact }

// CPU returns the host's threads, pool and kernels.
func (r *Runtime) CPU() *cpu.Engine { return r.cpu }

// OnDevice reports whether the back end is something else than the CPU.
func (r *Runtime) OnDevice() bool { return r.backend != backend.Backend(r.cpu) }

// For returns where values of that type are computed and kept.
func (r *Runtime) For(dtype array.DType) backend.Backend {
	if r.OnDevice() && dtype.IsFloat() && r.backend.Math(dtype) != nil {
		return r.backend
	}
	return r.cpu
}

// Holder returns the one of the two whose memory the buffer is.
func (r *Runtime) Holder(b array.Buffer) backend.Backend {
	if b.OnDevice() {
		return r.backend
	}
	return r.cpu
}

// Wait is that of the back end.
func (r *Runtime) Wait() error { return r.backend.Wait() }

// Trim frees the idle buffers of both.
func (r *Runtime) Trim() {
	r.cpu.Trim()
	if r.OnDevice() {
		r.backend.Trim()
	}
}
