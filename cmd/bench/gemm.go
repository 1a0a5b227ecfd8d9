package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

const (
	gemmMaxValues = 1 << 29 // in one layer's three matrices: 2 GiB
	gonumMaxSide  = 1024    // gonum gets a corner of each product, or it would take minutes
)

type gemmFlags struct {
	rows, width, vocab, rounds int
	sample                     time.Duration
	precision                  string
	device                     deviceflag.Choice
}

func gemmCommand() cli.Command {
	return cli.Command{
		Name:    "gemm",
		Summary: "Time the matrix products of GPT-2's linear layers.",
		Usage:   "[flags]",
		Details: "Each product alternates with a loop of multiply-adds that never leaves the registers, so the\n" +
			"share of that float32 peak holds even when the machine's speed drifts. Figures are medians of the rounds.\n" +
			"The gonum column is the portable kernel set, on at most 1024 of each dimension.\n" +
			"A GPU has neither column. In mixed precision its operands are rounded beforehand.",
		Examples: []string{"bench gemm", "bench gemm -rows 1024 -threads 1 -json"},
		Setup: func(f *cli.Flags) cli.Action {
			var g gemmFlags
			f.Group("Shapes")
			f.CountVar(&g.rows, "rows", 256, 1, "`N` tokens in a batch")
			f.CountVar(&g.width, "width", 768, 1, "the model's width, `N`")
			f.CountVar(&g.vocab, "vocab", 50257, 1, "`N` tokens in the vocabulary")
			declarePrecision(f, &g.precision, "float32")
			g.device.Declare(f)
			f.Group("Timing")
			f.CountVar(&g.rounds, "rounds", 7, 1, "time each product `N` times")
			f.DurationVar(&g.sample, "round-time", 20*time.Millisecond, "repeat a product for at least `TIME` in each round")
			return func(ctx context.Context, env *cli.Env, _ []string) error { return g.run(ctx, env) }
		},
	}
}

// gemmResult is one line of output. The product is M×K by K×N.
type gemmResult struct {
	Kernel  string  `json:"kernel"`
	Threads int     `json:"threads"`
	Device  string  `json:"device"`
	Layer   string  `json:"layer"`
	Form    string  `json:"form"`
	M       int     `json:"m"`
	N       int     `json:"n"`
	K       int     `json:"k"`
	Speed   float64 `json:"gflops"`
	Peak    float64 `json:"peak_gflops,omitempty"`
	Share   float64 `json:"share_of_peak,omitempty"`
	Gonum   float64 `json:"gonum_gflops,omitempty"`
}

type gemmProduct struct {
	form    string
	c, a, b cpu.Matrix[float32]
}

type gemmLayer struct {
	name    string
	in, out int
}

func (g gemmFlags) layers() []gemmLayer {
	return []gemmLayer{
		{"attn.c_attn", g.width, 3 * g.width},
		{"attn.c_proj", g.width, g.width},
		{"mlp.c_fc", g.width, 4 * g.width},
		{"mlp.c_proj", 4 * g.width, g.width},
		{"head", g.width, g.vocab},
	}
}

func (l gemmLayer) products(rows int) []gemmProduct {
	x, w, y := gemmMatrix(rows, l.in), gemmMatrix(l.out, l.in), gemmMatrix(rows, l.out)
	return []gemmProduct{{"forward", y, x, w.T()}, {"input_grad", x, y, w}, {"weight_grad", w, y.T(), x}}
}

func (g gemmFlags) run(ctx context.Context, env *cli.Env) error {
	rows, width := float64(g.rows), float64(g.width)
	values := rows*width + (rows+width)*max(4*width, float64(g.vocab))
	if values > gemmMaxValues {
		return cli.Usagef("these shapes need more than %s: lower -rows, -width or -vocab", cli.FormatSize(4*gemmMaxValues))
	}
	if g.device.CUDA {
		return g.runOnGPU(ctx, env, values)
	}
	if err := cli.CheckMemory("the largest product", 4*values, "lower -rows, -width or -vocab"); err != nil {
		return err
	}
	engine, err := cpu.New(cpu.Options{Threads: env.Threads, Mixed: g.precision == "mixed", Warn: env.Warn})
	if err != nil {
		return err
	}
	portable, err := cpu.New(cpu.Options{Threads: env.Threads, Set: simd.Portable})
	if err != nil {
		return err
	}
	env.Printf("kernel %s, threads %d; speeds in GFLOP/s\n", cmp.Or(engine.Mixed(), engine.Name()), engine.Threads())
	env.Printf("%-11s %-11s %6s %6s %6s %8s %8s %6s %7s\n", "layer", "form", "m", "n", "k", "gradus", "peak", "share", "gonum")
	for _, layer := range g.layers() {
		for _, p := range layer.products(g.rows) {
			r, err := g.measure(ctx, engine, portable, p)
			if err != nil {
				return err
			}
			r.Layer = layer.name
			env.Printf("%-11s %-11s %6d %6d %6d %8.1f %8.1f %5.0f%% %7.1f\n",
				r.Layer, r.Form, r.M, r.N, r.K, r.Speed, r.Peak, 100*r.Share, r.Gonum)
			if env.JSON {
				if err := env.Emit(r); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func gemmMatrix(rows, cols int) cpu.Matrix[float32] {
	data, source := pool.Alloc[float32](rows*cols), rand.New(rand.NewPCG(1, 2))
	for i := range data {
		data[i] = source.Float32() - 0.5
	}
	return cpu.RowMajor(data, rows, cols)
}

func (g gemmFlags) measure(ctx context.Context, engine, portable *cpu.Engine, p gemmProduct) (gemmResult, error) {
	p.multiply(engine) // warms the caches and the pool
	var speeds, peaks, shares []float64
	for range g.rounds {
		if err := ctx.Err(); err != nil {
			return gemmResult{}, err
		}
		peak := g.gflops(func() float64 { return multiplyAddPeak(engine) })
		speed := g.gflops(func() float64 { return p.multiply(engine) })
		speeds, peaks, shares = append(speeds, speed), append(peaks, peak), append(shares, speed/peak)
	}
	middle := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	m, n, k := min(p.c.Rows, gonumMaxSide), min(p.c.Cols, gonumMaxSide), min(p.a.Cols, gonumMaxSide)
	corner := gemmProduct{c: p.c.Sub(0, 0, m, n), a: p.a.Sub(0, 0, m, k), b: p.b.Sub(0, 0, k, n)}
	return gemmResult{
		Kernel: engine.Name(), Threads: engine.Threads(), Device: g.device.String(), Form: p.form, M: p.c.Rows, N: p.c.Cols, K: p.a.Cols,
		Speed: middle(speeds), Peak: middle(peaks), Share: middle(shares),
		Gonum: g.gflops(func() float64 { return corner.multiply(portable) }),
	}, nil
}

// gflops repeats work, which returns how many floating-point operations it did, for one round.
func (g gemmFlags) gflops(work func() float64) float64 {
	operations, start := 0.0, time.Now()
	for {
		operations += work()
		if elapsed := time.Since(start); elapsed > g.sample {
			return operations / float64(elapsed.Nanoseconds())
		}
	}
}

func (p gemmProduct) multiply(e *cpu.Engine) (operations float64) {
	cpu.Multiply(e, p.c, p.a, p.b, cpu.Epilogue[float32]{})
	return 2 * float64(p.c.Rows) * float64(p.c.Cols) * float64(p.a.Cols)
}

// multiplyAddPeak keeps every thread's arithmetic units full for a millisecond or two.
func multiplyAddPeak(e *cpu.Engine) (operations float64) {
	const steps, tasksEach = 10_000, 64
	tasks := tasksEach * e.Threads()
	e.Run(tasks, func(int) { e.Set().Peak(steps) })
	return float64(tasks) * steps * e.Set().Peak(1)
}
