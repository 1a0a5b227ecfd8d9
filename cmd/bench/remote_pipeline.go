package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/remote"
	"github.com/gradus-ml/gradus/tensor"
)

// pipeline is what bench remote times. Two workers each own a buffer of int32 entries and one working array. Each
// loads, processes and stores its entries in turn, B one phase behind A, so that transfers overlap with computing.
type pipeline struct {
	workers [2]worker
	entries int
	runs    int32
}

type worker struct {
	device.Worker[int32]
	name string
	base int32 // entry i is filled with base+i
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
	w.Buffer, err = device.NewRemoteBuffer(tensor.Int32, []int{elements}, device.RemoteOptions{Entries: entries, SpillDir: dir})
	if err != nil {
		return err
	}
	w.Process, w.Working = addOne, array.Elements[int32](array.Alloc(array.Int32, elements))
	for entry := 0; entry < entries && err == nil; entry++ {
		for i := range w.Working {
			w.Working[i] = w.base + int32(entry)
		}
		err = errors.Join(ctx.Err(), device.StoreFrom(w.Buffer, entry, w.Working))
	}
	return err
}

// Phases returns the number of phases in a run.
func (p *pipeline) Phases() int { return 3*p.entries + 1 }

// Run adds 1 to every element, with the workers overlapped or in turn.
func (p *pipeline) Run(ctx context.Context, overlap bool) error {
	run := runInTurn
	if overlap {
		run = device.RunPipeline[int32]
	}
	if err := run(ctx, p.workers[0].Worker, p.workers[1].Worker); err != nil {
		return err
	}
	p.runs++
	return nil
}

// runInTurn does the work of device.RunPipeline, one thing at a time.
func runInTurn(ctx context.Context, workers ...device.Worker[int32]) error {
	for entry := range workers[0].Buffer.Entries() {
		for _, w := range workers {
			if err := cmp.Or(ctx.Err(), device.LoadInto(w.Buffer, entry, w.Working)); err != nil {
				return err
			}
			if err := cmp.Or(w.Process(entry, w.Working), device.StoreFrom(w.Buffer, entry, w.Working)); err != nil {
				return err
			}
		}
	}
	return nil
}

func addOne(_ int, entry []int32) error {
	for i := range entry {
		entry[i]++
	}
	return nil
}

// Check reads everything back, and returns an error unless each run so far has added 1 to every element.
func (p *pipeline) Check(ctx context.Context) error {
	for _, w := range p.workers {
		for entry := range p.entries {
			if err := errors.Join(ctx.Err(), device.LoadInto(w.Buffer, entry, w.Working)); err != nil {
				return err
			}
			want := w.base + int32(entry) + p.runs
			for i, got := range w.Working {
				if got != want {
					return fmt.Errorf("check failed: element %d of %s's entry %d in %s is %d, not %d", i, w.name, entry, remote.Of(w.Buffer).Name(), got, want)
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
		file := remote.Of(w.Buffer).OnDisk()
		sync := file.Sync
		if evict {
			sync = file.Evict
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
		if w.Buffer != nil {
			err = errors.Join(err, w.Buffer.Close())
		}
	}
	return err
}
