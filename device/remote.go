package device

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/remote"
	"github.com/gradus-ml/gradus/tensor"
)

// RemoteOptions configures a [RemoteBuffer].
type RemoteOptions struct {
	// Entries is the number of entries; 0 means 1.
	Entries int
	// SpillDir is the folder of the buffer's file. Empty means gradus/scratch in the user's cache folder.
	SpillDir string
	// InMemory keeps the entries in the host's memory, which to a GPU is remote, in place of a file.
	InMemory bool
	// Warn, if set, is told when SpillDir is kept in memory, as tmpfs is, so that the buffer saves none.
	Warn func(message string)
}

// RemoteBuffer keeps entries of one shape and element type outside working memory. Each replica makes its own.
// Its file has no name and vanishes with Close or with the process, even after a kill.
// Distinct entries may be loaded and stored concurrently.
type RemoteBuffer struct {
	handle
	entries *remote.Buffer
	dtype   tensor.DType
	shape   []int

	mu           sync.Mutex
	sharded      bool
	shardedShape []int // the shape of its sharded variables
}

type handle = remote.Handle

// NewRemoteBuffer returns a buffer whose entries are all zeros. They take disk space only once stored.
func NewRemoteBuffer(dtype tensor.DType, shape []int, options RemoteOptions) (*RemoteBuffer, error) {
	if dtype != tensor.Float32 && dtype != tensor.Float64 && dtype != tensor.Int32 {
		return nil, fmt.Errorf("a remote buffer can't hold %v", dtype)
	}
	elements, err := array.Count(shape)
	if err != nil {
		return nil, fmt.Errorf("a remote buffer can't have entries of shape %v: %w", shape, err)
	}
	var entries *remote.Buffer
	if count := cmp.Or(options.Entries, 1); options.InMemory {
		entries, err = remote.InMemory(array.DType(dtype), elements, count)
	} else {
		entries, err = remote.New(options.SpillDir, array.DType(dtype), elements, count)
	}
	if err != nil {
		return nil, err
	}
	if warning := remote.Warning(options.SpillDir); warning != "" && options.Warn != nil && !options.InMemory {
		options.Warn(warning)
	}
	return &RemoteBuffer{handle: entries.Handle(), entries: entries, dtype: dtype, shape: slices.Clone(shape)}, nil
}

// DType returns the element type.
func (b *RemoteBuffer) DType() tensor.DType { return b.dtype }

// Shape returns the shape of one entry.
func (b *RemoteBuffer) Shape() []int { return slices.Clone(b.shape) }

// Entries returns the number of entries.
func (b *RemoteBuffer) Entries() int { return b.entries.Entries() }

// Resize sets the number of entries, which must be positive. Those that remain keep their values, and new ones are zeros.
func (b *RemoteBuffer) Resize(entries int) error { return b.entries.Resize(entries) }

// Load returns a copy of the entry at offset, which counts entries from 0.
func (b *RemoteBuffer) Load(offset int) (*tensor.Tensor, error) {
	flat := array.Alloc(array.DType(b.dtype), array.Size(b.shape))
	if err := b.entries.Load(flat, offset); err != nil {
		return nil, err
	}
	return tensorOf(flat, b.shape...), nil
}

// Store copies t, which has an entry's shape and type, to the entry at offset.
func (b *RemoteBuffer) Store(offset int, t *tensor.Tensor) error {
	if err := checkTensor("an entry of this remote buffer", t, b.dtype, b.shape); err != nil {
		return err
	}
	return b.entries.Store(offset, (*array.Array)(t).Flat())
}

// LoadInto is [RemoteBuffer.Load] into an existing array, which has an entry's type and number of elements.
// It allocates nothing.
func LoadInto[T tensor.Element](b *RemoteBuffer, offset int, dst []T) error {
	return b.entries.Load(array.Wrap(dst), offset)
}

// StoreFrom is [RemoteBuffer.Store] from an array that has an entry's type and number of elements.
// It allocates nothing.
func StoreFrom[T tensor.Element](b *RemoteBuffer, offset int, src []T) error {
	return b.entries.Store(offset, array.Wrap(src))
}

// Close deletes the file. Variables in the buffer can no longer be used.
func (b *RemoteBuffer) Close() error { return b.entries.Close() }

// storeSharded stores the first shard of a new variable of that shape.
func (b *RemoteBuffer) storeSharded(offset int, shard *tensor.Tensor, shape []int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sharded && !slices.Equal(b.shardedShape, shape) {
		return fmt.Errorf("the sharded variables in this remote buffer have shape %v, not %v; give this one a buffer of its own", b.shardedShape, shape)
	}
	if err := b.Store(offset, shard); err != nil {
		return err
	}
	b.sharded, b.shardedShape = true, shape
	return nil
}

var errNilTensor = errors.New("the tensor is nil")

func checkTensor(what string, t *tensor.Tensor, dtype tensor.DType, shape []int) error {
	if t == nil {
		return errNilTensor
	}
	if t.DType() != dtype || !slices.Equal(t.Shape(), shape) {
		return fmt.Errorf("%s is %v of shape %v, not %v of shape %v", what, dtype, shape, t.DType(), t.Shape())
	}
	return nil
}
