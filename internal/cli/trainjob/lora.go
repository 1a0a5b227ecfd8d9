package trainjob

import (
	"context"
	"math"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/nn"
)

// askedLoRA applies the flags that describe an adapter.
func (j *job) askedLoRA(l arch.LoRA) arch.LoRA {
	if j.given("lora") {
		l.Rank = j.LoRA.Rank
	}
	if j.given("lora-alpha") {
		l.Alpha = j.LoRA.Alpha
	} else if l.Alpha == 0 {
		l.Alpha = 2 * float64(l.Rank)
	}
	if j.given("lora-targets") {
		l.Targets = strings.Join(j.LoRA.TargetList(), ",")
	}
	return l
}

// chooseLoRA gives a new run's model its adapter, or lets it go on with the one that it has.
func (j *job) chooseLoRA(ctx context.Context) (err error) {
	asked := j.askedLoRA(j.model.LoRA)
	switch {
	case j.given("lora-targets") && asked.Targets == "":
		return cli.Usagef("-lora-targets is empty: name some layers, or leave it out for all")
	case asked == j.model.LoRA && (j.model.HasAdapter() || !j.given("lora-alpha")):
		return nil
	case j.model.HasAdapter():
		return cli.Usagef("%s has an adapter (%v), which a new run goes on training: for another, merge it first with ckpt convert", j.Checkpoint, j.model.LoRA)
	case !j.given("lora"):
		return cli.Usagef("-lora-alpha and -lora-targets need -lora")
	case j.source == nil:
		return cli.Usagef("-lora adapts a model that has been trained: name it with -ckpt")
	case j.source.Recipe.Sparse():
		return cli.Usagef("%s is sparse, and can't take an adapter: make it dense with ckpt convert", j.Checkpoint)
	}
	j.model.LoRA = asked
	if _, err := j.model.Build(); err != nil {
		return cli.Usagef("-lora: %v", err)
	}
	j.model.LoRA.Base, err = j.source.AsBase(ctx)
	if err != nil || j.source.Format != modelfile.Run || j.DryRun || j.NoSave || !j.isRankZero() {
		return err
	}
	if err := runstore.Pin(j.source.Path, j.model.LoRA.Base.Checksum); err != nil {
		j.warnf("the adapter needs %s, which can't be marked to be kept (%v): don't train that run further", j.source.Path, disk.Cause(err))
	}
	return nil
}

// loadAdapted gives a model with an adapter its first weights. Train loads the adapter of a resumed run.
func (r *replica) loadAdapted(ctx context.Context) error {
	switch {
	case r.saved != nil:
		return r.base.LoadBase(ctx, r.module)
	case r.source.Recipe.HasAdapter():
		return r.source.Load(ctx, r.module)
	}
	if err := r.source.LoadBase(ctx, r.module); err != nil {
		return err
	}
	return nn.Init(r.model.Stored(r.module), r.settings.Seed)
}

// loraRate is the default for an adapter. Since B starts at 0 it bears several times the rate of the
// whole model, and less the more alpha magnifies it.
func loraRate(model arch.Recipe) float64 {
	return 2 * model.Config.Rate() * math.Sqrt(32/model.LoRA.Alpha)
}
