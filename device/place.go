package device

import (
	"cmp"
	"context"
	"errors"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
	"github.com/gradus-ml/gradus/internal/dist/remote"
	"github.com/gradus-ml/gradus/internal/sys/scratch"
	"github.com/gradus-ml/gradus/tensor"
)

// PlaceOptions says where a module's training state goes.
type PlaceOptions struct {
	// Replica is this member of a data-parallel job, or nil when alone.
	Replica *Replica
	// Stage is what the replicas shard, as in ZeRO: 0 nothing, 1 the optimizer
	// state, 2 the gradients too, 3 the parameters too.
	Stage int
	// ShardSize is the number of neighbouring replicas that share one copy of
	// what is sharded; 0 means all of them.
	ShardSize int

	// Memory, unless 0, is the bytes that this replica may use for parameters,
	// gradients, optimizer state and the activations that blocks save. What
	// doesn't fit goes to disk: first optimizer state, then gradients, parameters
	// and activations. The block at work and the rest of the process are extra.
	Memory int64
	// Activations is how many bytes of activations a pass is expected to save,
	// for which room is made if it can be. Otherwise they get what is left.
	Activations int64
	// SpillDir is the folder for what goes to disk; "" means the user's cache folder.
	// On a GPU, Memory is the GPU's, and "" means the host's memory in place of a disk.
	SpillDir string

	// Runtime must be that of the module's tape; nil means tensor.DefaultRuntime.
	Runtime *tensor.Runtime
	// Warn, if set, is told of a choice that works but does harm.
	Warn func(message string)
}

// Placement holds a module's training state across replicas and on disk.
type Placement struct{ keeper *keeper }

// Place takes over a module's parameters. Call it on each replica's own module,
// before making the optimizer, and before nn.Init or loading if the whole model
// may not fit in memory. All replicas must then give it the same values, or
// the first training pass fails.
//
// The module, its tape and its optimizer work as before, one pass at a time,
// and gradients are averaged over the replicas. Training passes, steps and saves
// are collective, and at stage 3 predictions too: every replica makes the same
// calls. A collective pass that fails on one replica, once it has used a
// parameter, ends the job.
//
// A pass that the disk fails returns the error and discards the gradients. If it
// fails a step halfway, the module refuses to be used or saved from then on.
//
// Each element of a slice in the module, such as a transformer layer, is a
// block, which is gathered or read from disk just before it is used. The other
// parameters stay whole throughout a pass. A replica may skip parameters or
// blocks, but one that goes back to an earlier block needs the others to do so too.
//
// On GPUs each replica needs one of its own, and all must use the same blocks in the same order.
//
// What nn.AddLoRA has frozen is never sharded or sent, and is the last to go to disk.
//
// Buffers stay whole in memory. Each replica normalizes by its own batch, and the
// running statistics are averaged whenever the gradients are.
func Place(module any, options PlaceOptions) (*Placement, error) {
	plan, err := planFor(module, options)
	if err != nil {
		return nil, err
	}
	if options.Memory == 0 {
		return place(plan, nil, options)
	}
	if options.SpillDir == "" && options.Runtime != nil && (*compute.Runtime)(options.Runtime).OnDevice() {
		return place(plan, new(remote.Memory), options)
	}
	file, err := createSpill(plan, options)
	if err != nil {
		return nil, err
	}
	return place(plan, file, options)
}

func planFor(module any, options PlaceOptions) (*placeplan.Plan, error) {
	plan, err := placeplan.Make(module, placeplan.Options{
		Replicas: options.replicas(), Stage: options.Stage, ShardSize: options.ShardSize,
		Memory: options.Memory, Activations: options.Activations,
	})
	if err != nil {
		return nil, err
	}
	for _, b := range plan.Buckets() {
		for _, p := range b.Params {
			if k, placed := p.Keeper().(*keeper); placed {
				return nil, cmp.Or(k.broken, errors.New("the module is already placed: close that placement first"))
			}
		}
	}
	return plan, nil
}

func (o PlaceOptions) replicas() int {
	if o.Replica == nil {
		return 1
	}
	return o.Replica.Count()
}

// place carries out a plan. It takes over the file, which is nil if nothing can spill.
func place(plan *placeplan.Plan, file spillFile, options PlaceOptions) (*Placement, error) {
	if options.Runtime == nil {
		options.Runtime = tensor.DefaultRuntime()
	}
	runtime := (*compute.Runtime)(options.Runtime)
	k := &keeper{
		plan: plan, file: file, engine: runtime.CPU(), on: runtime.For(array.Float32), math: runtime.CPU().Serial().Math(array.Float32),
		replica: options.Replica, replicas: options.replicas(), locations: map[*param.Param]location{},
		sharedRevisions: make([]uint64, len(plan.Buffers)),
	}
	k.fetches.onError, k.stores.onError = k.failJob, k.failJob
	if k.onDevice() {
		k.math, k.fetches.inline, k.stores.inline = k.on.Math(array.Float32), true, true
	}
	err := k.makeGroups()
	if err == nil {
		err = k.adoptParams()
	}
	if err != nil {
		return nil, errors.Join(err, k.disconnect())
	}
	return &Placement{k}, nil
}

// Replica returns the one that [Place] was given, which may be nil.
func (p *Placement) Replica() *Replica { return p.keeper.replica }

// Hold(true) makes the passes that follow only add to this replica's gradients,
// and saves sending them; call Hold(false) before a step's last pass. It changes
// no result beyond rounding, and does nothing where gradients are sharded.
func (p *Placement) Hold(hold bool) { p.keeper.hold = hold }

// Close deletes what is on disk. If the parameters were neither sharded nor
// spilled the module keeps its values; otherwise, save it first.
func (p *Placement) Close() error {
	k := p.keeper
	if errors.Is(k.broken, errClosed) {
		return nil
	}
	_ = k.drain() // Whatever failed has been reported by the pass or step that it belonged to.
	whole := k.broken == nil && len(k.base) == 0
	for _, b := range k.buckets {
		whole = whole && b.values.direct()
	}
	k.broken = errClosed
	if whole {
		for p, loc := range k.locations {
			p.Release(loc.bucket.values.view(loc.lo, loc.hi))
		}
	}
	k.buckets, k.locations, k.base = nil, nil, nil // The module may still point here, and must not keep their memory alive.
	return k.disconnect()
}

var errClosed = errors.New("the module's placement is closed, and its parameters were sharded or on disk: load them into a new module")

func (k *keeper) makeGroups() error {
	if k.replicas == 1 {
		return nil
	}
	shards, err := NewGrouping(k.replicas, 1, k.plan.Shards)
	if err != nil {
		return err
	}
	groupings := []Grouping{shards, shards, shards.Transpose(), k.replica.All()}
	for i, group := range []**Group{&k.gatherGroup, &k.reduceGroup, &k.sameShardGroup, &k.worldGroup} {
		*group, err = k.replica.Group(groupings[i])
		if err != nil {
			return err
		}
	}
	k.shard = k.gatherGroup.Index()
	if !k.onDevice() {
		return nil
	}
	err = k.gatherGroup.connect(context.Background(), k.on)
	if k.reduceGroup.link = k.gatherGroup.link; err != nil { // They have the same members, and take turns.
		return err
	}
	return k.sameShardGroup.connect(context.Background(), k.on)
}

func (k *keeper) onDevice() bool { return k.on != backend.Backend(k.engine) }

func createSpill(plan *placeplan.Plan, options PlaceOptions) (*scratch.File, error) {
	dir, err := scratch.Resolve(options.SpillDir)
	if err != nil {
		return nil, err
	}
	if warning := remote.Warning(dir); warning != "" && plan.Disk > 0 && options.Warn != nil {
		options.Warn(warning)
	}
	if err := scratch.CheckSpace(dir, plan.Disk); err != nil {
		return nil, err
	}
	return scratch.Create(dir, "spill")
}

// disconnect closes the spill file and the links.
func (k *keeper) disconnect() error {
	err := errors.Join(k.gatherGroup.disconnect(), k.sameShardGroup.disconnect())
	if k.file != nil {
		err = errors.Join(err, k.file.Close())
	}
	return err
}

// adoptParams allocates the buckets' storage, and copies in the values that parameters already have.
func (k *keeper) adoptParams() error {
	for i, planned := range k.plan.Buckets() {
		b := &bucket{Bucket: planned, block: i - 1, written: make([]bool, len(planned.Params))}
		b.lo, b.hi = k.shardRange(b, k.shard)
		b.values = k.bucketStorage(b, k.plan.ShardedValues, b.ValuesOnDisk)
		b.gradient = k.bucketStorage(b, k.plan.ShardedGradient, b.GradientOnDisk)
		for s := range b.state {
			b.state[s] = k.bucketStorage(b, k.plan.ShardedState, b.StateOnDisk)
		}
		k.buckets = append(k.buckets, b)
		for j, p := range b.Params {
			k.locations[p] = location{b, j, b.Offsets[j], b.Offsets[j] + p.Len()}
			if err := k.copyIn(p); err != nil {
				return err
			}
		}
	}
	if err := k.adoptBase(); err != nil {
		return err
	}
	for p := range k.locations {
		p.SetKeeper(k)
	}
	for p := range k.base {
		p.SetKeeper(k)
	}
	return nil
}

func (k *keeper) copyIn(p *param.Param) error {
	if p.Version() == 0 {
		return nil
	}
	values := p.Memory(param.Values)
	return k.Fill(p, param.Values, func(offset int, piece array.Buffer) error {
		array.Convert(piece, values.Range(offset, offset+piece.Len()))
		return nil
	})
}
