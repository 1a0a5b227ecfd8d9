// Package backendtest lists the back ends for the tests that each must pass: those of package
// backend, and autograd's against PyTorch. One is [Opaque], which only tests have.
package backendtest

import (
	"sync"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cuda"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/backend/cuda/standin"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
)

// A Case is a new runtime to test.
type Case struct {
	Name    string
	Runtime *compute.Runtime
	// Borrowed returns the bytes that are out of its pools.
	Borrowed func() int64
	// Approximate says that it has kernels of its own, and so not the CPU's bits.
	Approximate bool
}

// All returns a case for each back end, the CPU first.
func All(options cpu.Options) ([]Case, error) {
	var cases []Case
	for _, c := range []struct {
		name  string
		types []array.DType
	}{
		{"cpu", nil},
		{"opaque", []array.DType{array.Float32, array.Float64}},
		{"opaque-float32", []array.DType{array.Float32}},
	} {
		host, err := cpu.New(options)
		if err != nil {
			return nil, err
		}
		var b backend.Backend = host
		opaque := NewOpaque(host, c.types...)
		if c.types != nil {
			b = opaque
		}
		cases = append(cases, Case{c.name, compute.New(host, b), func() int64 { return host.Pool().InUse() + opaque.pool.InUse() }, false})
	}
	if testing.Short() { // The race detector slows the PTX interpreter tenfold.
		return cases, nil
	}
	host, err := cpu.New(options)
	if err != nil {
		return nil, err
	}
	gpu, err := OnGPU(host, standin.OrReal(1), 0, false)
	return append(cases, gpu), err
}

// OnGPU returns a case on the CUDA back end. It skips the self-check, which has a test of its own.
func OnGPU(host *cpu.Engine, api *driver.API, index int, mixed bool) (Case, error) {
	device, err := open(api, index)
	if err != nil {
		return Case{}, err
	}
	gpu, err := cuda.New(device, mixed)
	if err != nil {
		return Case{}, err
	}
	return Case{Name: "cuda", Runtime: compute.New(host, gpu), Approximate: true, Borrowed: func() int64 {
		usage, _ := gpu.Usage() // A failure has ended the pass too.
		return host.Pool().InUse() + usage.Borrowed
	}}, nil
}

// realDevices holds a func for each index. Tests share a real GPU's workspace, as there are hundreds of them.
var realDevices sync.Map

func open(api *driver.API, index int) (*driver.Device, error) {
	opener := func() (*driver.Device, error) { return driver.Open(api, index) }
	if !standin.RealGPU() || api != standin.OrReal(1) {
		return opener()
	}
	once, _ := realDevices.LoadOrStore(index, sync.OnceValues(opener))
	return once.(func() (*driver.Device, error))()
}
