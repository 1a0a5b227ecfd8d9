// Sparsesweep times the sparse kernels and the dense fallback over densities and block sizes. It fails if the planner
// ever chooses a path more than 15% slower than the other, and draws the speed-up beside a dense layer.
//
// Run it from the root, on an idle machine:
//
//	go run ./scripts/sparsesweep
package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/sparsebench"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

// maxRegret is how much slower than the better path the planner's choice may be.
const maxRegret = 1.15

// repeats is how often the whole sweep runs. Other work slows a machine for seconds on end, so repeats must lie apart.
const repeats = 4

var (
	blockSides = []int{1, 2, 4, 8, 16}
	densities  = []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1}
)

type sweep struct {
	width, batch int
	chart        string
	runtime      *tensor.Runtime
}

// point has the least times, in milliseconds, of the three passes together.
type point struct {
	Block    int     `json:"block"`
	Density  float64 `json:"density"`
	Dense    float64 `json:"dense_layer_ms"`
	Sparse   float64 `json:"sparse_ms"`
	Fallback float64 `json:"fallback_ms,omitempty"` // not timed where it can't win
	Method   string  `json:"method"`
}

func (p point) chosen() float64 {
	if p.Method == "dense" {
		return p.Fallback
	}
	return p.Sparse
}

// regret is the chosen path's time over the better one's.
func (p point) regret() float64 {
	if p.Fallback == 0 {
		return 1
	}
	return p.chosen() / min(p.Sparse, p.Fallback)
}

func main() { cli.Main(command()) }

func command() cli.Command {
	return cli.Command{
		Name: "sparsesweep", Summary: "Check the sparse planner's choices, and draw the speed-up.", Usage: "[flags]",
		Examples: []string{"sparsesweep -width 1024 -chart small.png"},
		Setup: func(f *cli.Flags) cli.Action {
			var s sweep
			f.CountVar(&s.width, "width", 3072, 16, "the layer has `N` inputs and outputs, a multiple of 16")
			f.CountVar(&s.batch, "batch", 256, 1, "the batch has `N` rows")
			f.StringVar(&s.chart, "chart", "docs/sparse-speedup.png", "draw the chart in `FILE`")
			return s.run
		},
	}
}

func (s *sweep) run(ctx context.Context, env *cli.Env, _ []string) (err error) {
	s.runtime, err = env.Runtime()
	if err != nil {
		return err
	}
	curves, err := s.curves(ctx)
	if err != nil {
		return err
	}
	env.Printf("block  density  dense layer    sparse  fallback  planner  regret  speed-up\n")
	worst := 1.0
	for _, p := range slices.Concat(curves...) {
		worst = max(worst, p.regret())
		env.Printf("%5d  %7.2f  %11.1f  %8.1f  %8.1f  %7s  %6.2f  %8.2f\n",
			p.Block, p.Density, p.Dense, p.Sparse, p.Fallback, p.Method, p.regret(), p.Dense/p.chosen())
		if env.JSON {
			if err := env.Emit(p); err != nil {
				return err
			}
		}
	}
	for _, curve := range curves {
		env.Printf("%d×%[1]d blocks beat a dense layer below density %.2f\n", curve[0].Block, crossover(curve))
	}
	title := fmt.Sprintf("%d×%[1]d layer, batch %d, three passes (%s, %d threads)", s.width, s.batch, s.runtime.Kernel(), s.runtime.Threads())
	if err := draw(s.chart, title, curves); err != nil {
		return err
	}
	if worst > maxRegret {
		return fmt.Errorf("the planner's worst choice is %.0f%% slower than the other path; "+
			"on an idle machine, correct the rates in internal/backend/cpu/csr", 100*(worst-1))
	}
	env.Printf("the planner's worst choice is %.0f%% slower than the other path\n", 100*(worst-1))
	return nil
}

// curves returns a curve for each block size.
func (s *sweep) curves(ctx context.Context) ([][]point, error) {
	curves := make([][]point, len(blockSides))
	for i, side := range blockSides {
		for _, density := range densities {
			curves[i] = append(curves[i], point{Block: side, Density: density})
		}
	}
	dense := math.Inf(1)
	for range repeats {
		dense = min(dense, s.denseLayer())
		for _, curve := range curves {
			for i := range curve {
				if err := ctx.Err(); err != nil {
					return nil, err
				}
				curve[i].Dense = dense
				if err := s.measure(&curve[i]); err != nil {
					return nil, err
				}
			}
		}
	}
	return curves, nil
}

// denseLayer times the three products of an ordinary layer.
func (s *sweep) denseLayer() float64 {
	e := (*compute.Runtime)(s.runtime).CPU()
	ones := func(rows int) cpu.Matrix[float32] {
		m := cpu.RowMajor(make([]float32, rows*s.width), rows, s.width)
		cpu.Fill(e, m.Data, 1)
		return m
	}
	x, y, w, dw := ones(s.batch), ones(s.batch), ones(s.width), ones(s.width)
	least := math.Inf(1)
	for range 15 {
		start := time.Now()
		cpu.Multiply(e, y, x, w.T(), cpu.Epilogue[float32]{})
		cpu.Multiply(e, y, x, w, cpu.Epilogue[float32]{})
		cpu.Multiply(e, dw, x.T(), y, cpu.Epilogue[float32]{})
		least = min(least, milliseconds(time.Since(start)))
	}
	return least
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// measure runs the two paths in turn, and for longer if the planner seems to be wrong.
func (s *sweep) measure(p *point) error {
	shape := sparse.Shape{Outputs: s.width, Inputs: s.width, Block: sparse.Block{Rows: p.Block, Cols: p.Block}}
	planned, err := sparsebench.Prepare(sparsebench.Config{
		Pattern: sparse.Distribution{Shape: shape, Density: p.Density}, Batch: s.batch,
		Options: sparse.PlanOptions{Runtime: s.runtime, InputGradient: true, WeightGradient: true},
	})
	if err != nil {
		return err
	}
	p.Method = "sparse"
	if planned.Plan.Report().Dense {
		p.Method = "dense"
	}
	sparsePath, fallback := path{planned: planned, least: &p.Sparse}, path{planned: planned, dense: true, least: &p.Fallback}
	const fewest, most = 3, 8
	for round := 0; round < fewest || round < most && p.regret() > maxRegret; round++ {
		if err := sparsePath.run(); err != nil {
			return err
		}
		if p.Method == "dense" || p.Sparse > 0.8*p.Dense {
			if err := fallback.run(); err != nil {
				return err
			}
		}
	}
	return nil
}

// path is one method for one case. It builds its layer when first run.
type path struct {
	planned *sparsebench.Case
	dense   bool
	least   *float64
	layer   sparsebench.Layer
}

func (p *path) run() error {
	if p.layer == nil {
		forced, err := p.planned.Forced(p.dense)
		if err != nil {
			return err
		}
		p.layer, err = forced.Build()
		if err != nil {
			return err
		}
	}
	if *p.least == 0 {
		*p.least = math.Inf(1)
	}
	times, err := p.layer.Run()
	*p.least = min(*p.least, milliseconds(times.Total()))
	return err
}

// crossover is the density at which the sparse kernels first take as long as a dense layer, or 1 if they never do.
func crossover(curve []point) float64 {
	var last point
	for _, p := range curve {
		if p.Sparse > p.Dense {
			return last.Density + (p.Density-last.Density)*(p.Dense-last.Sparse)/(p.Sparse-last.Sparse)
		}
		last = p
	}
	return 1
}
