package sparse

import (
	"cmp"
	"fmt"
	"math"
	"sync"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/tensor"
)

// Problem is what a plan is made for. Activations are [Batch, Groups·Inputs] and [Batch, Groups·Outputs],
// group after group within a row, and each has fewer than 2³¹ values.
type Problem struct {
	// Shape is that of each group's matrix.
	Shape Shape
	// Batch is the number of rows, from 1 to 2²⁴.
	Batch int
	// Groups is the number of independent matrices, at most 2¹⁶. Zero means 1.
	Groups int
	// Density is the stored fraction of each matrix, from 0 to 1.
	Density float64
	// Data is the format of weights and activations.
	Data Precision
}

// Partition has the numbers of pieces into which the work is cut. It never changes a result's bits.
type Partition struct {
	// OutputBuckets cuts the block rows, for the forward pass and the weight gradient.
	OutputBuckets int
	// InputBuckets cuts the block columns, for the input gradient.
	InputBuckets int
	// BatchSlices cuts the batch, for the forward pass and the input gradient.
	BatchSlices int
}

// PlanOptions configures a [Plan]. The zero value plans the forward pass alone.
type PlanOptions struct {
	// Runtime runs the passes. Nil means the default one.
	Runtime *tensor.Runtime
	// InputGradient and WeightGradient plan those passes. The second covers the dense weight gradient too.
	InputGradient, WeightGradient bool
	// Partials is the format in which the sparse kernels sum. It is widened to that of the data, and
	// dense kernels always sum in float32. Half sums are emulated, and slow.
	Partials Precision
	// Headroom is the fraction by which the capacity exceeds what the density needs. Nil means 0.3.
	Headroom *float64
	// MemoryBudget is the most bytes in a dense slice, at 4 bytes a value. Zero means 64 MiB.
	MemoryBudget int64
	// UseDense forces dense kernels or sparse ones. Nil means whichever are estimated to be faster.
	UseDense *bool
	// Partition forces counts, from 1 to the number of block rows, block columns or batch rows.
	// A zero means the number of threads, or that extent if it is less.
	Partition Partition
}

const (
	defaultHeadroom = 0.3
	defaultBudget   = 64 << 20
	valueBytes      = 4
	maxGroups       = 1 << 16
)

type method int

const (
	fastest method = iota
	sparseMethod
	denseMethod
)

// request is a checked Problem and PlanOptions, with defaults filled in. It is all that a plan depends on.
type request struct {
	engine                        *cpu.Engine
	shape                         csr.Shape
	batch, groups                 int
	density, headroom             float64
	data, partials                Precision
	inputGradient, weightGradient bool
	budget                        int64
	method                        method
	partition                     Partition
}

func newRequest(p Problem, o PlanOptions) (request, error) {
	if o.Runtime == nil {
		o.Runtime = tensor.DefaultRuntime()
	}
	r := request{
		engine: (*compute.Runtime)(o.Runtime).CPU(), shape: p.Shape.internal(), batch: p.Batch, groups: cmp.Or(p.Groups, 1),
		density: p.Density, headroom: defaultHeadroom, data: p.Data, partials: o.Partials,
		inputGradient: o.InputGradient, weightGradient: o.WeightGradient,
		budget: cmp.Or(o.MemoryBudget, defaultBudget), partition: o.Partition,
	}
	if o.Headroom != nil {
		r.headroom = *o.Headroom
	}
	if o.UseDense != nil {
		r.method = sparseMethod
		if *o.UseDense {
			r.method = denseMethod
		}
	}
	if err := r.check(); err != nil {
		return request{}, fmt.Errorf("sparse: %w", err)
	}
	return r, nil
}

func (r request) check() error {
	s := r.shape
	if err := cmp.Or(checkLayerShape(s), checkDensity(r.density), checkHeadroom(r.headroom)); err != nil {
		return err
	}
	known := func(p Precision) bool { return p == Float32 || p == Float16 }
	switch {
	case r.batch < 1 || r.batch > csr.MaxExtent:
		return fmt.Errorf("the batch has %d rows, but must have from 1 to %d", r.batch, csr.MaxExtent)
	case r.groups < 1 || r.groups > maxGroups:
		return fmt.Errorf("there are %d groups, but there must be from 1 to %d", r.groups, maxGroups)
	case float64(r.batch)*float64(r.groups)*float64(max(s.Rows, s.Cols)) > csr.MaxValues:
		return fmt.Errorf("%d rows of %d groups of %d features exceed the limit of %d activations; use a smaller batch",
			r.batch, r.groups, max(s.Rows, s.Cols), csr.MaxValues)
	case !known(r.data) || !known(r.partials):
		return fmt.Errorf("the precisions are %d and %d, but each must be Float32 or Float16", r.data, r.partials)
	case r.budget < valueBytes:
		return fmt.Errorf("the memory budget is %d bytes, but must hold one value of %d", r.budget, valueBytes)
	}
	return cmp.Or(
		checkCount("output buckets", r.partition.OutputBuckets, s.Down(), "block rows"),
		checkCount("input buckets", r.partition.InputBuckets, s.Across(), "block columns"),
		checkCount("batch slices", r.partition.BatchSlices, r.batch, "batch rows"))
}

func checkLayerShape(s csr.Shape) error {
	if s.Rows < 1 || s.Cols < 1 {
		return fmt.Errorf("there are %d inputs and %d outputs, but there must be at least one of each", s.Cols, s.Rows)
	}
	return s.Check()
}

func checkHeadroom(headroom float64) error {
	if !(headroom >= 0) || math.IsInf(headroom, 1) {
		return fmt.Errorf("the headroom is %v, but must be finite and at least 0", headroom)
	}
	return nil
}

func checkCount(name string, count, extent int, unit string) error {
	if count < 0 || count > extent {
		return fmt.Errorf("the partition has %d %s, but must have from 1 to the %d %s", count, name, extent, unit)
	}
	return nil
}

// sizeFor returns the number of blocks that a density asks for, and the capacity above it.
func sizeFor(s csr.Shape, groups int, density, headroom float64) (blocks, capacity int, err error) {
	blocks, err = blocksAt(s, density)
	if err != nil {
		return 0, 0, err
	}
	room := min(float64(s.Places()), math.Round(float64(blocks)*(1+headroom)))
	if room*float64(s.Area())*float64(groups) > csr.MaxValues {
		return 0, 0, fmt.Errorf("room for %.0f blocks of %d values in %d groups exceeds the limit of %d values",
			room, s.Area(), groups, csr.MaxValues)
	}
	return blocks, int(room), nil
}

// Plan is a way to run the passes of a [Problem]. It never changes and is safe for concurrent use.
type Plan struct {
	request
	job      csr.Job
	capacity int
	run      csr.Plan
}

// NewPlan chooses between the sparse kernels and dense ones, by their estimated time for all the planned passes.
// The choice doesn't depend on the number of threads.
func NewPlan(problem Problem, options PlanOptions) (*Plan, error) {
	r, err := newRequest(problem, options)
	if err != nil {
		return nil, err
	}
	return r.plan()
}

func (r request) plan() (*Plan, error) {
	blocks, capacity, err := sizeFor(r.shape, r.groups, r.density, r.headroom)
	if err != nil {
		return nil, fmt.Errorf("sparse: %w", err)
	}
	job := csr.Job{Shape: r.shape, Batch: r.batch, Values: blocks * r.shape.Area(),
		InputGradient: r.inputGradient, WeightGradient: r.weightGradient}
	kernels := csr.KernelsFor(r.engine)
	if r.data == Float16 && r.partials == Float16 && r.method != denseMethod {
		kernels = csr.HalfSums()
	}
	run := choose(r.engine, kernels, job)
	run.Budget = int(min(r.budget/valueBytes, csr.MaxValues))
	if r.method != fastest {
		run.Dense = r.method == denseMethod
	}
	run.RowBuckets = cmp.Or(r.partition.OutputBuckets, run.RowBuckets)
	run.ColumnBuckets = cmp.Or(r.partition.InputBuckets, run.ColumnBuckets)
	run.BatchSlices = cmp.Or(r.partition.BatchSlices, run.BatchSlices)
	return &Plan{request: r, job: job, capacity: capacity, run: run}, nil
}

// choose is the plan for a job without constraints.
func choose(e *cpu.Engine, kernels *csr.Kernels, job csr.Job) csr.Plan {
	pieces := func(extent int) int { return max(1, min(e.Threads(), extent)) }
	return csr.Plan{
		Engine: e, Kernels: kernels, Budget: defaultBudget / valueBytes,
		RowBuckets: pieces(job.Shape.Down()), ColumnBuckets: pieces(job.Shape.Across()), BatchSlices: pieces(job.Batch),
		Dense: kernels.DenseTime(job) < kernels.SparseTime(job),
	}
}

// PlanCache remembers plans. The zero value is ready, and it is safe for concurrent use.
type PlanCache struct {
	plans sync.Map // from request to *Plan
}

// Plan is like [NewPlan], but returns the same plan again for the same problem, options and runtime.
func (c *PlanCache) Plan(problem Problem, options PlanOptions) (*Plan, error) {
	r, err := newRequest(problem, options)
	if err != nil {
		return nil, err
	}
	known, ok := c.plans.Load(r)
	if !ok {
		plan, err := r.plan()
		if err != nil {
			return nil, err
		}
		known, _ = c.plans.LoadOrStore(r, plan)
	}
	return known.(*Plan), nil
}
