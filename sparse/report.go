package sparse

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
)

// Report describes a plan.
type Report struct {
	// InputGradient and WeightGradient say which passes are planned beside the forward one.
	InputGradient, WeightGradient bool
	// Dense is true if the passes run on dense kernels.
	Dense bool
	// Partials is the format in which the kernels sum.
	Partials  Precision
	Partition Partition
	// Capacity is the most blocks that a group can store.
	Capacity int
	// EstimatedTime is for all the planned passes on one thread of the processor that the kernels were benchmarked on.
	EstimatedTime time.Duration
	// TemporaryBytes is what the hungriest pass borrows from the runtime's pool, apart from the packing of dense products.
	TemporaryBytes int64
	// GroupSplits, OutputSplits and InputSplits are the numbers of slices of the dense weight gradient along each axis.
	GroupSplits, OutputSplits, InputSplits int
}

// Report returns what was planned.
func (p *Plan) Report() Report {
	run := p.run
	estimate := run.Kernels.SparseTime(p.job)
	if run.Dense {
		estimate = run.Kernels.DenseTime(p.job)
	}
	scratch := run.Scratch(p.job)
	if p.data == Float16 {
		scratch += int64(p.groups) * (int64(p.job.Values) + int64(p.batch)*int64(p.shape.Rows+p.shape.Cols))
	}
	partials := Float32
	if run.Kernels == csr.HalfSums() {
		partials = Float16
	}
	splits := p.splits()
	return Report{
		InputGradient: p.inputGradient, WeightGradient: p.weightGradient, Dense: run.Dense, Partials: partials,
		Partition:     Partition{run.RowBuckets, run.ColumnBuckets, run.BatchSlices},
		Capacity:      p.capacity,
		EstimatedTime: time.Duration(min(estimate*float64(p.groups), math.MaxInt64/2)), TemporaryBytes: scratch * valueBytes,
		GroupSplits: splits.Groups, OutputSplits: splits.Rows, InputSplits: splits.Cols,
	}
}

func (p *Plan) splits() csr.Splits { return csr.SplitsFor(p.groups, p.shape, p.run.Budget) }

// String lists the report for people, one fact a line.
func (r Report) String() string {
	passes, method := []string{"forward"}, "sparse"
	if r.InputGradient {
		passes = append(passes, "input gradient")
	}
	if r.WeightGradient {
		passes = append(passes, "weight gradient")
	}
	if r.Dense {
		method = "dense"
	}
	return fmt.Sprintf(`passes:           %s
method:           %s, with %v sums
partition:        x=%d y=%d z=%d
capacity:         %d blocks a group
estimated time:   %v on one thread
temporary bytes:  %d`, strings.Join(passes, ", "), method, r.Partials,
		r.Partition.OutputBuckets, r.Partition.InputBuckets, r.Partition.BatchSlices,
		r.Capacity, r.EstimatedTime, r.TemporaryBytes)
}

// Buckets says how evenly a pattern fills the buckets of all groups.
// A bucket's index entries are a position for each of its blocks and an offset for each of its block rows or columns.
type Buckets struct {
	Count                        int
	MaxValues, MaxIndexEntries   int
	MeanValues, MeanIndexEntries float64
}

// Statistics describes the work that a pattern makes under a plan.
type Statistics struct {
	// Values is the number of stored values in all groups.
	Values int
	// Outputs describes the buckets of block rows.
	Outputs Buckets
	// Inputs describes the buckets of block columns. It is zero unless the input gradient is planned.
	Inputs Buckets
}

// Statistics cuts one matrix for each group into buckets. It fails for a dense plan, which has none.
func (p *Plan) Statistics(matrices ...*Matrix) (Statistics, error) {
	if p.run.Dense {
		return Statistics{}, errors.New("sparse: a dense plan has no buckets")
	}
	if err := p.checkMatrices(matrices); err != nil {
		return Statistics{}, err
	}
	stats := Statistics{Outputs: bucketsOf(matrices, (*csr.Index).ByRow, p.run.RowBuckets)}
	if p.inputGradient {
		stats.Inputs = bucketsOf(matrices, (*csr.Index).ByColumn, p.run.ColumnBuckets)
	}
	for _, m := range matrices {
		stats.Values += len(m.values)
	}
	return stats, nil
}

func bucketsOf(matrices []*Matrix, linesOf func(*csr.Index) *csr.Lines, count int) Buckets {
	b := Buckets{Count: count * len(matrices)}
	for _, m := range matrices {
		lines := linesOf(m.index)
		for j := range count {
			bucket := lines.Bucket(j, count)
			blocks := lines.Of(bucket).Len()
			values, entries := blocks*m.index.Shape().Area(), blocks+bucket.Len()
			b.MaxValues, b.MaxIndexEntries = max(b.MaxValues, values), max(b.MaxIndexEntries, entries)
			b.MeanValues += float64(values)
			b.MeanIndexEntries += float64(entries)
		}
	}
	b.MeanValues /= float64(b.Count)
	b.MeanIndexEntries /= float64(b.Count)
	return b
}
