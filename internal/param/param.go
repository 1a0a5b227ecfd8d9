// Package param holds the representation behind nn.Param: a parameter's
// values, its gradient and its optimizer state. They live in this process's
// memory, unless a [Keeper] has taken them over to shard or spill them.
//
// Code outside a pass goes through [Param.Fill] and [Param.Scan], which work
// wherever the numbers live and never need a second copy of them.
package param

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/array"
)

// Slot names one of a parameter's arrays, which all have its shape and type.
type Slot int

// The slots that every parameter may have. Optimizer state follows them.
const (
	Values Slot = iota
	Gradient
	firstState
)

// State returns the slot of the optimizer's i-th array.
func State(i int) Slot { return firstState + Slot(i) }

// ErrNoValues says that a parameter was read before it had values.
var ErrNoValues = errors.New("a parameter has no values yet: call nn.Init on the model, or load its weights")

// Initializer writes the initial elements from offset on. They depend on key,
// shape and position alone, so that each replica can make just its own shard.
// It is called from several goroutines for different pieces.
type Initializer func(key uint64, shape []int, offset int, piece array.Buffer)

// Param is one parameter. autograd.Param is this type under another name.
// An int32 parameter is saved and loaded like any other, but never trained or kept.
type Param struct {
	shape       []int
	dtype       array.DType
	initializer Initializer
	frozen      bool

	version   atomic.Uint64 // 0 until it has values
	slots     []array.Buffer
	hasGrad   bool
	optimizer any
	updates   int
	keeper    Keeper
}

// New records a parameter's shape, and allocates nothing. The initializer may be nil.
func New(dtype array.DType, initializer Initializer, shape ...int) *Param {
	return &Param{shape: slices.Clone(shape), dtype: dtype, initializer: initializer, slots: make([]array.Buffer, firstState)}
}

// Shape returns the parameter's own slice: don't change it.
func (p *Param) Shape() []int { return p.shape }

// Len returns the number of elements.
func (p *Param) Len() int { return array.Size(p.shape) }

// DType returns the element type.
func (p *Param) DType() array.DType { return p.dtype }

// Initializer returns what nn.Init runs, or nil.
func (p *Param) Initializer() Initializer { return p.initializer }

// SetInitializer changes what nn.Init runs.
func (p *Param) SetInitializer(initializer Initializer) { p.initializer = initializer }

// Trainable reports whether backward computes a gradient for it.
func (p *Param) Trainable() bool { return !p.frozen && p.dtype.IsFloat() }

// SetFrozen stops or restarts training it. Freezing drops its gradient.
func (p *Param) SetFrozen(frozen bool) {
	if p.frozen = frozen; frozen {
		p.hasGrad, p.slots[Gradient] = false, array.Buffer{}
	}
}

// Version changes whenever the values do. It is 0 before there are any.
func (p *Param) Version() uint64 { return p.version.Load() }

// Touch records that the values have changed.
func (p *Param) Touch() { p.version.Add(1) }

// HasGrad reports whether a backward pass has reached it since the last step.
func (p *Param) HasGrad() bool { return p.hasGrad }

// SetHasGrad(false) clears the gradient without touching its memory: the next
// contribution overwrites it.
func (p *Param) SetHasGrad(has bool) { p.hasGrad = has }

// Keeper returns what holds the parameter's arrays, or nil if it does so itself.
func (p *Param) Keeper() Keeper { return p.keeper }

// SetKeeper hands the parameter over, and drops its own arrays.
func (p *Param) SetKeeper(keeper Keeper) {
	p.keeper, p.hasGrad, p.updates = keeper, false, 0
	clear(p.slots)
}

// Release takes the parameter back from its keeper, with these values. Its
// gradient and optimizer state are lost.
func (p *Param) Release(values array.Buffer) {
	p.SetKeeper(nil)
	p.slots[Values] = values
}

// Optimizer returns the optimizer whose state the parameter holds.
func (p *Param) Optimizer() any { return p.optimizer }

// Updates returns the number of updates that the state sums up. It is kept
// here so that whatever drops the state also restarts the count.
func (p *Param) Updates() int { return p.updates }

// SetUpdates changes what [Param.Updates] returns.
func (p *Param) SetUpdates(n int) { p.updates = n }

// States returns the number of state slots.
func (p *Param) States() int { return len(p.slots) - int(firstState) }

// ResetState gives the parameter to an optimizer, with that many state slots
// of zeros. They take no memory until they are used.
func (p *Param) ResetState(optimizer any, states int) error {
	p.optimizer, p.updates = optimizer, 0
	clear(p.slots[firstState:])
	p.slots = append(p.slots[:firstState], make([]array.Buffer, states)...)
	if p.keeper != nil {
		return p.keeper.ResetState(p)
	}
	return nil
}

// Memory returns a slot of a parameter without a keeper, allocating it on first use.
func (p *Param) Memory(slot Slot) array.Buffer {
	if p.slots[slot].DType() == 0 {
		p.slots[slot] = array.Alloc(p.dtype, p.Len())
	}
	return p.slots[slot]
}

// Convert changes a float parameter's element type, and drops its gradient and state.
func (p *Param) Convert(dtype array.DType) error {
	if dtype == p.dtype {
		return nil
	}
	if p.keeper != nil || !dtype.IsFloat() || !p.dtype.IsFloat() {
		return fmt.Errorf("a parameter can't change from %v to %v: both must be float types, and it must be in memory", p.dtype, dtype)
	}
	old := p.slots[Values]
	p.dtype, p.hasGrad, p.updates = dtype, false, 0
	clear(p.slots)
	if p.Version() > 0 {
		array.Convert(p.Memory(Values), old)
		p.Touch()
	}
	return nil
}
