package sparse

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/nn"
)

// LinearOptions configures a [Linear].
type LinearOptions struct {
	// Density is the fraction of the blocks that the layer stores, rounded up to a whole block.
	// It is above 0 and at most 1.
	Density float64
	Block   Block
	// Headroom makes room for that fraction more blocks, for [Linear.SetMatrix]. The room costs as much memory
	// and optimizer time as stored blocks do, so the default is none. [RigL] needs none.
	Headroom float64
}

// Linear is the layer x·Wᵀ + Bias, for a sparse W in [CSR] form. Many goroutines may predict with it at once.
//
// Its parameters have room for its capacity, and the last offset says how much of that is in use.
// A pattern that was set or loaded is validated when it is first needed. A fifth parameter, "inputs",
// is an empty int32 [0, in], by which nn.Load refuses the file of a layer of another width.
type Linear struct {
	Values  *nn.Param // [capacity, block rows, block columns]
	Columns *nn.Param // int32 [capacity]
	Offsets *nn.Param // int32 [out/block rows + 1]
	Bias    *nn.Param // [out]; set it to nil for none
	stored

	shape    csr.Shape
	density  float64
	capacity int
	known    atomic.Pointer[knownPattern]
	scores   atomic.Pointer[growthScores] // set while RigL wants the dense gradient
}

// stored is embedded so that nn finds its parameter, which the method Shape hides from users.
type stored struct {
	// Nothing else in a file tells the number of inputs. As a shape, nn.Load checks it before changing anything.
	Shape *nn.Param `nn:"inputs"` // int32 [0, in]
}

var _ nn.Layer = (*Linear)(nil)

// NewLinear returns a layer to which nn.Init gives a random pattern, spread evenly over rows and columns, and
// values uniform within ±1/√n, where n is the number of weights in a row.
func NewLinear(in, out int, options LinearOptions) (*Linear, error) {
	s := Shape{out, in, options.Block}.internal()
	if err := cmp.Or(checkLayerShape(s), checkHeadroom(options.Headroom)); err != nil {
		return nil, fmt.Errorf("sparse: %w", err)
	}
	if !(options.Density > 0 && options.Density <= 1) {
		return nil, fmt.Errorf("sparse: the density is %v, but a layer's must be above 0 and at most 1", options.Density)
	}
	blocks, capacity, err := sizeFor(s, 1, options.Density, options.Headroom)
	if err != nil {
		return nil, fmt.Errorf("sparse: %w", err)
	}
	bound := 1 / math.Sqrt(max(1, options.Density*float64(in)))
	pattern := evenPattern{s, blocks}
	inputs := param.New(array.Int32, nil, 0, in)
	inputs.Touch() // Being empty, it has all its values.
	l := &Linear{
		Values:  nn.NewParam(nn.Uniform(-bound, bound), capacity, s.BlockRows, s.BlockCols),
		Columns: (*nn.Param)(param.New(array.Int32, pattern.fillColumns, capacity)),
		Offsets: (*nn.Param)(param.New(array.Int32, pattern.fillOffsets, s.Down()+1)),
		Bias:    nn.NewParam(nn.Uniform(-bound, bound), out),
		stored:  stored{(*nn.Param)(inputs)},
		shape:   s, density: options.Density, capacity: capacity,
	}
	inner(l.Columns).Follow(inner(l.Values))
	inner(l.Offsets).Follow(inner(l.Values))
	return l, nil
}

// Sparsify returns a sparse layer to stand in for a dense one, which it leaves alone. If the dense layer has
// values, the new one gets a copy of its bias and of its heaviest blocks, as by [Prune]. Either way, nn.Init
// draws the new layer's values as it would the dense one's. What was frozen stays frozen.
func Sparsify(dense *nn.Linear, options LinearOptions) (*Linear, error) {
	if dense == nil || dense.Weight == nil || len(dense.Weight.Shape()) != 2 {
		return nil, errors.New("sparse: the dense layer has no weight matrix")
	}
	weight, shape := inner(dense.Weight), dense.Weight.Shape()
	l, err := NewLinear(shape[1], shape[0], options)
	if err != nil {
		return nil, err
	}
	inner(l.Values).SetFrozen(!weight.Trainable())
	if fill := weight.Initializer(); fill != nil {
		inner(l.Values).SetInitializer(func(key uint64, _ []int, offset int, piece array.Buffer) { fill(key, shape, offset, piece) })
	}
	l.Bias, err = copyParam(dense.Bias)
	if err != nil {
		return nil, err
	}
	if weight.Version() == 0 {
		return l, nil
	}
	values, err := readFloats(weight)
	if err == nil {
		err = l.SetDense(values)
	}
	if err != nil {
		return nil, err
	}
	inner(l.Values).SetOrigin(weight.Origin())
	return l, nil
}

func inner(p *nn.Param) *param.Param { return (*param.Param)(p).Original() }

func copyParam(p *nn.Param) (*nn.Param, error) {
	if p == nil {
		return nil, nil
	}
	clone := param.New(array.Float32, inner(p).Initializer(), p.Shape()...)
	clone.SetFrozen(!p.Trainable())
	if inner(p).Version() == 0 {
		return (*nn.Param)(clone), nil
	}
	values, err := inner(p).Read(param.Values)
	if err != nil {
		return nil, err
	}
	err = clone.Write(param.Values, values)
	clone.SetOrigin(inner(p).Origin())
	return (*nn.Param)(clone), err
}

func readFloats(p *param.Param) ([]float32, error) {
	values := make([]float32, p.Len())
	return values, p.Scan(param.Values, func(offset int, piece array.Buffer) error {
		array.Convert(array.Wrap(values[offset:][:piece.Len()]), piece)
		return nil
	})
}

// Shape returns the size of the weight matrix and of its blocks.
func (l *Linear) Shape() Shape { return shapeOf(l.shape) }

// knownPattern is the validated form of two parameters at two versions.
type knownPattern struct {
	key   patternKey
	index *csr.Index
}

type patternKey struct {
	columns, offsets               *param.Param
	columnsVersion, offsetsVersion uint64
}

// checkParams guards against fields that were replaced, and against a Linear that no constructor made.
func (l *Linear) checkParams() error {
	has := func(p *nn.Param, float bool, shape ...int) bool {
		return p != nil && inner(p).DType().IsFloat() == float && slices.Equal(inner(p).Shape(), shape)
	}
	s := l.shape
	if s == (csr.Shape{}) || !has(l.Values, true, l.capacity, s.BlockRows, s.BlockCols) ||
		!has(l.Columns, false, l.capacity) || !has(l.Offsets, false, s.Down()+1) {
		return errors.New("sparse: Values, Columns and Offsets must have the shapes and types that NewLinear gives them")
	}
	return nil
}

// index returns the validated pattern.
func (l *Linear) index() (*csr.Index, error) {
	if err := l.checkParams(); err != nil {
		return nil, err
	}
	key := patternKey{inner(l.Columns), inner(l.Offsets), inner(l.Columns).Version(), inner(l.Offsets).Version()}
	if known := l.known.Load(); known != nil && known.key == key {
		return known.index, nil
	}
	if key.columnsVersion == 0 || key.offsetsVersion == 0 {
		return nil, param.ErrNoValues
	}
	columns := array.Elements[int32](key.columns.Memory(param.Values))
	offsets := array.Elements[int32](key.offsets.Memory(param.Values))
	blocks := min(max(int(offsets[l.shape.Down()])/l.shape.Area(), 0), l.capacity)
	index, err := csr.NewIndex(l.shape, columns[:blocks], offsets, 0)
	if err != nil {
		return nil, fmt.Errorf("sparse: the pattern of a layer of %v is damaged: %w; load an intact one", l.shape, err)
	}
	l.known.Store(&knownPattern{key, index})
	return index, nil
}

// Matrix returns a copy of the weights. For a model placed on replicas, every replica calls it.
func (l *Linear) Matrix() (*Matrix, error) {
	index, err := l.index()
	if err != nil {
		return nil, err
	}
	values, err := readFloats(inner(l.Values))
	if err != nil {
		return nil, err
	}
	return &Matrix{index, values[:index.Values()]}, nil
}

// SetDense gives the layer the heaviest blocks of a row-major [out, in] matrix, at the layer's density.
// See [Prune] and [Linear.SetMatrix].
func (l *Linear) SetDense(weights []float32) error {
	m, err := Prune(l.Shape(), weights, l.density)
	if err != nil {
		return err
	}
	return l.SetMatrix(m)
}

// SetMatrix replaces the pattern and the values with any of the same shape that fit the capacity. Blocks that are in
// both patterns keep their optimizer state, and the others start with zeros. A matrix that doesn't fit changes nothing.
//
// Call it when no gradient is waiting for the optimizer's step. For a model placed on replicas, every replica calls it.
func (l *Linear) SetMatrix(m *Matrix) error {
	if err := l.checkParams(); err != nil {
		return err
	}
	if err := cmp.Or(checkFit(m, l.shape, l.capacity), l.checkNoGradient()); err != nil {
		return err
	}
	var moves []blockMove
	if old, err := l.index(); err == nil { // With no sound pattern before, no state is worth keeping.
		moves = commonBlocks(old.Places(), m.index.Places())
	}
	if err := l.setPattern(m.index, moves); err != nil {
		return err
	}
	return writePadded(inner(l.Values), m.values)
}

func (l *Linear) checkNoGradient() error {
	if inner(l.Values).HasGrad() {
		return errors.New("sparse: the pattern can't change while the layer has a gradient; step the optimizer first")
	}
	return nil
}
