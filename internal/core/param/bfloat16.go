package param

import "github.com/gradus-ml/gradus/internal/core/array"

// A float32 matrix that was stored as bfloat16 stays so in memory for as long as it is only read by products
// and lookups, which widen as they go. Any other use, training included, widens it for good. Either way
// its values, and every result, are the same.

// TakesBFloat16 reports whether [Param.FillBFloat16] may be called.
func (p *Param) TakesBFloat16() bool {
	return p.dtype == array.Float32 && len(p.shape) == 2 && !p.buffer && p.keeper == nil && (p.optimizer == nil || p.frozen)
}

// FillBFloat16 gives it the values that write leaves in its argument. If that fails, it is unchanged.
func (p *Param) FillBFloat16(write func([]uint16) error) error {
	p.BeginWrite()
	defer p.EndWrite()
	values := array.Alloc(array.BFloat16, p.Len())
	if err := write(values.Halves()); err != nil {
		return err
	}
	p.moving.Lock()
	defer p.moving.Unlock()
	p.slots[Values], p.origin = values, Loaded
	p.Touch()
	return nil
}

// WeightsOn is [Param.MemoryOn] of the values, for a reader that also takes bfloat16.
func (p *Param) WeightsOn(memory Allocator) array.Buffer {
	p.moving.Lock()
	defer p.moving.Unlock()
	if p.slots[Values].DType() == array.BFloat16 {
		return p.move(memory, Values, array.BFloat16)
	}
	return p.move(memory, Values, p.dtype)
}

func scanWidened(values array.Buffer, read Visitor) error {
	const piece = 1 << 16
	wide := array.Alloc(array.Float32, min(piece, values.Len()))
	for offset := 0; offset < values.Len(); offset += piece {
		n := min(piece, values.Len()-offset)
		array.Convert(wide.Range(0, n), values.Range(offset, offset+n))
		if err := read(offset, wide.Range(0, n)); err != nil {
			return err
		}
	}
	return nil
}

// ExpectBFloat16 says that it will be loaded from bfloat16, for the sake of [Param.Bytes].
func (p *Param) ExpectBFloat16() { p.narrow = true }

// Bytes returns the memory that its values take, or will take, without a keeper.
func (p *Param) Bytes() int64 {
	p.moving.Lock()
	defer p.moving.Unlock()
	dtype := p.slots[Values].DType()
	switch {
	case dtype != 0:
	case p.narrow && p.TakesBFloat16():
		dtype = array.BFloat16
	default:
		dtype = p.dtype
	}
	return int64(p.Len()) * int64(dtype.Size())
}
