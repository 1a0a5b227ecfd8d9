package main

import (
	"context"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
)

// runOnGPU times the products, the largest of which has that many values.
func (g gemmFlags) runOnGPU(ctx context.Context, env *cli.Env, values float64) error {
	runtime, gpu, err := g.device.Runtime(ctx, env, g.precision == "mixed")
	if err != nil {
		return err
	}
	// Mixed precision adds copies, and may make the result aside.
	if err := gpu.CheckMemory("the largest product", 10*values, 4*values, "lower -rows, -width or -vocab"); err != nil {
		return err
	}
	on, operands := (*compute.Runtime)(runtime).For(array.Float32), "float32"
	if runtime.MixedPrecision() {
		operands = "bfloat16"
	}
	env.Printf("%v, %s; speeds in GFLOP/s\n", gpu, operands)
	env.Printf("%-11s %-11s %6s %6s %6s %10s\n", "layer", "form", "m", "n", "k", "gradus")
	for _, layer := range g.layers() {
		for _, p := range layer.products(g.rows) {
			speed, err := g.measureOn(ctx, on, p)
			if err != nil {
				return err
			}
			r := gemmResult{
				Kernel: runtime.Kernel(), Threads: runtime.Threads(), Device: gpu.ID(),
				Layer: layer.name, Form: p.form, M: p.c.Rows, N: p.c.Cols, K: p.a.Cols, Speed: speed,
			}
			env.Printf("%-11s %-11s %6d %6d %6d %10.1f\n", r.Layer, r.Form, r.M, r.N, r.K, r.Speed)
			if env.JSON {
				_ = env.Emit(r) // a failed write fails the command
			}
		}
	}
	return nil
}

func (g gemmFlags) measureOn(ctx context.Context, on backend.Backend, p gemmProduct) (float64, error) {
	const queued = 8 // or small products would time only the wait
	upload := func(m cpu.Matrix[float32]) backend.Matrix {
		data := on.Borrow(array.Float32, len(m.Data))
		array.Convert(data, array.Wrap(m.Data))
		return backend.Matrix{Data: data, Rows: m.Rows, Cols: m.Cols, RowStride: m.RowStride, ColStride: m.ColStride}
	}
	c, a, b := upload(p.c), upload(p.a), upload(p.b)
	var err error
	work := func() float64 {
		for range queued {
			on.Math(array.Float32).Multiply(c, a, b, backend.Buffer{}, false)
		}
		err = on.Wait()
		return queued * 2 * float64(c.Rows) * float64(c.Cols) * float64(a.Cols)
	}
	work() // plans the product, and rounds its operands
	var speeds []float64
	for range g.rounds {
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		speeds = append(speeds, g.gflops(work))
	}
	for _, m := range []backend.Matrix{c, a, b} {
		on.Return(m.Data)
	}
	on.Trim()
	return slices.Sorted(slices.Values(speeds))[len(speeds)/2], err
}
