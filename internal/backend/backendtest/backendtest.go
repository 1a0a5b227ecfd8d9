// Package backendtest lists the back ends for the tests that each must pass: those of package
// backend, and autograd's against PyTorch. One is [Opaque], which only tests have.
package backendtest

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
)

// A Case is a new runtime to test.
type Case struct {
	Name    string
	Runtime *compute.Runtime
	// Borrowed returns the bytes that are out of its pools.
	Borrowed func() int64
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
		cases = append(cases, Case{c.name, compute.New(host, b), func() int64 { return host.Pool().InUse() + opaque.pool.InUse() }})
	}
	return cases, nil
}
