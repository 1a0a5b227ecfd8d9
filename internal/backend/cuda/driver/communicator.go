package driver

import (
	"errors"
	"fmt"
	"sync"
)

// A Communicator queues collectives of float32 on its Device's stream. All ranks must make the same calls in the same order.
type Communicator struct {
	device *Device
	nccl   *NCCL
	handle Handle

	mu      sync.Mutex // so that no call is given a handle that Abort has freed
	aborted bool
}

var errAborted = errors.New("the collectives were given up, since another replica failed")

func (c *Communicator) call(doing string, f func() Status) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.aborted {
		return errAborted
	}
	return c.device.inContext(func() error {
		if status := f(); status != 0 {
			return fmt.Errorf("%s: %s (NCCL error %d); set NCCL_DEBUG=WARN to learn more", doing, c.nccl.GetErrorString(status), status)
		}
		return nil
	})
}

// NewCommunicatorID returns what one rank makes and all give to NewCommunicator.
func (d *Device) NewCommunicatorID() ([]byte, error) {
	nccl, err := d.api.LoadNCCL()
	if err != nil {
		return nil, err
	}
	var id UniqueID
	if err := (&Communicator{device: d, nccl: nccl}).call("starting NCCL", func() Status { return nccl.GetUniqueID(&id) }); err != nil {
		return nil, err
	}
	return id.Bytes[:], nil
}

// NewCommunicator returns when all ranks have called it. Each needs a GPU of its own.
func (d *Device) NewCommunicator(id []byte, rank, size int) (*Communicator, error) {
	var unique UniqueID
	if len(id) != len(unique.Bytes) || rank < 0 || rank >= size {
		return nil, fmt.Errorf("NCCL can't take rank %d of %d with an id of %d bytes", rank, size, len(id))
	}
	copy(unique.Bytes[:], id)
	nccl, err := d.api.LoadNCCL()
	if err != nil {
		return nil, err
	}
	c := &Communicator{device: d, nccl: nccl}
	if err := c.call("joining the other GPUs", func() Status { return nccl.CommInitRank(&c.handle, int32(size), unique, int32(rank)) }); err != nil {
		return nil, err
	}
	return c, nil
}

// ReduceScatter sums all over the ranks, and leaves each its own n values of that. own is this rank's part of all.
func (c *Communicator) ReduceScatter(all, own Pointer, n int) error {
	return c.call("summing over the GPUs", func() Status {
		return c.nccl.ReduceScatter(all, own, uint64(n), NCCLFloat32, NCCLSum, c.handle, c.device.stream)
	})
}

// AllGather fills all with each rank's own n values. own is this rank's part of all.
func (c *Communicator) AllGather(all, own Pointer, n int) error {
	return c.call("gathering from the GPUs", func() Status {
		return c.nccl.AllGather(own, all, uint64(n), NCCLFloat32, c.handle, c.device.stream)
	})
}

// Reduce leaves the sum over the ranks in the root's piece.
func (c *Communicator) Reduce(piece Pointer, n, root int) error {
	return c.call("summing over the GPUs", func() Status {
		return c.nccl.Reduce(piece, piece, uint64(n), NCCLFloat32, NCCLSum, int32(root), c.handle, c.device.stream)
	})
}

// Broadcast copies the root's piece to the others.
func (c *Communicator) Broadcast(piece Pointer, n, root int) error {
	return c.call("sending to the other GPUs", func() Status {
		return c.nccl.Broadcast(piece, piece, uint64(n), NCCLFloat32, int32(root), c.handle, c.device.stream)
	})
}

// Abort leaves at once, and ends any wait for a queued collective. What those would have written is undefined.
// It does without the device's lock, which that wait holds.
func (c *Communicator) Abort() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.aborted && c.handle != 0 {
		c.nccl.CommAbort(c.handle) // Nothing is left to do if that fails.
	}
	c.aborted = true
}

// Close waits for queued work, and leaves. Closing again does nothing.
func (c *Communicator) Close() error {
	if err := c.device.Wait(); err != nil {
		return err
	}
	return c.call("leaving the other GPUs", func() (status Status) {
		if c.handle != 0 {
			status, c.handle = c.nccl.CommDestroy(c.handle), 0
		}
		return status
	})
}
