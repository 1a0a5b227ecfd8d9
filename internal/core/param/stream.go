package param

import "github.com/gradus-ml/gradus/internal/core/array"

// Visitor is given the elements of one slot that start at offset, in row-major
// order. The piece is valid until it returns.
type Visitor func(offset int, piece array.Buffer) error

// Fill has write overwrite a slot, in pieces of ascending offset. A parameter
// in memory is one piece: its own memory, or a copy of that on a device. A sharded one asks only for the
// elements that this replica holds, maybe none, so every replica must fill it
// alike; Fill itself waits for no other replica. Different parameters may be
// filled from different goroutines.
func (p *Param) Fill(slot Slot, write Visitor) (err error) {
	defer array.CatchDeviceError(&err)
	if slot == Values {
		p.BeginWrite()
		defer p.EndWrite()
	}
	if p.keeper != nil {
		err = p.keeper.Fill(p, slot, write)
	} else {
		memory := p.inPlace(slot)
		if memory.DType() == array.BFloat16 {
			memory = p.Memory(slot)
		}
		staged := memory.Host()
		err = write(0, staged)
		if memory.OnDevice() {
			array.Convert(memory, staged)
		}
	}
	if slot == Values && (err == nil || p.Version() > 0) {
		p.origin = Loaded
		p.Touch()
	}
	return err
}

// Scan shows read every element of a slot, in order. For a parameter on
// replicas it is collective: all of them make the same calls in the same order.
// The gradient may be scanned only while [Param.HasGrad].
func (p *Param) Scan(slot Slot, read Visitor) (err error) {
	defer array.CatchDeviceError(&err)
	switch {
	case slot == Values && p.Version() == 0:
		return ErrNoValues
	case p.keeper != nil:
		return p.keeper.Scan(p, slot, read)
	}
	memory := p.inPlace(slot).Host()
	if memory.DType() == array.BFloat16 {
		return scanWidened(memory, read)
	}
	return read(0, memory)
}

// Read returns a copy of a slot, by [Param.Scan].
func (p *Param) Read(slot Slot) (array.Buffer, error) {
	whole := array.Alloc(p.dtype, p.Len())
	err := p.Scan(slot, func(offset int, piece array.Buffer) error {
		array.Convert(whole.Range(offset, offset+piece.Len()), piece)
		return nil
	})
	return whole, err
}

// Write overwrites a slot by [Param.Fill]. whole has the parameter's length and any element type.
func (p *Param) Write(slot Slot, whole array.Buffer) error {
	return p.Fill(slot, func(offset int, piece array.Buffer) error {
		array.Convert(piece, whole.Range(offset, offset+piece.Len()))
		return nil
	})
}
