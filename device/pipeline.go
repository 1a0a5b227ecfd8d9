package device

import (
	"cmp"
	"context"
	"fmt"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/tensor"
)

// Worker is one buffer's part in [RunPipeline].
type Worker[T tensor.Element] struct {
	Buffer *RemoteBuffer
	// Process changes the entry at offset in place. It must not keep the slice, which the next entry is loaded into.
	Process func(offset int, entry []T) error
	// Working, if set, is the array that holds one entry at a time. Otherwise one is allocated.
	Working []T
}

// RunPipeline has each worker load, process and store all its buffer's entries in order. Each is one
// phase behind the one before it, so that while one's entry is processed the others' are loaded and stored.
//
// Process is called on the caller's goroutine, so never twice at once, and a panic in it reaches the caller.
// The pipeline stops at the first error, or after the phase in which ctx ends. However it ends, no transfer is still
// running, and unless a store fails, exactly those entries are stored for which Process returned nil.
func RunPipeline[T tensor.Element](ctx context.Context, workers ...Worker[T]) (err error) {
	lanes, err := newLanes(workers)
	if err != nil {
		return err
	}
	phases := 0
	for _, l := range lanes {
		phases = max(phases, l.index+3*l.entries)
	}
	defer func() {
		for _, l := range lanes {
			err = cmp.Or(err, l.store())
		}
	}()
	for phase := range phases {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := runPhase(lanes, phase); err != nil {
			return err
		}
	}
	return nil
}

// A lane is a worker under way.
type lane[T tensor.Element] struct {
	Worker[T]
	index, entries int
	offset         int  // of the entry in Working
	processed      bool // and not yet stored
}

func newLanes[T tensor.Element](workers []Worker[T]) ([]*lane[T], error) {
	lanes := make([]*lane[T], len(workers))
	for i, w := range workers {
		if w.Buffer == nil || w.Process == nil {
			return nil, fmt.Errorf("worker %d needs a Buffer and a Process", i)
		}
		dtype, size := array.TypeOf[T](), array.Size(w.Buffer.shape)
		if dtype != array.DType(w.Buffer.dtype) {
			return nil, fmt.Errorf("worker %d processes %v, and its buffer holds %v", i, dtype, w.Buffer.dtype)
		}
		if w.Working == nil {
			w.Working = array.Elements[T](array.Alloc(dtype, size))
		}
		if len(w.Working) != size {
			return nil, fmt.Errorf("worker %d's Working has %d elements, and an entry has %d", i, len(w.Working), size)
		}
		for _, other := range lanes[:i] {
			if other.Buffer == w.Buffer || overlap(other.Working, w.Working) {
				return nil, fmt.Errorf("workers %d and %d share a Buffer or a Working array: give each its own", other.index, i)
			}
		}
		lanes[i] = &lane[T]{Worker: w, index: i, entries: w.Buffer.Entries()}
	}
	return lanes, nil
}

func overlap[T any](a, b []T) bool {
	at := func(s []T, i int) uintptr { return uintptr(unsafe.Pointer(&s[i])) }
	return len(a) > 0 && len(b) > 0 && at(a, 0) <= at(b, len(b)-1) && at(b, 0) <= at(a, len(a)-1)
}

func runPhase[T tensor.Element](lanes []*lane[T], phase int) (err error) {
	var transfers errgroup.Group
	defer func() { err = cmp.Or(err, transfers.Wait()) }() // after a panic too
	var due []*lane[T]
	for _, l := range lanes {
		switch step := phase - l.index; {
		case step < 0 || step >= 3*l.entries:
		case step%3 == 0:
			l.offset = step / 3
			transfers.Go(func() error { return l.located(LoadInto(l.Buffer, l.offset, l.Working)) })
		case step%3 == 1:
			due = append(due, l)
		default:
			transfers.Go(l.store)
		}
	}
	for _, l := range due {
		if err := l.Process(l.offset, l.Working); err != nil {
			return l.located(err)
		}
		l.processed = true
	}
	return nil
}

func (l *lane[T]) store() error {
	if !l.processed {
		return nil
	}
	l.processed = false
	return l.located(StoreFrom(l.Buffer, l.offset, l.Working))
}

func (l *lane[T]) located(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("worker %d, entry %d: %w", l.index, l.offset, err)
}
