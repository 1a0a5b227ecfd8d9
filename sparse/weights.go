package sparse

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Weights holds one matrix for each group of a plan, in storage of the plan's capacity, and runs the plan's passes.
// It is safe for concurrent use, and a copy of it is the same weights.
type Weights[T Value] struct{ *sharedWeights[T] }

type sharedWeights[T Value] struct {
	plan *Plan

	mu      sync.RWMutex
	indices []*csr.Index
	values  []T // group after group, with no gaps
	version uint64
}

// NewWeights copies one matrix for each group, rounding its values to T, which must be the plan's data format.
func NewWeights[T Value](plan *Plan, matrices ...*Matrix) (*Weights[T], error) {
	if got := precisionOf[T](); got != plan.data {
		return nil, fmt.Errorf("sparse: the plan is for %v data, not %v", plan.data, got)
	}
	if err := plan.checkMatrices(matrices); err != nil {
		return nil, err
	}
	s := plan.shape
	w := &Weights[T]{&sharedWeights[T]{plan: plan, values: allocate[T](plan.groups * plan.capacity * s.Area())}}
	for range matrices {
		empty, err := csr.NewIndex(s, nil, make([]int32, s.Down()+1), plan.capacity)
		if err != nil {
			return nil, fmt.Errorf("sparse: %w", err)
		}
		w.indices = append(w.indices, empty)
	}
	return w, w.SetMatrices(matrices...)
}

func (p *Plan) checkMatrices(matrices []*Matrix) error {
	if len(matrices) != p.groups {
		return fmt.Errorf("sparse: there are %d matrices for %d groups", len(matrices), p.groups)
	}
	for _, m := range matrices {
		if err := checkFit(m, p.shape, p.capacity); err != nil {
			return err
		}
	}
	return nil
}

func checkFit(m *Matrix, s csr.Shape, capacity int) error {
	switch {
	case m == nil || m.index == nil:
		return errors.New("sparse: the matrix is nil or zero; make one with FromCSR or its like")
	case m.index.Shape() != s:
		return fmt.Errorf("sparse: the matrix is %v, but must be %v", m.index.Shape(), s)
	case m.Blocks() > capacity:
		return fmt.Errorf("sparse: the matrix has %d blocks, but there is room for %d; prune it or allow more headroom",
			m.Blocks(), capacity)
	}
	return nil
}

// SetMatrices replaces every group's pattern and values. Any pattern within the capacity will do, and
// needs no new plan or storage. An error changes nothing.
func (w *Weights[T]) SetMatrices(matrices ...*Matrix) error {
	if err := w.plan.checkMatrices(matrices); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.version++
	w.values = w.values[:0]
	for g, m := range matrices {
		w.indices[g].Replace(m.index)
		begin := len(w.values)
		w.values = w.values[:begin+len(m.values)]
		narrow(w.plan.engine, w.values[begin:], m.values)
	}
	return nil
}

// Matrices returns a copy of each group's matrix.
func (w *Weights[T]) Matrices() []*Matrix {
	w.mu.RLock()
	defer w.mu.RUnlock()
	matrices := make([]*Matrix, len(w.indices))
	w.forGroups(func(g int, index *csr.Index, values csr.Range) {
		matrices[g] = &Matrix{index.Clone(), make([]float32, values.Len())}
		widen(w.plan.engine, matrices[g].values, w.values[values.Start:values.End])
	})
	return matrices
}

// Values returns a copy of the stored values, group after group.
func (w *Weights[T]) Values() []T {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return slices.Clone(w.values)
}

// SetValues replaces the stored values and keeps the patterns.
func (w *Weights[T]) SetValues(values []T) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := checkLength("values", values, len(w.values)); err != nil {
		return err
	}
	w.version++
	copy(w.values, values)
	return nil
}

func (w *Weights[T]) forGroups(fn func(g int, index *csr.Index, values csr.Range)) {
	begin := 0
	for g, index := range w.indices {
		fn(g, index, csr.Range{Start: begin, End: begin + index.Values()})
		begin += index.Values()
	}
}

func checkLength[T Value](name string, values []T, want int) error {
	if len(values) != want {
		return fmt.Errorf("sparse: %s has length %d, but must have %d", name, len(values), want)
	}
	return nil
}

func checkApart[T Value](result, input []T) error {
	if len(result) == 0 || len(input) == 0 {
		return nil
	}
	address := func(p *T) uintptr { return uintptr(unsafe.Pointer(p)) }
	if address(&result[0]) <= address(&input[len(input)-1]) && address(&input[0]) <= address(&result[len(result)-1]) {
		return errors.New("sparse: the result overlaps an input; give it a slice of its own")
	}
	return nil
}

func (p *Plan) inputCount() int  { return p.batch * p.groups * p.shape.Cols }
func (p *Plan) outputCount() int { return p.batch * p.groups * p.shape.Rows }

// group is one group's columns of a batch of activations.
func (p *Plan) group(activations []float32, g int) csr.Matrix {
	features := len(activations) / p.batch / p.groups
	return cpu.RowMajor(activations, p.batch, p.groups*features).Sub(0, g*features, p.batch, features)
}

// Forward computes y = x·Wᵀ for each group. It fails if the two overlap.
// The pass that it returns refers to x, which must not change while the pass is in use.
func (w *Weights[T]) Forward(y, x []T) (*Pass[T], error) {
	p := w.plan
	if err := cmp.Or(checkLength("y", y, p.outputCount()), checkLength("x", x, p.inputCount()), checkApart(y, x)); err != nil {
		return nil, err
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	weights, releaseWeights := reading(p.engine, w.values)
	defer releaseWeights()
	in, releaseIn := reading(p.engine, x)
	defer releaseIn()
	out, finish := writing(p.engine, y)
	defer finish()
	w.forGroups(func(g int, index *csr.Index, values csr.Range) {
		p.run.Forward(p.group(out, g), p.group(in, g), index, weights[values.Start:values.End], nil)
	})
	return &Pass[T]{w, w.version, x}, nil
}

// Pass is a finished forward pass, from which gradients can be computed until the weights change.
type Pass[T Value] struct {
	weights *Weights[T]
	version uint64
	x       []T
}

// check needs the read lock.
func (f *Pass[T]) check(name string, planned bool, dy []T) error {
	if !planned {
		return fmt.Errorf("sparse: the %s was not planned; ask for it in the plan's options", name)
	}
	if f.version != f.weights.version {
		return errors.New("sparse: the pattern or its values changed since the forward pass; run that again")
	}
	return checkLength("dy", dy, f.weights.plan.outputCount())
}

// InputGradient computes dx = dy·W for each group. It fails if the two overlap.
func (f *Pass[T]) InputGradient(dx, dy []T) error {
	w, p := f.weights, f.weights.plan
	w.mu.RLock()
	defer w.mu.RUnlock()
	if err := cmp.Or(f.check("input gradient", p.inputGradient, dy), checkLength("dx", dx, p.inputCount()), checkApart(dx, dy)); err != nil {
		return err
	}
	weights, releaseWeights := reading(p.engine, w.values)
	defer releaseWeights()
	in, releaseIn := reading(p.engine, dy)
	defer releaseIn()
	out, finish := writing(p.engine, dx)
	defer finish()
	w.forGroups(func(g int, index *csr.Index, values csr.Range) {
		p.run.InputGradient(p.group(out, g), p.group(in, g), index, weights[values.Start:values.End], false)
	})
	return nil
}

// WeightGradient computes dyᵀ·x at the stored positions alone. dw is ordered like [Weights.Values].
func (f *Pass[T]) WeightGradient(dw, dy []T) error {
	w, p := f.weights, f.weights.plan
	w.mu.RLock()
	defer w.mu.RUnlock()
	if err := cmp.Or(f.check("weight gradient", p.weightGradient, dy), checkLength("dw", dw, len(w.values)),
		checkApart(dw, dy), checkApart(dw, f.x)); err != nil {
		return err
	}
	left, releaseLeft := reading(p.engine, dy)
	defer releaseLeft()
	right, releaseRight := reading(p.engine, f.x)
	defer releaseRight()
	out, finish := writing(p.engine, dw)
	defer finish()
	w.forGroups(func(g int, index *csr.Index, values csr.Range) {
		p.run.WeightGradient(out[values.Start:values.End], p.group(left, g), p.group(right, g), index, false)
	})
	return nil
}

// Slice is a part of the dense weight gradient.
type Slice struct {
	Groups, Outputs, Inputs Range
	// Values are ordered by group, output and input, and rounded to the data's format.
	// They are valid only during the call that receives them.
	Values []float32
}

// DenseWeightGradient computes all of dyᵀ·x, for choosing new positions. It gives visit one slice after
// another, each within the plan's memory budget, and stops at visit's first error.
func (f *Pass[T]) DenseWeightGradient(dy []T, visit func(Slice) error) error {
	w, p := f.weights, f.weights.plan
	w.mu.RLock()
	err := f.check("weight gradient", p.weightGradient, dy)
	w.mu.RUnlock() // nothing below reads the weights, and visit may change them
	if err != nil {
		return err
	}
	left, releaseLeft := reading(p.engine, dy)
	defer releaseLeft()
	right, releaseRight := reading(p.engine, f.x)
	defer releaseRight()
	splits := p.splits()
	buffer := pool.Get[float32](p.engine.Pool(), splits.Largest(p.groups, p.shape))
	defer pool.Put(p.engine.Pool(), buffer)
	for groups, window := range splits.Slices(p.groups, p.shape) {
		size := window.Rows.Len() * window.Cols.Len()
		values := buffer[: groups.Len()*size : groups.Len()*size]
		for g := groups.Start; g < groups.End; g++ {
			window.Data = values[(g-groups.Start)*size:][:size]
			p.run.DenseGradient(window, p.group(left, g), p.group(right, g))
		}
		if p.data == Float16 {
			for i, v := range values {
				values[i] = csr.RoundToHalf(v)
			}
		}
		if err := visit(Slice{Range(groups), Range(window.Rows), Range(window.Cols), values}); err != nil {
			return err
		}
	}
	return nil
}
