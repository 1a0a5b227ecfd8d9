package array

// DeviceMemory is an allocation that the host can't index. Reading waits for the device's work so far.
type DeviceMemory interface {
	Read(dst []byte, offset int)
	Write(offset int, src []byte)
}

// DeviceError is what Read panics with when a failure of the device has cost the values.
type DeviceError struct{ Cause error }

func (e DeviceError) Error() string { return e.Cause.Error() }
func (e DeviceError) Unwrap() error { return e.Cause }

// CatchDeviceError is deferred by a function that reads device memory, to return a failure as its error.
func CatchDeviceError(err *error) {
	switch cause := recover().(type) {
	case nil:
	case DeviceError:
		*err = cause
	default:
		panic(cause)
	}
}

// SameStart reports whether two buffers that aren't empty begin at one place.
func SameStart(a, b Buffer) bool {
	if a.device == nil || b.device == nil {
		return a.device == b.device && &a.bytes[0] == &b.bytes[0]
	}
	return a.device.memory == b.device.memory && a.device.offset == b.device.offset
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
