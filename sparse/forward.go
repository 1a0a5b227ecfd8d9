package sparse

import (
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// The inputs of the operation.
const (
	inputX = iota
	inputValues
	inputBias
)

// Forward maps [..., in] to [..., out]. It plans for each batch size, and falls back to dense kernels when they are faster.
func (l *Linear) Forward(x *autograd.Var) *autograd.Var {
	const name = "SparseLinear"
	if x == nil {
		tape.Fail(name, nil, "the input is nil")
	}
	index, err := l.index()
	tape.Stop(err)
	t := (*tape.Var)(x).Tape()
	// The tape fails a backward pass if a parameter that it was shown has changed.
	t.Use(inner(l.Columns))
	t.Use(inner(l.Offsets))

	c := tape.Begin(name, (*tape.Var)(x), t.Use(inner(l.Values)), t.Use(inner(l.Bias)))
	defer c.Close()
	shape := c.Shape(inputX)
	if len(shape) == 0 || shape[len(shape)-1] != l.shape.Cols {
		c.Fail("the input's last axis must have the layer's %d inputs", l.shape.Cols)
	}
	c.WantShape(inputBias, "the bias", l.shape.Rows)
	job := csr.Job{Shape: l.shape, Batch: array.Size(shape) / l.shape.Cols, Values: index.Values(),
		InputGradient: c.Training(), WeightGradient: c.Training()}
	if c.DType(inputValues) == array.Float64 {
		record(c, job, index, csr.Doubles{})
	} else {
		plan := choose(c.Engine(), csr.KernelsFor(c.Engine()), job)
		record(c, job, index, scoringPlan{&plan, l})
	}
	return (*autograd.Var)(c.End()[0])
}

// record runs the forward pass, and gives the call its backward.
func record[T cpu.Float](c *tape.Call, job csr.Job, index *csr.Index, run csr.Passes[T]) {
	inputs := func(data []T) cpu.Matrix[T] { return cpu.RowMajor(data, job.Batch, job.Shape.Cols) }
	outputs := func(data []T) cpu.Matrix[T] { return cpu.RowMajor(data, job.Batch, job.Shape.Rows) }
	flops := 2 * float64(job.Batch) * float64(job.Values)

	shape := slices.Clone(c.Shape(inputX))
	shape[len(shape)-1] = job.Shape.Rows
	x, values, bias := tape.In[T](c, inputX), tape.In[T](c, inputValues), tape.In[T](c, inputBias)
	run.Forward(outputs(tape.Out[T](c, shape...)), inputs(x), index, values[:job.Values], bias)
	c.AddFlops(flops)

	if c.NeedsGrad(inputX) {
		c.Keep(inputValues)
	}
	if c.NeedsGrad(inputValues) {
		c.Keep(inputX)
	}
	c.OnBackward(func(c *tape.Call) {
		dy := outputs(tape.OutGrad[T](c, 0))
		if db, add := tape.InGrad[T](c, inputBias); db != nil {
			cpu.SumRows(c.Engine(), db, dy.Data, add)
		}
		if dx, add := tape.InGrad[T](c, inputX); dx != nil {
			run.InputGradient(inputs(dx), dy, index, tape.In[T](c, inputValues)[:job.Values], add)
			c.AddFlops(flops)
		}
		if dw, add := tape.InGrad[T](c, inputValues); dw != nil {
			run.WeightGradient(dw[:job.Values], dy, inputs(tape.In[T](c, inputX)), index, add)
			if !add {
				clear(dw[job.Values:])
			}
			c.AddFlops(flops)
		}
	})
}

// scoringPlan is a plan that also gathers the layer's growth scores, while RigL wants them.
type scoringPlan struct {
	*csr.Plan
	layer *Linear
}

func (p scoringPlan) WeightGradient(grad []float32, dy, x csr.Matrix, index *csr.Index, add bool) {
	p.Plan.WeightGradient(grad, dy, x, index, add)
	if scores := p.layer.scores.Load(); scores != nil {
		scores.mu.Lock()
		defer scores.mu.Unlock()
		p.AddGradientMagnitudes(scores.byPlace, index.Shape(), dy, x)
	}
}
