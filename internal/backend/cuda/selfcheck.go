package cuda

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// SelfCheck runs every kernel on a few values, and compares the results with another back end's.
func (b *Backend) SelfCheck(reference backend.Backend) error {
	defer b.Trim()
	for _, p := range probes(probeSizes{rows: 70, cols: 41, depth: 24}) {
		if p.rounds && !b.mixed {
			continue
		}
		if err := b.compare(p, reference); err != nil {
			return fmt.Errorf("the GPU failed its self-check, so it is not used: %w; update the driver, or use the CPU", err)
		}
	}
	return nil
}

// A probe makes some calls, and returns the buffers that they wrote.
type probe struct {
	name   string
	rounds bool // it is for mixed precision
	run    func(r *rig) []buffer
}

// A rig makes the same inputs on any back end.
type rig struct {
	backend.Math
	on     backend.Backend
	random *rand.Rand
	made   []buffer
}

func (r *rig) put(values buffer) buffer {
	b := r.on.Borrow(values.DType(), values.Len())
	array.Convert(b, values)
	r.made = append(r.made, b)
	return b
}

func (r *rig) between(n int, low, high float32) buffer {
	values := make([]float32, n)
	for i := range values {
		values[i] = low + (high-low)*r.random.Float32()
	}
	return r.put(array.Wrap(values))
}

func (r *rig) floats(n int) buffer { return r.between(n, -1, 1) }

func (r *rig) halves(n int) buffer {
	values := array.Alloc(array.BFloat16, n)
	for i := range n {
		values.Halves()[i] = uint16(math.Float32bits(2*r.random.Float32()-1) >> 16)
	}
	return r.put(values)
}

func (r *rig) ints(n int, value func(i int) int) buffer {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(value(i))
	}
	return r.put(array.Wrap(values))
}

// results runs a probe, and copies what it wrote.
func (p probe) results(on backend.Backend) (results [][]float64, err error) {
	r := &rig{Math: on.Math(array.Float32), on: on, random: rand.New(rand.NewPCG(1, 2))}
	defer func() {
		for _, b := range r.made {
			on.Return(b)
		}
	}()
	written := p.run(r)
	if err := on.Wait(); err != nil {
		return nil, err
	}
	for _, b := range written {
		values := make([]float64, b.Len())
		array.Convert(array.Wrap(values), b.Host())
		results = append(results, values)
	}
	return results, nil
}

// compare allows an error in proportion to a result's greatest value.
func (b *Backend) compare(p probe, reference backend.Backend) error {
	on, tolerance := b.exact, 2e-5 // which TF32 would miss
	if p.rounds {
		on, tolerance = b, 2e-2
	}
	got, err := p.results(on)
	if err != nil {
		return err
	}
	want, err := p.results(reference)
	if err != nil {
		return err
	}
	for i, values := range want {
		greatest := 1.0
		for _, w := range values {
			greatest = max(greatest, math.Abs(w))
		}
		for j, w := range values {
			if !(math.Abs(got[i][j]-w) <= tolerance*greatest) {
				return fmt.Errorf("%s gave %g for %g, as value %d of result %d", p.name, got[i][j], w, j, i)
			}
		}
	}
	return nil
}
