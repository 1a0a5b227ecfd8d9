package csr

import (
	"errors"
	"fmt"
	"slices"
)

// selfCheck runs each kernel beside its portable twin. The inputs are small integers, so every sum is exact in any order.
func (k *Kernels) selfCheck() (err error) {
	const size = 1 << 12
	a, b := make([]float32, size), make([]float32, size)
	for i := range size {
		a[i], b[i] = float32(i*i%31-15), float32(i*i%23-11)
	}
	// Seven entries fill each kernel's groups, and leave some over.
	first, at := []int32{0, 3, 4, 9, 17, 30, 41}, []int32{70, 1, 22, 43, 104, 85, 126}
	for _, v := range k.tiles {
		err = errors.Join(err, twins("tile", v, portableTile(v.rows, v.width), a, func(run tileFunc, out []float32) {
			run(out, a, b, b, first, at, at, 5, 2, 3, false)
			run(out[strip:], b, a, a, first, at, at, 1, 4, 2, true)
		}))
	}
	for _, v := range k.dots {
		err = errors.Join(err, twins("dots", v, portableDots(v.rows), a, func(run dotsFunc, out []float32) {
			run(out, a, b, first, at, 200, 3*strip, 2*strip, 0)
		}))
	}
	for _, v := range k.vectors {
		err = errors.Join(err, twins("vector", v, portableVector(v.rows), a, func(run vectorFunc, out []float32) {
			run(out, a, b, first, 16*strip, 2*strip)
		}))
	}
	return errors.Join(err,
		twins("elements", k.elements, portableElements(k.elements.width), a, func(run elementsFunc, out []float32) { run(out, a, b, first) }),
		twins("samples", k.samples, portableSamples(k.samples.width), a, func(run samplesFunc, out []float32) { run(out, a, b, first) }),
		twins("gather", variant[gatherFunc]{run: k.gather}, portableGather, a, func(run gatherFunc, out []float32) { run(out, b, at) }),
		twins("outer", k.outer, portableOuter(k.outer.rows), a, func(run outerFunc, out []float32) { run(out, a, b, 2*strip, 11) }))
}

// twins calls a kernel and its twin, each on a copy of start.
func twins[F any](name string, v variant[F], twin F, start []float32, call func(run F, out []float32)) error {
	got, want := slices.Clone(start), slices.Clone(start)
	call(v.run, got)
	call(twin, want)
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s %d×%d differs from its portable twin", name, v.rows, v.width)
	}
	return nil
}
