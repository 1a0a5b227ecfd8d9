// Package param holds the representation behind nn.Param: a parameter's
// values, its gradient and its optimizer state. They live in the memory of the back
// end that used them last, unless a [Keeper] has taken them over to shard or spill them.
//
// Code outside a pass goes through [Param.Fill] and [Param.Scan], which work
// wherever the numbers live and never need a second copy of them.
//
// [Walk] finds a module's parameters by its exported fields, and gives each its dotted name.
package param

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/core/array"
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
	self        *Param // see [Param.Original]
	serial      uint64
	shape       []int
	dtype       array.DType
	initializer Initializer
	frozen      bool
	base        bool   // see [Param.Base]
	buffer      bool   // see [NewBuffer]
	narrow      bool   // see [Param.ExpectBFloat16]
	leader      *Param // see [Param.Follow]

	version   atomic.Uint64 // 0 until it has values
	revisions atomic.Uint64
	slots     []array.Buffer
	moving    sync.Mutex // held to allocate or move a slot, which tapes that share the parameter may do at once
	origin    Origin
	hasGrad   atomic.Bool
	strays    atomic.Pointer[[]Stray]
	optimizer any
	updates   int
	keeper    Keeper

	sharing sharing
}

// made counts the parameters, so that they have an order.
var made atomic.Uint64

// Newest returns the [Param.Serial] of the newest parameter.
func Newest() uint64 { return made.Load() }

// New records a parameter's shape, and allocates nothing. The initializer may be nil.
func New(dtype array.DType, initializer Initializer, shape ...int) *Param {
	p := &Param{serial: made.Add(1), shape: slices.Clone(shape), dtype: dtype, initializer: initializer, slots: make([]array.Buffer, firstState)}
	p.self = p
	return p
}

// Original returns the parameter that p is a copy of, or else p. Users may hold a
// parameter by value, so whatever takes one from them goes on with this.
func (p *Param) Original() *Param {
	if p == nil || p.self == nil {
		return p
	}
	return p.self
}

// Serial is larger for a parameter that was made later, and 0 unless [New] made it.
func (p *Param) Serial() uint64 { return p.serial }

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

// Origin says where a parameter's values came from, before any training.
type Origin uint8

// The origins, in the order in which nn.Init would rather replace them.
const (
	Empty  Origin = iota
	Drawn         // by its initializer
	Loaded        // or set
)

// Origin returns where the values came from. [Param.Fill] makes it Loaded.
func (p *Param) Origin() Origin {
	if p.leader != nil && p.origin != Empty && p.leader.origin != Empty {
		return p.leader.origin
	}
	return p.origin
}

// SetOrigin changes what [Param.Origin] returns.
func (p *Param) SetOrigin(origin Origin) { p.origin = origin }

// Frozen reports whether the values are to stay as they are.
func (p *Param) Frozen() bool { return p.frozen || p.leader != nil && p.leader.frozen }

// Follow gives p the origin of leader's values, and freezes it with them, as suits their indices.
func (p *Param) Follow(leader *Param) { p.leader = leader }

// Trainable reports whether backward computes a gradient for it.
func (p *Param) Trainable() bool { return !p.frozen && !p.buffer && p.dtype.IsFloat() }

// SetFrozen stops or restarts training it. Freezing drops its gradient.
func (p *Param) SetFrozen(frozen bool) {
	p.frozen, p.base = frozen, p.base && frozen
	if frozen {
		p.SetHasGrad(false)
		p.slots[Gradient] = array.Buffer{}
	}
}

// Base reports whether it is frozen as the base of an adapter. Unlike other frozen parameters, it is
// not expected to be trained later, so a placement makes no room for that.
func (p *Param) Base() bool { return p.base }

// FreezeAsBase makes [Param.Base] true until it is unfrozen.
func (p *Param) FreezeAsBase() {
	p.SetFrozen(true)
	p.base = true
}

// Version changes whenever the values do. It is 0 before there are any.
func (p *Param) Version() uint64 { return p.version.Load() }

// Touch records that the values have changed.
func (p *Param) Touch() { p.version.Add(1) }

// HasGrad reports whether a backward pass has reached it since the last step.
func (p *Param) HasGrad() bool { return p.hasGrad.Load() }

// SetHasGrad(false) clears the gradient without touching its memory: the next
// contribution overwrites it.
func (p *Param) SetHasGrad(has bool) {
	p.hasGrad.Store(has)
	if !has {
		p.strays.Store(nil)
	}
}

// Stray is a parameter that got a gradient while it had no optimizer.
type Stray struct {
	*Param
	InFunc bool // it was used inside an nn.Func
}

// Strays returns those of a pass that also added to p's gradient, or nil. All parameters of that pass share the pointer.
func (p *Param) Strays() *[]Stray { return p.strays.Load() }

// SetStrays changes what [Param.Strays] returns, until the gradient is cleared.
func (p *Param) SetStrays(strays *[]Stray) { p.strays.Store(strays) }

// Keeper returns what holds the parameter's arrays, or nil if it does so itself.
func (p *Param) Keeper() Keeper { return p.keeper }

// SetKeeper hands the parameter over, and drops its own arrays.
func (p *Param) SetKeeper(keeper Keeper) {
	p.keeper, p.updates = keeper, 0
	p.SetHasGrad(false)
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

// Memory returns a slot of a parameter without a keeper, in Go memory, allocating it on first use.
func (p *Param) Memory(slot Slot) array.Buffer { return p.MemoryOn(hostMemory{}, slot) }

// Allocator is the part of a back end that keeps parameters.
type Allocator interface {
	Holds(array.Buffer) bool
	Alloc(dtype array.DType, n int) array.Buffer
}

type hostMemory struct{}

func (hostMemory) Holds(b array.Buffer) bool                   { return !b.OnDevice() }
func (hostMemory) Alloc(dtype array.DType, n int) array.Buffer { return array.Alloc(dtype, n) }

// MemoryOn is [Param.Memory] in a back end's memory. A slot that is elsewhere moves there, and stays.
func (p *Param) MemoryOn(memory Allocator, slot Slot) array.Buffer {
	p.moving.Lock()
	defer p.moving.Unlock()
	return p.move(memory, slot, p.dtype)
}

// move gives a slot that type and place. The caller holds the lock.
func (p *Param) move(memory Allocator, slot Slot, dtype array.DType) array.Buffer {
	if old := p.slots[slot]; old.DType() != dtype || !memory.Holds(old) {
		p.slots[slot] = memory.Alloc(dtype, p.Len())
		if old.DType() != 0 {
			array.Convert(p.slots[slot], old)
		}
	}
	return p.slots[slot]
}

// inPlace returns a slot wherever it is.
func (p *Param) inPlace(slot Slot) array.Buffer {
	p.moving.Lock()
	defer p.moving.Unlock()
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
	if old.DType() == array.BFloat16 {
		old = p.Memory(Values)
	}
	p.dtype, p.updates = dtype, 0
	p.SetHasGrad(false)
	clear(p.slots)
	if p.Version() > 0 {
		array.Convert(p.Memory(Values), old)
		p.Touch()
	}
	return nil
}
