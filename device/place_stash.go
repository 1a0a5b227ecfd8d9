package device

import (
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// stashWrite is an activation that is being written to the disk.
type stashWrite struct {
	job *job
	end int64 // the pass's stashed bytes, up to and including this one
}

// stashBacklog is how many bytes may wait to be written while the next block runs.
const stashBacklog = 16 << 20

// Stash implements param.Keeper.
func (k *keeper) Stash(activation array.Buffer) (param.Stashed, error) {
	if !k.on.Holds(activation) {
		return nil, nil
	}
	bytes := int64(activation.Size())
	if limit := k.plan.KeptActivations; limit < 0 || k.keptBytes+bytes <= limit {
		k.keptBytes += bytes
		return nil, nil
	}
	for len(k.stashes) > 0 && k.stashes[0].end+stashBacklog < k.stashedBytes {
		if err := k.stashes[0].job.wait(); err != nil {
			return nil, err
		}
		k.stashes = k.stashes[1:]
	}
	s := &stashed{keeper: k, dtype: activation.DType(), n: activation.Len(), offset: k.fileSize + k.stashedBytes}
	s.written = k.stores.addWithCleanup(func() error { return k.writeFile(activation, s.offset) }, func() { k.recycle(activation) })
	k.stashedBytes += pageAligned(bytes)
	k.stashes = append(k.stashes, stashWrite{s.written, k.stashedBytes})
	return s, nil
}

// stashed is an activation in the spill file.
type stashed struct {
	keeper *keeper
	dtype  array.DType
	n      int
	offset int64

	written, read *job
	buffer        array.Buffer
}

func (s *stashed) Prefetch() {
	if s.read != nil {
		return
	}
	s.buffer = s.keeper.on.Borrow(s.dtype, s.n)
	s.read = s.keeper.fetches.add(func() error {
		if err := s.written.wait(); err != nil {
			return err
		}
		return s.keeper.readFile(s.buffer, s.offset)
	})
}

func (s *stashed) Take() (array.Buffer, error) {
	s.Prefetch()
	if err := s.read.wait(); err != nil {
		s.keeper.recycle(s.buffer)
		return array.Buffer{}, err
	}
	return s.buffer, nil
}

func (s *stashed) Drop() {
	if s.read != nil {
		_ = s.read.wait() // drain reports a failure.
		s.keeper.recycle(s.buffer)
	}
}
