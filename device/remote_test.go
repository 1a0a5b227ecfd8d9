package device

import (
	"errors"
	"math"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gradus-ml/gradus/internal/sys/scratch"
	"github.com/gradus-ml/gradus/tensor"
)

func newBuffer(t *testing.T, entries int) *RemoteBuffer {
	b := must(NewRemoteBuffer(tensor.Float32, []int{2, 2}, RemoteOptions{Entries: entries, SpillDir: t.TempDir()}))
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func holds(b *RemoteBuffer, offset int, want ...float32) error {
	got, err := b.Load(offset)
	return same("entry", got, err, want, 2, 2)
}

func TestRemoteBufferStoresAndResizes(t *testing.T) {
	storeAndResize(t, newBuffer(t, 0))
	b, err := NewRemoteBuffer(tensor.Float32, []int{2, 2}, RemoteOptions{InMemory: true})
	if err != nil {
		t.Fatal(err)
	}
	storeAndResize(t, b)
	wantError(t, errors.Join(b.Close(), holds(b, 0)), "closed")
}

func storeAndResize(t *testing.T, b *RemoteBuffer) {
	value := tensor.New([]float32{1, 2, 3, 4}, 2, 2)
	if b.Entries() != 1 || b.DType() != tensor.Float32 || !slices.Equal(b.Shape(), []int{2, 2}) {
		t.Errorf("got %d entries of %v %v", b.Entries(), b.DType(), b.Shape())
	}
	if err := errors.Join(
		holds(b, 0, 0, 0, 0, 0), b.Store(0, value), b.Resize(4), b.Store(2, value.Transpose(0, 1)),
		holds(b, 0, 1, 2, 3, 4), holds(b, 1, 0, 0, 0, 0), holds(b, 2, 1, 3, 2, 4), holds(b, 3, 0, 0, 0, 0),
		b.Resize(2), refused(b.Store(2, value), "offset 2", "0 to 1"), b.Resize(3),
		holds(b, 0, 1, 2, 3, 4), holds(b, 2, 0, 0, 0, 0),
	); err != nil {
		t.Error(err)
	}
}

func TestRemoteEntriesMayBeUsedConcurrently(t *testing.T) {
	b := newBuffer(t, 16)
	var group errgroup.Group
	for offset := range 16 {
		group.Go(func() (err error) {
			for round := 0; round < 20 && err == nil; round++ {
				v := float32(100*offset + round)
				err = errors.Join(b.Store(offset, tensor.Scalar(v).Expand(2, 2)), holds(b, offset, v, v, v, v))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
}

func TestRemoteBufferRefusals(t *testing.T) {
	b := newBuffer(t, 2)
	wantError(t, holds(b, -1), "offset -1")
	wantError(t, holds(b, 2), "offset 2")
	wantError(t, b.Store(0, tensor.Zeros(tensor.Float32, 4)), "shape [2 2], not float32 of shape [4]")
	wantError(t, b.Store(0, tensor.Zeros(tensor.Int32, 2, 2)), "not int32")
	wantError(t, b.Resize(0), "at least one entry")
	if math.MaxInt == math.MaxInt64 {
		wantError(t, b.Resize(math.MaxInt), "more than a file can hold")
	}
	wantError(t, errors.Join(b.Close(), holds(b, 0)), b.entries.Name(), "closed")

	options := RemoteOptions{SpillDir: t.TempDir()}
	_, err := NewRemoteBuffer(0, nil, options)
	wantError(t, err, "can't hold")
	_, err = NewRemoteBuffer(tensor.Int32, []int{-2}, options)
	wantError(t, err, "shape [-2]")
	options.Entries = -1
	_, err = NewRemoteBuffer(tensor.Int32, nil, options)
	wantError(t, err, "at least one entry")
}

func TestRemoteBufferWarnsOfAFolderInMemory(t *testing.T) {
	for _, dir := range []string{t.TempDir(), "/dev/shm"} {
		if dir == "/dev/shm" && !scratch.InMemory(dir) {
			continue
		}
		warned := false
		b, err := NewRemoteBuffer(tensor.Int32, nil, RemoteOptions{SpillDir: dir, Warn: func(string) { warned = true }})
		if err == nil && (b.Close() != nil || warned != scratch.InMemory(dir)) {
			t.Errorf("%s: warned is %v", dir, warned)
		}
	}
}
