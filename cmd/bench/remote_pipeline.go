package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/remote"
)

// pipeline is what bench remote times. Two workers each own a buffer of int32 entries and one working array. Each
// loads, processes and stores its entries in turn, B one phase behind A, so that transfers overlap with computing.
type pipeline struct {
	workers [2]worker
	entries int
	runs    int32
}

type worker struct {
	name    string
	buffer  *remote.Buffer
	working []int32
	base    int32 // entry i is filled with base+i
}

// newPipeline makes the buffers in dir, and fills A's entry i with i and B's with 100+i.
func newPipeline(ctx context.Context, dir string, entries, elements int) (*pipeline, error) {
	p := &pipeline{workers: [2]worker{{name: "A"}, {name: "B", base: 100}}, entries: entries}
	for i := range p.workers {
		if err := p.workers[i].fill(ctx, dir, entries, elements); err != nil {
			_ = p.Close()
			return nil, err
		}
	}
	return p, nil
}

func (w *worker) fill(ctx context.Context, dir string, entries, elements int) (err error) {
	w.buffer, err = remote.New(dir, array.Int32, elements, entries)
	if err != nil {
		return err
	}
	w.working = array.Elements[int32](array.Alloc(array.Int32, elements))
	for entry := 0; entry < entries && err == nil; entry++ {
		for i := range w.working {
			w.working[i] = w.base + int32(entry)
		}
		err = errors.Join(ctx.Err(), w.buffer.Store(entry, array.Wrap(w.working)))
	}
	return err
}

// Phases returns the number of phases in a run.
func (p *pipeline) Phases() int { return 3*p.entries + 1 }

// Run adds 1 to every element. With overlap the workers act at once in each phase, and otherwise in turn.
func (p *pipeline) Run(ctx context.Context, overlap bool) error {
	a, b := &p.workers[0], &p.workers[1]
	for phase := range p.Phases() {
		if err := ctx.Err(); err != nil {
			return err
		}
		second := make(chan error, 1)
		if overlap {
			go func() { second <- b.step(phase - 1) }()
		}
		err := a.step(phase)
		if !overlap {
			second <- b.step(phase - 1)
		}
		err = cmp.Or(err, <-second)
		if err != nil {
			return err
		}
	}
	p.runs++
	return nil
}

// step does a worker's nth action. It is idle before its first and after its last.
func (w *worker) step(n int) error {
	entry := n / 3
	switch {
	case n < 0 || entry >= w.buffer.Entries():
	case n%3 == 0:
		return w.buffer.Load(array.Wrap(w.working), entry)
	case n%3 == 1:
		working := w.working
		for i := range working {
			working[i]++
		}
	default:
		return w.buffer.Store(entry, array.Wrap(w.working))
	}
	return nil
}

// Check reads everything back, and returns an error unless each run so far has added 1 to every element.
func (p *pipeline) Check(ctx context.Context) error {
	for _, w := range p.workers {
		for entry := range p.entries {
			if err := errors.Join(ctx.Err(), w.buffer.Load(array.Wrap(w.working), entry)); err != nil {
				return err
			}
			want := w.base + int32(entry) + p.runs
			for i, got := range w.working {
				if got != want {
					return fmt.Errorf("check failed: element %d of %s's entry %d in %s is %d, not %d", i, w.name, entry, w.buffer.Name(), got, want)
				}
			}
		}
	}
	return nil
}

// Sync waits until the disk has every store, so that the next run pays for none. With evict, it also drops the
// buffers from the page cache where the system allows.
func (p *pipeline) Sync(evict bool) error {
	for _, w := range p.workers {
		sync := w.buffer.OnDisk().Sync
		if evict {
			sync = w.buffer.OnDisk().Evict
		}
		if err := sync(); err != nil {
			return err
		}
	}
	return nil
}

// Close deletes the buffers.
func (p *pipeline) Close() (err error) {
	for _, w := range p.workers {
		if w.buffer != nil {
			err = errors.Join(err, w.buffer.Close())
		}
	}
	return err
}
