package csr

import "math"

// What the work around the multiply-adds costs, in nanoseconds a value on one core.
// These and the kernels' rates were benchmarked together; scripts/sparsesweep checks the choices that they lead to.
const (
	layoutCost = 0.75 // transposing an activation
	gatherCost = 3.0  // fetching a stored value by columns
	reduceCost = 0.5  // adding up the lanes of a dot product
	streamCost = 0.15 // moving a value among its neighbours
	windowCost = 0.5  // clearing and packing an element of a dense window
)

// Job is the size of the work that a plan covers, for one matrix.
type Job struct {
	Shape                         Shape
	Batch, Values                 int
	InputGradient, WeightGradient bool
}

func (j Job) passes() float64 {
	passes := 1.0
	for _, planned := range []bool{j.InputGradient, j.WeightGradient} {
		if planned {
			passes++
		}
	}
	return passes
}

// SparseTime estimates the nanoseconds that one core takes for the job with the sparse kernels.
func (k *Kernels) SparseTime(j Job) float64 {
	s, values := j.Shape, float64(j.Values)
	layout := layoutCost * float64(j.Batch) * float64(s.Rows+s.Cols)
	panels := func(s Shape) float64 {
		width, rate := k.panel(s)
		return layout + values*float64(roundUp(j.Batch, width))/rate
	}
	time := panels(s)
	if v := k.vector(s, j.Batch); v != nil {
		time = values * float64(j.Batch) / v.rate
	}
	if j.InputGradient {
		time += panels(s.T())
		if gathers(s) {
			time += values * gatherCost
		}
	}
	if j.WeightGradient {
		time += layout + values*streamCost
		switch outer := k.outerTile(s); {
		case s.Area() == 1:
			time += values * float64(roundUp(j.Batch, k.samples.width)) / k.samples.rate
		case outer != nil:
			time += values * float64(j.Batch) / outer.rate
		default:
			time += values * (float64(roundUp(j.Batch, strip))/k.dot(s).rate + reduceCost*float64(ceilDiv(j.Batch, sumRows)))
		}
	}
	return time
}

// DenseTime is like SparseTime for the dense fallback. It is infinite for kernels that have none.
func (k *Kernels) DenseTime(j Job) float64 {
	if k.denseRate == 0 {
		return math.Inf(1)
	}
	s := j.Shape
	elements := float64(s.Rows) * float64(s.Cols)
	transfer := float64(j.Values) * (streamCost + transferRunCost(s))
	return j.passes() * (elements*(float64(j.Batch)/k.denseRate+windowCost) + transfer)
}

// transferRunCost is what starting each row of a block adds to the cost of its values, between a window and storage.
func transferRunCost(s Shape) float64 {
	if s.Area() == 1 {
		return streamCost
	}
	return 16 * streamCost / float64(s.BlockCols)
}

// Scratch is the most values that the plan holds at once for the job, apart from the engine's own for dense products.
func (p *Plan) Scratch(j Job) int64 {
	s := j.Shape
	if p.Dense {
		return int64(SplitsFor(1, s, p.Budget).Largest(1, s))
	}
	panels := func(s Shape, buckets int) int64 {
		width, _ := p.Kernels.panel(s)
		tasks := min(int64(p.Engine.Threads()), int64(buckets)*int64(p.BatchSlices))
		return int64(roundRows(j.Batch, s.Cols, width*together(s)))*int64(s.Cols) + tasks*int64(taskScratch(width))
	}
	var most int64
	if p.Kernels.vector(s, j.Batch) == nil {
		most = panels(s, p.RowBuckets)
	}
	if j.InputGradient {
		need := panels(s.T(), p.ColumnBuckets)
		if gathers(s) {
			need += int64(j.Values)
		}
		most = max(most, need)
	}
	if j.WeightGradient && s.Area() == 1 {
		most = max(most, int64(sampleRows(j.Batch, s, p.Kernels.samples.width))*int64(s.Rows+s.Cols))
	} else if j.WeightGradient {
		most = max(most, int64(gradientScratch(j.Batch, 1)/strip)*int64(roundUp(s.Rows, strip)+roundUp(s.Cols, strip)))
	}
	return most
}
