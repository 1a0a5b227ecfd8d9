package driver

import (
	"runtime"
	"sync"
	"time"
	"unsafe"
)

// A Device is one stream on a GPU. Any goroutine may call it. Queued work reports its failure at a later call.
type Device struct {
	Ordinal int
	Name    string

	api                   *API
	context, stream, blas Handle
	workspace             Pointer

	mu            sync.Mutex
	pinner        runtime.Pinner // holds until the call ends
	extra         LaunchExtra
	argumentBytes uint64
	plans         map[Product]*plan
}

// inContext runs f on one thread, because the current context belongs to a thread.
func (d *Device) inContext(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer d.pinner.Unpin()
	if err := d.api.check("entering the context", d.api.CtxSetCurrent(d.context)); err != nil {
		return err
	}
	return f()
}

func (d *Device) call(doing string, f func() Status) error {
	return d.inContext(func() error { return d.api.check(doing, f()) })
}

// Memory returns the card's bytes.
func (d *Device) Memory() (free, total int64, err error) {
	var f, t uint64
	err = d.call("asking for the free memory", func() Status { return d.api.MemGetInfo(&f, &t) })
	return int64(f), int64(t), err
}

// Alloc returns undefined bytes, aligned to 256.
func (d *Device) Alloc(bytes int) (p Pointer, err error) {
	err = d.call("allocating", func() Status { return d.api.MemAlloc(&p, uint64(bytes)) })
	return p, err
}

// Free takes memory that no queued work uses.
func (d *Device) Free(p Pointer) error {
	return d.call("freeing", func() Status { return d.api.MemFree(p) })
}

// AllocHost returns pinned memory, which is never freed.
func (d *Device) AllocHost(bytes int) ([]byte, error) {
	var p unsafe.Pointer
	if err := d.call("allocating pinned host memory", func() Status { return d.api.MemAllocHost(&p, uint64(bytes)) }); err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(p), bytes), nil
}

// Upload queues a copy from AllocHost's memory, which must not change before the next wait.
func (d *Device) Upload(dst Pointer, pinned []byte) error {
	if len(pinned) == 0 {
		return nil
	}
	return d.call("copying to the GPU", func() Status {
		return d.api.MemcpyHtoDAsync(dst, unsafe.Pointer(&pinned[0]), uint64(len(pinned)), d.stream)
	})
}

// Download copies after all queued work, and waits.
func (d *Device) Download(dst []byte, src Pointer) error {
	if len(dst) == 0 {
		return d.Wait()
	}
	return d.call("copying from the GPU", func() Status {
		d.pinner.Pin(&dst[0])
		if status := d.api.MemcpyDtoHAsync(unsafe.Pointer(&dst[0]), src, uint64(len(dst)), d.stream); status != 0 {
			return status
		}
		return d.api.StreamSynchronize(d.stream)
	})
}

// Clear queues the writing of zeros.
func (d *Device) Clear(dst Pointer, bytes int) error {
	if bytes == 0 {
		return nil
	}
	return d.call("clearing", func() Status { return d.api.MemsetD8Async(dst, 0, uint64(bytes), d.stream) })
}

// Wait returns when all queued work is done.
func (d *Device) Wait() error {
	return d.call("waiting for the GPU", func() Status { return d.api.StreamSynchronize(d.stream) })
}

// NewEvent returns an event, which may be recorded again and again.
func (d *Device) NewEvent() (event Event, err error) {
	err = d.call("making an event", func() Status { return d.api.EventCreate(&event, 0) })
	return event, err
}

// Record queues an event.
func (d *Device) Record(event Event) error {
	return d.call("recording an event", func() Status { return d.api.EventRecord(event, d.stream) })
}

// Elapsed waits for to, and returns its time after from.
func (d *Device) Elapsed(from, to Event) (time.Duration, error) {
	var milliseconds float32
	err := d.call("timing an event", func() Status {
		if status := d.api.EventSynchronize(to); status != 0 {
			return status
		}
		return d.api.EventElapsedTime(&milliseconds, from, to)
	})
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}
