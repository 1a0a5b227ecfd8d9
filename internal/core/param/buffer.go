package param

import (
	"math"

	"github.com/gradus-ml/gradus/internal/core/array"
)

// A buffer is saved and loaded with the parameters, but has no gradient, no optimizer and no keeper.
// Training passes may change it, unless it is frozen. They give it new memory rather than write to the old,
// so a goroutine that is reading it never sees half an update.

// NewBuffer is [New] for a buffer.
func NewBuffer(dtype array.DType, initializer Initializer, shape ...int) *Param {
	p := New(dtype, initializer, shape...)
	p.buffer = true
	return p
}

// IsBuffer reports whether [NewBuffer] made it.
func (p *Param) IsBuffer() bool { return p.buffer }

// Revise has change edit a copy of a buffer's values, which then takes their place.
// Goroutines take turns. An int32 buffer stops at the ends of its range.
func (p *Param) Revise(change func(values []float64)) (err error) {
	defer array.CatchDeviceError(&err)
	p.moving.Lock()
	defer p.moving.Unlock()
	values := make([]float64, p.Len())
	array.Convert(array.Wrap(values), p.slots[Values].Host())
	change(values)
	for i := 0; i < len(values) && p.dtype == array.Int32; i++ {
		values[i] = min(max(values[i], math.MinInt32), math.MaxInt32)
	}
	revised := array.Alloc(p.dtype, len(values))
	array.Convert(revised, array.Wrap(values))
	p.revisions.Add(1)
	p.swap(revised)
	return nil
}

// Revisions counts the calls of [Param.Revise].
func (p *Param) Revisions() uint64 { return p.revisions.Load() }

// Mark returns a function that takes back any calls of [Param.Revise] since. It copies nothing.
func (p *Param) Mark() (undo func()) {
	p.moving.Lock()
	defer p.moving.Unlock()
	values, revisions := p.slots[Values], p.Revisions()
	return func() {
		p.moving.Lock()
		defer p.moving.Unlock()
		if p.Revisions() != revisions {
			p.swap(values)
		}
	}
}

// swap needs the lock. It touches first, so that a pass which gets the new memory finds a new version.
func (p *Param) swap(values array.Buffer) {
	p.Touch()
	p.slots[Values] = values
}
