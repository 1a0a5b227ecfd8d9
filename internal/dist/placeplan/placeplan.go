// Package placeplan decides where a model's training state goes: which replica
// holds what, and what a memory budget sends to disk. It allocates nothing of
// the model's size, so a forecast can use it too.
package placeplan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

const (
	// States is the number of arrays that an optimizer may keep for each parameter.
	States = 2
	// Chunk is the most elements that move between disk and an update at once.
	Chunk = 32 * param.PartAlignment

	elementBytes = 4
	// One chunk of each slot is being read, one updated and one written.
	updateStaging = 3 * (2 + States) * Chunk * elementBytes
	// Parameters start on cache lines.
	alignment = 16
)

// Options describes the job. Its fields are those of device.PlaceOptions.
type Options struct {
	Replicas, Stage, ShardSize int
	Memory, Activations        int64
}

// Bucket is parameters that are gathered, reduced and spilled together, as one flat array.
type Bucket struct {
	Params  []*param.Param
	Offsets []int
	Len     int

	ValuesOnDisk, GradientOnDisk, StateOnDisk bool
}

// Plan is the same on every replica. Sizes are bytes for one replica.
type Plan struct {
	// Root holds the parameters outside any block. It stays whole in memory during a pass.
	Root   *Bucket
	Blocks []*Bucket
	// The base of an adapter is in no bucket: each replica has all its values, and nothing else of it.
	// It stays in its parameters, but for those of it that are on disk.
	Base, BaseOnDisk []*param.Param
	baseBlocks       []*param.Param // those that may go there
	// Buffers are in no bucket either, and stay whole in memory.
	Buffers []*param.Param

	Shards                                       int // the size of a shard group
	ShardedValues, ShardedGradient, ShardedState bool

	Resident        int64 // the peak, with staging and KeptActivations
	KeptActivations int64 // saved activations past this many bytes are spilled; -1 for no limit
	Disk            int64
	SentPerStep     int64 // with one pass a step
}

// TooSmallError says that no spilling meets a memory budget.
type TooSmallError struct{ Memory, Least int64 }

func (e *TooSmallError) Error() string {
	return fmt.Sprintf("a memory budget of %s is too small: even with all spilled that can be, the model needs %s",
		humanize.IBytes(uint64(e.Memory)), humanize.IBytes(uint64(e.Least)))
}

// Make plans the placement of a module.
func Make(module any, options Options) (*Plan, error) {
	options.Replicas = max(options.Replicas, 1)
	if options.ShardSize == 0 {
		options.ShardSize = options.Replicas
	}
	switch {
	case options.Stage < 0 || options.Stage > 3:
		return nil, fmt.Errorf("the sharding stage is %d, and must be from 0 to 3", options.Stage)
	case options.ShardSize < 1 || options.Replicas%options.ShardSize != 0:
		return nil, fmt.Errorf("shard groups of %d don't divide the %d replicas", options.ShardSize, options.Replicas)
	case options.Memory < 0 || options.Activations < 0:
		return nil, errors.New("a size in bytes is negative")
	}
	p := &Plan{Root: new(Bucket), Shards: 1, KeptActivations: -1}
	if options.Stage > 0 && options.ShardSize > 1 {
		p.Shards = options.ShardSize
		p.ShardedState, p.ShardedGradient, p.ShardedValues = true, options.Stage >= 2, options.Stage >= 3
	}
	if err := p.fillBuckets(module); err != nil {
		return nil, err
	}
	p.countTraffic(options.Replicas)
	return p, p.fit(options)
}

// Buckets returns the root and then the blocks.
func (p *Plan) Buckets() []*Bucket { return append([]*Bucket{p.Root}, p.Blocks...) }

func (p *Plan) fillBuckets(module any) error {
	tree, err := param.Walk(module)
	if err != nil {
		return err
	}
	byName := map[string]*Bucket{"": p.Root}
	for _, named := range tree.Params {
		if named.Param.IsBuffer() {
			p.Buffers = append(p.Buffers, named.Param)
			continue
		}
		switch named.Param.DType() {
		case array.Int32:
			continue
		case array.Float64:
			return fmt.Errorf("%s is float64, and only float32 parameters can be placed", named.Name)
		}
		if named.Param.Base() {
			p.Base = append(p.Base, named.Param)
			if named.Block != "" {
				p.baseBlocks = append(p.baseBlocks, named.Param)
			}
			continue
		}
		b := byName[named.Block]
		if b == nil {
			b = new(Bucket)
			byName[named.Block], p.Blocks = b, append(p.Blocks, b)
		}
		b.Params, b.Offsets = append(b.Params, named.Param), append(b.Offsets, b.Len)
		b.Len += (named.Param.Len() + alignment - 1) / alignment * alignment
	}
	if len(p.Root.Params) == 0 && len(p.Blocks) == 0 {
		return fmt.Errorf("%T has no parameters to place", module)
	}
	return nil
}

// slotBytes returns the bytes of one slot of a bucket that a replica keeps.
func (p *Plan) slotBytes(b *Bucket, sharded bool) int64 {
	if sharded {
		return int64((b.Len+p.Shards-1)/p.Shards) * elementBytes
	}
	return int64(b.Len) * elementBytes
}

func (p *Plan) countTraffic(replicas int) {
	copies := int64(replicas / p.Shards)
	for i, b := range p.Buckets() {
		shard := p.slotBytes(b, true)
		// Gradients are scattered, and values gathered after the update or before forward.
		rounds := int64(2)
		if p.ShardedValues && i > 0 && i < len(p.Blocks) { // and again before backward, but for the root and the last block
			rounds++
		}
		p.SentPerStep += rounds*shard*int64(p.Shards-1) + 2*shard*(copies-1)/copies
	}
}

// fit spills state, gradients, values, activations and then an adapter's base, until the rest is within the budget.
func (p *Plan) fit(options Options) error {
	var largestBlock int64
	for _, b := range p.Buckets() {
		p.Resident += p.slotBytes(b, p.ShardedValues) + p.slotBytes(b, p.ShardedGradient) + States*p.slotBytes(b, p.ShardedState)
		if b != p.Root {
			largestBlock = max(largestBlock, p.slotBytes(b, false))
		}
	}
	// An adapter may take less memory than moving it to disk would.
	small := len(p.Base) > 0 && p.Resident <= updateStaging+2*int64(min(len(p.Blocks), 2))*largestBlock
	for _, whole := range slices.Concat(p.Base, p.Buffers) {
		p.Resident += whole.Bytes()
	}
	p.Resident += options.Activations
	// A sharded or spilled slot needs room for two whole blocks: the one in use, and the next or the previous.
	blockStaging := int64(min(len(p.Blocks), 2)) * largestBlock
	staging := func(sharded bool) int64 {
		if sharded {
			p.Resident += p.slotBytes(p.Root, false) + blockStaging
			return 0
		}
		return blockStaging
	}
	gradientStaging, valueStaging := staging(p.ShardedGradient), staging(p.ShardedValues)
	if options.Memory == 0 {
		return nil
	}

	least := p.Resident
	spill := func(buckets []*Bucket, staging int64, move func(*Bucket) int64) {
		for _, b := range slices.Backward(buckets) {
			if p.Resident <= options.Memory || small {
				return
			}
			moved := move(b)
			p.Resident, p.Disk, staging = p.Resident+staging-moved, p.Disk+moved, 0
			least = min(least, p.Resident)
		}
	}
	spill(p.Buckets(), updateStaging, func(b *Bucket) int64 { b.StateOnDisk = true; return States * p.slotBytes(b, p.ShardedState) })
	spill(p.Blocks, gradientStaging, func(b *Bucket) int64 { b.GradientOnDisk = true; return p.slotBytes(b, p.ShardedGradient) })
	spill(p.Blocks, valueStaging, func(b *Bucket) int64 { b.ValuesOnDisk = true; return p.slotBytes(b, p.ShardedValues) })

	// Besides the block being computed, one more is being written or read.
	activationStaging := min(options.Activations, 2*options.Activations/int64(max(len(p.Blocks), 1)))
	if len(p.baseBlocks) > 0 {
		least = min(least, p.Resident-options.Activations+activationStaging)
		p.spillBase(options.Memory + options.Activations - activationStaging)
	}

	p.KeptActivations = options.Memory - p.Resident + options.Activations
	if p.Resident <= options.Memory {
		return nil
	}
	p.KeptActivations -= activationStaging
	if p.KeptActivations < 0 {
		return &TooSmallError{options.Memory, min(least, options.Memory-p.KeptActivations)}
	}
	p.Resident, p.Disk = options.Memory, p.Disk+options.Activations-p.KeptActivations
	return nil
}

// spillBase moves the base's blocks to disk until no more than limit is resident. It is the last resort,
// since every pass reads them twice, and in float32.
func (p *Plan) spillBase(limit int64) {
	var staging int64 // one is read at a time, and the pool keeps a buffer of each size
	sizes := map[int]bool{}
	for _, base := range p.baseBlocks {
		if !sizes[base.Len()] {
			sizes[base.Len()], staging = true, staging+int64(base.Len())*elementBytes
		}
	}
	for _, base := range slices.Backward(p.baseBlocks) {
		if p.Resident <= limit {
			return
		}
		p.BaseOnDisk = append(p.BaseOnDisk, base)
		p.Resident, p.Disk, staging = p.Resident+staging-base.Bytes(), p.Disk+int64(base.Len())*elementBytes, 0
	}
}
