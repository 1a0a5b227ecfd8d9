package array

// DeviceMemory is an allocation that the host can't index. Reading waits for the device's work so far.
type DeviceMemory interface {
	Read(dst []byte, offset int)
	Write(offset int, src []byte)
}

// deviceRange is some bytes of a DeviceMemory.
type deviceRange struct {
	memory       DeviceMemory
	offset, size int
}

// OnDevice returns a buffer of the first n elements of memory.
func OnDevice(memory DeviceMemory, dtype DType, n int) Buffer {
	return Buffer{dtype: dtype, device: &deviceRange{memory, 0, n * dtype.Size()}}
}

// OnDevice reports whether the buffer lies outside Go memory.
func (b Buffer) OnDevice() bool { return b.device != nil }

// Device returns the memory that the buffer lies in and its offset there in bytes, or nil for Go memory.
func (b Buffer) Device() (memory DeviceMemory, offset int) {
	if b.device == nil {
		return nil, 0
	}
	return b.device.memory, b.device.offset
}

// Host returns b if it is in Go memory, and otherwise a copy that is.
func (b Buffer) Host() Buffer {
	if b.device == nil {
		return b
	}
	copied := Alloc(b.dtype, b.Len())
	b.device.memory.Read(copied.bytes, b.device.offset)
	return copied
}

// transfer is Convert where either buffer is on a device.
func transfer(dst, src Buffer) {
	switch {
	case dst.device == nil && dst.dtype == src.dtype:
		src.device.memory.Read(dst.bytes, src.device.offset)
	case src.device != nil:
		Convert(dst, src.Host())
	case dst.dtype != src.dtype:
		converted := Alloc(dst.dtype, src.Len())
		Convert(converted, src)
		transfer(dst, converted)
	default:
		dst.device.memory.Write(dst.device.offset, src.bytes)
	}
}
