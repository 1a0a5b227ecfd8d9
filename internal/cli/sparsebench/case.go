// Package sparsebench generates, plans, times and validates a sparse layer.
package sparsebench

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/gradus-ml/gradus/sparse"
)

// Config describes a benchmark.
type Config struct {
	Pattern       sparse.Distribution
	Batch, Groups int
	Data          sparse.Precision
	Options       sparse.PlanOptions
	Seed          uint64
}

// Case is a drawn pattern and its plan.
type Case struct {
	Plan     *sparse.Plan
	Matrices []*sparse.Matrix // one for each group

	config Config
	signs  bool // all data is ±1
	random *rand.Rand
}

// Prepare draws the weights and plans for them, with more headroom if the draw needs it.
func Prepare(c Config) (*Case, error) {
	c.Groups = cmp.Or(c.Groups, 1)
	plan, err := sparse.NewPlan(c.problem(), c.Options)
	if err != nil {
		return nil, err
	}
	signs, err := c.sumsStayExact()
	if err != nil {
		return nil, err
	}
	prepared := &Case{Plan: plan, config: c, signs: signs, random: rand.New(rand.NewPCG(c.Seed, 0))}
	most := 0
	for range c.Groups {
		m, err := prepared.drawMatrix()
		if err != nil {
			return nil, err
		}
		prepared.Matrices, most = append(prepared.Matrices, m), max(most, m.Blocks())
	}
	if most > plan.Report().Capacity {
		prepared.Plan, err = prepared.enlarge(most)
	}
	return prepared, err
}

// Memory is about how many bytes the weights take, and the activations, each with its copies for validation.
func (c Config) Memory() (weights, activations float64, err error) {
	c.Groups = cmp.Or(c.Groups, 1)
	_, err = sparse.NewPlan(c.problem(), c.Options) // says what is wrong with impossible sizes
	s, groups := c.Pattern.Shape, float64(c.Groups)
	values := c.Pattern.Density * float64(s.Inputs) * float64(s.Outputs) * groups
	blocks := values / float64(max(s.Block.Rows*s.Block.Cols, 1))
	return 24*values + 48*blocks, float64(c.Batch) * float64(s.Inputs+s.Outputs) * (12*groups + 16), err
}

func (c Config) problem() sparse.Problem {
	return sparse.Problem{Shape: c.Pattern.Shape, Batch: c.Batch, Groups: c.Groups, Density: c.Pattern.Density, Data: c.Data}
}

// Forced returns the same weights with a plan for dense kernels, or for sparse ones.
func (c Case) Forced(dense bool) (forced *Case, err error) {
	c.config.Options.UseDense = &dense
	c.Plan, err = sparse.NewPlan(c.config.problem(), c.config.Options)
	return &c, err
}

// enlarge plans with just the headroom that the blocks need.
func (c *Case) enlarge(blocks int) (*sparse.Plan, error) {
	problem, options := c.config.problem(), &c.config.Options
	options.Headroom = new(0.0)
	tight, err := sparse.NewPlan(problem, *options)
	if err != nil {
		return nil, err
	}
	options.Headroom = new(float64(blocks)/float64(tight.Report().Capacity) - 1)
	return sparse.NewPlan(problem, *options)
}

// sumsStayExact reports whether sums of ±1 are likely to stay among the integers that the data's format holds exactly.
func (c Config) sumsStayExact() (bool, error) {
	inside, outside, err := c.Pattern.Probabilities()
	if err != nil {
		return false, err
	}
	terms := func(area sparse.Range, side, extent int) float64 {
		side = max(side, 1)
		length := area.End/side*side - area.Start/side*side
		return float64(length)*inside + float64(extent-length)*outside
	}
	s, area := c.Pattern.Shape, c.Pattern.Area
	most := terms(area.Inputs, s.Block.Cols, s.Inputs)
	if c.Options.InputGradient {
		most = max(most, terms(area.Outputs, s.Block.Rows, s.Outputs))
	}
	if c.Options.WeightGradient {
		most = max(most, float64(c.Batch))
	}
	limit := float64(1 << 24)
	if c.Data == sparse.Float16 {
		limit = 2048
	}
	return 1.3*most <= 10*limit, nil
}

func (c *Case) drawMatrix() (*sparse.Matrix, error) {
	drawn, err := c.config.Pattern.Draw(c.random.Uint64())
	if err != nil {
		return nil, err
	}
	m := drawn.CSR()
	m.Values = c.draw(len(m.Values), 1)
	return sparse.FromCSR(m)
}

// draw returns ±1, or else values uniform within ±bound, rounded to the data's format.
func (c *Case) draw(n int, bound float32) []float32 {
	values := make([]float32, n)
	for i := range values {
		switch {
		case c.signs:
			values[i] = float32(2*c.random.Int32N(2) - 1)
		case c.config.Data == sparse.Float16:
			values[i] = sparse.ToHalf(bound * (2*c.random.Float32() - 1)).Float32()
		default:
			values[i] = bound * (2*c.random.Float32() - 1)
		}
	}
	return values
}

// ParsePrecision reads "half" or "float".
func ParsePrecision(name string) (sparse.Precision, error) {
	for _, p := range []sparse.Precision{sparse.Float32, sparse.Float16} {
		if name == p.String() {
			return p, nil
		}
	}
	return 0, fmt.Errorf("the type %q is neither half nor float", name)
}
