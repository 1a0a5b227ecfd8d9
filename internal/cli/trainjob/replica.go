package trainjob

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/trainer"
)

// replica is one copy of the model in training.
type replica struct {
	*job
	member    *device.Replica
	runtime   *tensor.Runtime
	module    arch.Model
	placement *device.Placement // nil for a lone replica with all in memory
}

func (j *job) trainReplica(ctx context.Context, member *device.Replica, runtime *tensor.Runtime, outcome *Outcome) (err error) {
	defer array.CatchDeviceError(&err) // A replica may have a goroutine of its own.
	r := &replica{job: j, member: member, runtime: runtime}
	folder, err := r.openFolder(ctx)
	if err != nil {
		return err
	}
	if folder != nil {
		defer folder.Close()
		outcome.Dir = folder.Dir()
	}
	if member.Index() == 0 {
		j.listener.Start(j.plan())
	}
	err = r.train(ctx, folder, outcome)
	if errors.Is(err, trainer.ErrDiverged) && r.lostFirstSave(folder, outcome.Step) {
		return errors.Join(err, r.saveStart(ctx, folder))
	}
	outcome.Stopped = errors.Is(err, trainer.ErrStopped)
	if outcome.Stopped {
		return nil
	}
	return err
}

// train builds the model and trains it.
func (r *replica) train(ctx context.Context, folder *trainer.Folder, outcome *Outcome) (err error) {
	defer func() {
		if r.placement != nil {
			err = errors.Join(err, r.placement.Close())
		}
	}()
	if err := r.build(ctx); err != nil {
		return err
	}
	optimizer, err := r.newOptimizer()
	if err != nil {
		return err
	}
	options := r.options(folder)
	if err := r.addRegrowth(&options); err != nil {
		return err
	}
	debug.FreeOSMemory() // what reading the data and pruning have left
	err = trainer.Train(ctx, r.model.Stored(r.module), nil, optimizer, options)
	outcome.Step = optimizer.Steps()
	if folder != nil {
		if best, ok := folder.Best(); ok {
			outcome.Best = &best
		}
	}
	if every := options.ValidateEvery; options.Patience > 0 && outcome.Best != nil && outcome.Step < options.Steps {
		outcome.OutOfPatience = outcome.Step/every-outcome.Best.Step/every >= options.Patience
	}
	return err
}

// build makes the model, places it and gives it its first weights. Train loads those of a resumed run.
func (r *replica) build(ctx context.Context) (err error) {
	pruning := r.prunes()
	if pruning {
		err = r.prune(ctx)
	} else {
		r.module, err = r.model.Build()
	}
	if s := r.budgeted(); err == nil && (s.World > 1 || r.memory.StateBudget > 0) {
		r.placement, err = device.Place(r.module, device.PlaceOptions{
			Replica: r.member, Stage: s.Zero, ShardSize: s.ShardSize, Runtime: r.runtime,
			Memory: r.memory.StateBudget, Activations: r.memory.Activations, SpillDir: s.Spill, Warn: r.warnOnce,
		})
		switch {
		case err == nil:
		case r.Device.CUDA && s.Spill == "" && r.ranks > 1:
			return fmt.Errorf("%w; each rank needs a GPU of its own", err)
		case r.Device.CUDA && s.Spill == "":
			return err
		default:
			return fmt.Errorf("%w; -spill names the folder for what doesn't fit in memory", err)
		}
	}
	switch {
	case err == nil && r.model.HasAdapter():
		err = r.loadAdapted(ctx)
	case err != nil || r.saved != nil || pruning:
	case r.source != nil:
		err = r.source.Load(ctx, r.module)
	default:
		err = nn.Init(r.module, r.settings.Seed)
	}
	return err
}

func (r *replica) warnOnce(message string) {
	if r.member.Index() == 0 {
		r.warn(message)
	}
}

// prunes reports whether the run starts from weights of another density.
func (j *job) prunes() bool {
	return j.source != nil && (j.source.Recipe.Density != j.model.Density || j.source.Recipe.Block != j.model.Block)
}

func (r *replica) prune(ctx context.Context) (err error) {
	stored := r.model
	stored.Density, stored.Block = r.source.Recipe.Density, r.source.Recipe.Block
	r.module, err = stored.Build()
	if err != nil {
		return err
	}
	if err := r.source.Load(ctx, r.module); err != nil {
		return err
	}
	density := r.model.Density
	if !r.model.Sparse() {
		density = 1
	}
	_, err = stored.SetDensity(r.module, density, r.model.Block)
	debug.FreeOSMemory()
	return err
}

func (r *replica) options(folder *trainer.Folder) trainer.Options {
	s := r.settings
	options := trainer.Options{
		Rows: r.rows, EpochRows: r.rows.Len(), Batch: s.Batch, Accum: s.Accum, Steps: s.Steps, MaxTime: time.Duration(s.MaxTime), Schedule: s.schedule(),
		Tape:   autograd.TapeOptions{Runtime: r.runtime, Seed: s.Seed, Recompute: s.Recompute},
		Folder: folder, SaveEvery: s.SaveEvery, SaveInterval: time.Duration(s.SaveInterval),
		BatchLoss: r.module.BatchLoss, Report: r.report, Placement: r.placement,
	}
	if s.Steps == 0 {
		options.MaxTime = 0 // or it would lift the limit on steps
	}
	if r.member.Index() == 0 && r.NewProfile != nil {
		options.Tape.Profile = r.NewProfile(r.module)
	}
	if r.valRows != nil {
		options.Validation, options.ValidationRows = r.valRows, r.scoredRows
		options.ValidateEvery, options.Patience = s.ValEvery, s.Patience
	}
	if s.SampleEvery > 0 && r.tokenizer != nil {
		options.Sample, options.SampleEvery = r.sample, s.SampleEvery
	}
	return options
}

// addRegrowth moves a sparse model's blocks during the first part of the schedule.
func (r *replica) addRegrowth(options *trainer.Options) error {
	s := r.settings
	if !r.model.Sparse() || s.RegrowEvery == 0 {
		return nil
	}
	group, err := r.member.Group(r.member.All())
	if err != nil {
		return err
	}
	sum := func(scores []float32) error {
		if group.Size() == 1 {
			return nil
		}
		sums, err := group.AllReduce(context.Background(), tensor.New(scores, len(scores)), device.Sum)
		if err == nil {
			copy(scores, tensor.Values[float32](sums))
		}
		return err
	}
	rigl, err := sparse.NewRigL(r.module, sparse.RigLOptions{Until: s.regrowUntil(), Every: s.RegrowEvery, Fraction: s.RegrowFraction, Sum: sum})
	options.BeforeStep = func(_ context.Context, step int) error {
		rigl.BeginStep(step)
		return nil
	}
	options.AfterStep = func(context.Context, int) error {
		_, err := rigl.EndStep()
		return err
	}
	return err
}

// sample generates on replica 0. Where parameters are sharded the others must do so too.
func (r *replica) sample(ctx context.Context, step int) error {
	s := r.settings
	if r.member.Index() != 0 && s.Zero < 3 {
		return nil
	}
	request := sampling.Request{
		Options: sampling.Options{Temperature: 0.8, TopK: 40, Seed: s.Seed + uint64(step)},
		Prompt:  r.samplePrompt(), Tokens: s.SampleTokens, PastEnd: s.Examples == 0,
	}
	if s.Preset == PresetLLMC {
		request.Temperature, request.TopK = 1, 0
	} else if r.model.Tokenizer == "bytes" {
		request.Temperature = 0.5 // A byte model draws each letter, so it misspells at higher ones.
	}
	// Decoding needs other buffers than training does, so neither should hold on to the other's.
	pools := (*compute.Runtime)(r.runtime)
	pools.Trim()
	defer pools.Trim()
	result, err := arch.NewSession(r.model.Config, r.module, r.tokenizer, r.runtime).Generate(ctx, request)
	if errors.Is(err, sampling.ErrNotFinite) {
		return fmt.Errorf("%w: after step %d the model's output is not finite", trainer.ErrDiverged, step)
	}
	if err == nil && r.member.Index() == 0 {
		prompt, _ := r.tokenizer.Decode(r.prompt) // Ids that it lacks are padding, and show as nothing.
		r.listener.Sample(step, strings.ToValidUTF8(string(prompt), ""), result.Text)
	}
	return err
}

func (j *job) report(event trainer.Event) {
	j.listener.Event(event)
	if event.Best {
		j.outcome.Best = &trainer.Best{Step: event.Step, Loss: event.Loss} // for a run with no folder to ask
	}
	if event.Kind == trainer.Saved && time.Since(j.drawnAt) > time.Minute && event.Step < j.settings.Steps {
		j.drawCurve()
	}
}

func (j *job) drawCurve() {
	dir := j.outcome.Dir
	if dir == "" || j.Draw == nil {
		return
	}
	j.engine().Pool().Trim()
	if err := j.Draw(filepath.Join(dir, runstore.CurveFile), filepath.Join(dir, runstore.MetricsFile)); err != nil {
		j.warnf("the loss curve was not drawn: %v", err)
	}
	j.drawnAt = time.Now()
}
