package tensor

import (
	"sync"

	"github.com/gradus-ml/gradus/internal/core/compute"

	"gonum.org/v1/gonum/blas"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
)

// Runtime owns what computing needs: the threads, the buffer pool and the
// kernels. It is safe for concurrent use, uses no CPU when idle, and needs no closing.
type Runtime opaqueRuntime

// opaqueRuntime keeps the internal type out of the documentation. Pointers to the two convert freely.
type opaqueRuntime = compute.Runtime

// Device names a processor other than the CPU. Package cuda makes them.
type Device opaqueDevice

type opaqueDevice = compute.Device

// RuntimeOptions configures a [Runtime]. The zero value suits most programs.
type RuntimeOptions struct {
	// Device, unless nil, computes in place of the CPU, which then does only what the device lacks.
	Device *Device
	// Threads is the number of threads; 0 means the CPUs that this process may use.
	// Results don't depend on it.
	Threads int
	// Kernel forces a kernel set: "portable", "avx2", "avx512" or "neon". Empty
	// means that of the environment variable GRADUS_KERNEL, or else the fastest.
	Kernel string
	// BLAS, if set, computes the float32 matrix products. Results may then
	// depend on the number of threads.
	BLAS blas.Float32
	// MixedPrecision makes training faster by rounding the operands of its large matrix products to 16 bits.
	// All that is stored stays float32, and so do the passes that only predict. It does nothing beside BLAS,
	// or on a processor that would gain nothing: see [Runtime.MixedPrecision].
	MixedPrecision bool
	// Warn, if set, is told when the fastest kernel set fails its check at start-up, and a slower one is used.
	Warn func(message string)
}

// NewRuntime returns a runtime of its own. It fails if this processor can't run the kernel set asked for,
// or if the device can't be used.
func NewRuntime(options RuntimeOptions) (*Runtime, error) {
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	host := cpu.Options{Threads: options.Threads, Set: options.Kernel, BLAS: options.BLAS, Mixed: options.MixedPrecision, Warn: options.Warn}
	runtime, err := compute.Open(host, (*compute.Device)(options.Device))
	return (*Runtime)(runtime), err
}

// DefaultRuntime returns the shared runtime that serves wherever none is given.
// It panics if GRADUS_KERNEL names a set that can't run; [NewRuntime] returns that as an error.
func DefaultRuntime() *Runtime { return defaultRuntime() }

var defaultRuntime = sync.OnceValue(func() *Runtime {
	runtime, err := NewRuntime(RuntimeOptions{})
	check(err, "DefaultRuntime")
	return runtime
})

// Threads returns the number of threads.
func (r *Runtime) Threads() int { return (*compute.Runtime)(r).CPU().Threads() }

// MixedPrecision reports whether training uses mixed precision.
func (r *Runtime) MixedPrecision() bool { return (*compute.Runtime)(r).Mixed() }

// Kernel returns the name of the kernel set.
func (r *Runtime) Kernel() string { return (*compute.Runtime)(r).CPU().Name() }
