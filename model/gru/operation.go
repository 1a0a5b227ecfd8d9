package gru

import (
	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/gates"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

const opName = "GRU"

// The inputs of the fused operation.
const (
	inX = iota
	inW
	inU
	inBias
	inRecurrentBias
	inState
	inScores
	inLengths
)

// Its outputs, and what it saves.
const (
	outFinal, outSequence    = 0, 1
	savedRows, savedPrevious = 0, 1
)

// mode says how the operation's caller lays out its sequences.
type mode struct {
	reverse, batchFirst bool
	lastOnly            bool // there is no outSequence
	oneStep             bool // x and the scores have no axis of steps
}

// plan is all that backward knows from forward, but for the numbers.
type plan struct {
	formulas
	schedule
	inputs int
}

// apply runs the fused operation. In last-only mode outputs is nil.
func (c *Cell) apply(x *autograd.Var, in Inputs, m mode) (outputs, final *autograd.Var) {
	if x == nil {
		tape.Fail(opName, nil, "the input is nil")
	}
	t := x.Tape()
	call := tape.Begin(opName, (*tape.Var)(x),
		(*tape.Var)(t.Use(c.InputWeight)), (*tape.Var)(t.Use(c.RecurrentWeight)),
		(*tape.Var)(t.Use(c.Bias)), (*tape.Var)(t.Use(c.RecurrentBias)),
		(*tape.Var)(in.State), (*tape.Var)(in.Scores), (*tape.Var)(in.Lengths))
	defer call.Close()
	if p := newPlan(call, c, m); call.DType(inX) == array.Float32 {
		forward[float32](call, p)
	} else {
		forward[float64](call, p)
	}
	results := call.End()
	if !m.lastOnly {
		outputs = (*autograd.Var)(results[outSequence])
	}
	return outputs, (*autograd.Var)(results[outFinal])
}

// newPlan checks all of the call's inputs.
func newPlan(c *tape.Call, cell *Cell, m mode) *plan {
	f, err := cell.options.formulas()
	c.Check(err)
	inputs, width, err := cell.sizes()
	c.Check(err)
	f.Width = width
	steps, batch := checkSequence(c, m, inputs)
	c.WantShape(inState, "the initial state", batch, width)
	if m.oneStep {
		c.WantShape(inScores, "the scores", batch)
	} else {
		c.WantShape(inScores, "the scores, with the batch first,", batch, steps)
	}
	checkTypes(c)
	return &plan{formulas: f, schedule: newSchedule(m, steps, readLengths(c, steps, batch)), inputs: inputs}
}

func checkSequence(c *tape.Call, m mode, inputs int) (steps, batch int) {
	shape, leading, axes := c.Shape(inX), "steps batch", 3
	switch {
	case m.oneStep:
		leading, axes = "batch", 2
	case m.batchFirst:
		leading = "batch steps"
	}
	if len(shape) != axes || shape[axes-1] != inputs || array.Size(shape) == 0 {
		c.Fail("the input must have the shape [%s %d], with sizes of at least 1", leading, inputs)
	}
	switch {
	case m.oneStep:
		return 1, shape[0]
	case m.batchFirst:
		return shape[1], shape[0]
	}
	return shape[0], shape[1]
}

func checkTypes(c *tape.Call) {
	want := c.DType(inX)
	if !want.IsFloat() {
		c.Fail("the input is %v, and must be float32 or float64", want)
	}
	for i, role := range [...]string{"the input", "InputWeight", "RecurrentWeight", "Bias", "RecurrentBias", "the initial state", "the scores"} {
		if c.Has(i) && c.DType(i) != want {
			c.Fail("%s must be %v like the input, not %v", role, want, c.DType(i))
		}
	}
}

// readLengths returns a length for each row.
func readLengths(c *tape.Call, steps, batch int) []int {
	lengths := make([]int, batch)
	if !c.Has(inLengths) {
		for row := range lengths {
			lengths[row] = steps
		}
		return lengths
	}
	if shape := c.Shape(inLengths); c.DType(inLengths) != array.Int32 || len(shape) != 1 || shape[0] != 1 && shape[0] != batch {
		c.Fail("the lengths must be int32, with the shape [1] or [%d]", batch)
	}
	given := tape.In[int32](c, inLengths)
	for row := range lengths {
		lengths[row] = int(given[row%len(given)])
		if lengths[row] < 0 || lengths[row] > steps {
			c.Fail("the length of row %d is %d, and must be from 0 to %d", row, lengths[row], steps)
		}
	}
	return lengths
}

// stride is the distance between rows of gates. One cache line more keeps it off the powers of
// two, at which the rows of a product's tile would evict each other.
func (p *plan) stride() int { return gates.Slots*p.Width + 16 }

// flops is the work of multiplying every live step by three gates' weights of that depth.
func (p *plan) flops(depth int) float64 {
	return 2 * float64(p.total()) * float64(depth) * 3 * float64(p.Width)
}

// pass is the memory of one forward or backward. Its matrices are in the schedule's packed order.
type pass[T cpu.Float] struct {
	*plan
	call     *tape.Call
	engine   *cpu.Engine
	rows     cpu.Matrix[T] // [live steps, stride], each a row of package gates
	previous cpu.Matrix[T] // [live steps, H]: the state that each starts from
	scores   []T
}

func newPass[T cpu.Float](c *tape.Call, p *plan, rows, previous []T) pass[T] {
	return pass[T]{
		plan: p, call: c, engine: c.Engine(), scores: tape.In[T](c, inScores),
		rows: cpu.RowMajor(rows, p.total(), p.stride()), previous: cpu.RowMajor(previous, p.total(), p.Width),
	}
}

// slots returns count slots, from first on, of rows that are some of p.rows.
func (p *pass[T]) slots(rows cpu.Matrix[T], first, count int) cpu.Matrix[T] {
	return rows.Sub(0, first*p.Width, rows.Rows, count*p.Width)
}

// keep returns 1 minus the score of the j-th longest row at a step.
func (p *pass[T]) keep(step, j int) T {
	if p.scores == nil {
		return 1
	}
	return 1 - p.scores[p.scorePlace(step, j)]
}

// temp returns an undefined matrix that lasts for the pass.
func (p *pass[T]) temp(rows, cols int) cpu.Matrix[T] {
	return cpu.RowMajor(tape.Temp[T](p.call, rows*cols), rows, cols)
}

// packedInput returns the live steps of x.
func (p *pass[T]) packedInput() cpu.Matrix[T] {
	x := cpu.RowMajor(tape.In[T](p.call, inX), p.steps*p.batch(), p.inputs)
	if p.alreadyPacked() {
		return x
	}
	packed := p.temp(p.total(), p.inputs)
	p.eachLive(p.engine, p.inputs, func(at, place int) { copy(rowOf(packed, at), rowOf(x, place)) })
	return packed
}

func rowOf[T cpu.Float](m cpu.Matrix[T], i int) []T { return m.Data[i*m.RowStride:][:m.Cols] }

func rowsOf[T cpu.Float](m cpu.Matrix[T], first, count int) cpu.Matrix[T] {
	return m.Sub(first, 0, count, m.Cols)
}
