package main

import (
	"time"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/configfile"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/cli/trainjob"
)

// options are the flags' values. A default here is for the help: package trainjob chooses the real ones.
type options struct {
	trainjob.Request
	resumeIfSaved string
	timeout       time.Duration
	profile       bool
	trace         string
}

func (o *options) declare(f *cli.Flags) {
	o.declareModel(f)
	o.declareData(f)
	o.declareRecipe(f)
	o.declareRun(f)
	o.declareResources(f)
	f.Group("General")
	configfile.Declare(f, append(trainjob.Rivals(), [2]string{"out", "no-save"}))
	for _, alias := range [][2]string{
		{"i", "data"}, {"j", "val-data"}, {"e", "ckpt"}, {"o", "out"}, {"b", "batch"}, {"t", "seq"}, {"d", "batch-tokens"},
		{"x", "steps"}, {"l", "lr"}, {"u", "warmup"}, {"q", "lr-floor"}, {"c", "weight-decay"}, {"k", "schedule"},
		{"v", "val-every"}, {"m", "val-batches"}, {"s", "sample-every"}, {"g", "sample-tokens"}, {"n", "save-every"},
		{"z", "zero"},
	} {
		f.Alias(alias[0], alias[1])
	}
}

func (o *options) declareModel(f *cli.Flags) {
	f.Group("Model")
	f.StringVar(&o.Checkpoint, "ckpt", "", "start from the weights of `MODEL`")
	f.ChoiceVar(&o.New, "new", "", builtin.Table().Names(), "start from random weights of this `KIND` (default: llama for -data, and tiny for the built-in stories or beside sizes)")
	f.CountVar(&o.Layers, "layers", 0, 1, "give a new model `N` layers (tiny and llama have 4)")
	f.CountVar(&o.Heads, "heads", 0, 1, "give a new model `N` attention heads (tiny and llama have 4)")
	f.CountVar(&o.Width, "width", 0, 1, "give a new model `N` channels (tiny and llama have 128)")
	f.CountVar(&o.Context, "context", 0, 1, "give a new model a context of `N` tokens (tiny has 64, and llama that of -seq)")
	f.StringVar(&o.Tokenizer, "tokenizer", "", "the tokenizer's `NAME`, in place of the model's: "+modelarg.TokenizerHelp)
	f.CountVar(&o.LoRA.Rank, "lora", 0, 1, "train only a LoRA adapter of this `RANK`, such as 16, on the weights of -ckpt")
	f.Float64Var(&o.LoRA.Alpha, "lora-alpha", 0, "scale the adapter by `A` over its rank (default: twice the rank)")
	f.StringVar(&o.LoRA.Targets, "lora-targets", "", "adapt the layers with these `NAMES`, such as q_proj,v_proj (default: every linear layer but the head)")
	f.Float64Var(&o.Density, "density", 1, "store only this `SHARE` of the MLP matrices")
	f.CountVar(&o.Block, "block", arch.DefaultBlock, 1, "store sparse matrices in `N`×N blocks")
	f.CountVar(&o.Given.RegrowEvery, "regrow-every", 100, 0, "prune and regrow sparse matrices every `N` updates; 0 never")
}

func (o *options) declareData(f *cli.Flags) {
	s := &o.Given
	f.Group("Data")
	f.StringsVar(&s.Data, "data", "train on `DATA`: text, records, token files, a folder, a glob, or -; may be repeated (default: built-in stories)")
	f.StringsVar(&s.ValData, "val-data", "validate on `DATA` (default: the validation split of -data, or a part held out from it)")
	s.ValShare = new(float64)
	f.Float64Var(s.ValShare, "val-share", 0, "hold out this `SHARE` of -data for validation; 0 holds out nothing (default: 0.1, up to 1M tokens or 1,000 conversations)")
	s.Reading.Declare(f)
	s.Reading.DeclareChat(f)
	f.CountVar(&s.Batch, "batch", 0, 1, "`N` rows in each replica's pass (default: 4; more for Muon; 512 tokens' worth for conversations or to fine-tune a Llama)")
	f.CountVar(&s.Seq, "seq", 0, 1, "`N` tokens in a row (default: 64, or 256 to fine-tune a Llama or Qwen, or what conversations need)")
	f.CountVar(&s.Accum, "accum", 1, 1, "`N` passes in an update")
	f.CountVar(&o.BatchTokens, "batch-tokens", 0, 1, "choose -accum to make `N` tokens an update")
}

func (o *options) declareRecipe(f *cli.Flags) {
	s := &o.Given
	f.Group("Training")
	f.IntVar(&s.Steps, "steps", 0, "stop at update `N` of the run; -1 is one epoch (default: a short run, or for fine-tuning one or two epochs)")
	f.Float64Var(&o.Epochs, "epochs", 0, "stop after `N` passes over the data, such as 3 or 0.5")
	f.CountVar(&s.Patience, "patience", 0, 0, "stop after `N` validations with no new best; 0 never (default: 3 when fine-tuning with no length given)")
	f.DurationVar((*time.Duration)(&s.MaxTime), "max-time", 0, "stop after this `TIME`, such as 5m; a new run then needs no -steps")
	f.ChoiceVar(&s.Optimizer, "optimizer", "", []string{trainjob.AdamW, trainjob.Muon}, "the optimizer's `NAME`; muon has AdamW for all but hidden matrices (default: muon for a small new transformer)")
	f.Float64Var(&s.LR, "lr", 0, "the peak learning `RATE` (default: by the model's width, and lower for fine-tuning)")
	f.ChoiceVar(&s.Schedule, "schedule", "", []string{"constant", "cosine", "linear", "wsd"}, "the `SHAPE` of the rate's decay, by default linear for a new model with Muon, else wsd for a small one and cosine for a large one")
	f.CountVar(&s.DecaySteps, "decay-steps", 0, 1, "the schedule lasts `N` updates (default: the run's first -steps)")
	f.CountVar(&s.Warmup, "warmup", 0, 0, "raise the rate over `N` updates (default: a tenth of the schedule, at most 200)")
	f.Float64Var(&s.LRFloor, "lr-floor", 0, "decay to this `SHARE` of -lr (default: 0.1, or 0.02 for a new model with Muon)")
	f.Float64Var(&s.WeightDecay, "weight-decay", 0, "the weights' `DECAY`, on matrices only (default: 0.1; more with Muon on little data; 0.01 for fine-tuning)")
	f.Float64Var(&s.Clip, "clip", 1, "clip the gradient to this global `NORM`; 0 never")
	f.Float64Var(&s.Dropout, "dropout", 0, "the dropout `RATE`")
	f.ChoiceVar(&s.Precision, "precision", "", []string{trainjob.Mixed, trainjob.Float32}, "the `PRECISION` of large matrix products; mixed, the default, rounds their operands to 16 bits")
	f.Uint64Var(&s.Seed, "seed", 1337, "the `SEED` of new weights, the data's order, dropout and samples")
	f.ChoiceVar(&s.Preset, "preset", "", []string{trainjob.PresetLLMC}, "follow llm.c's CPU trainer in optimizer, batch order, validation and length, by `NAME`")
}

func (o *options) declareRun(f *cli.Flags) {
	s := &o.Given
	f.Group("Watching")
	f.CountVar(&s.ValEvery, "val-every", 0, 0, "validate every `N` updates, and first and last; 0 never (default: a few times)")
	f.IntVar(&s.ValBatches, "val-batches", 10, "validate on the rows of `N` updates; -1 is all")
	f.CountVar(&s.SampleEvery, "sample-every", 0, 0, "show a sample every `N` updates, and last; 0 never (default: a few times)")
	f.CountVar(&s.SampleTokens, "sample-tokens", 0, 1, "generate `N` tokens for a sample (default: 64, or 256 bytes)")
	f.BoolVar(&o.DryRun, "dry-run", false, "print the forecast of memory and time, and stop")
	f.BoolVar(&o.profile, "profile", false, "print the time of each operation, forward and backward, and of the update")
	f.StringVar(&o.trace, "trace", "", "write a Chrome trace to `FILE`")

	f.Group("Saving")
	f.StringVar(&o.Out, "out", "", "keep the run in `DIR` (default: a new folder in runs/)")
	f.BoolVar(&o.NoSave, "no-save", false, "keep nothing")
	f.CountVar(&s.SaveEvery, "save-every", 0, 0, "save every `N` updates too; 0 saves only at the end")
	f.DurationVar((*time.Duration)(&s.SaveInterval), "save-interval", 10*time.Minute, "save this `TIME` after the last save")
	s.Keep = new(int)
	f.CountVar(s.Keep, "keep", 2, 0, "keep the `N` newest saves, beside the best weights; 0 keeps all")
	f.StringVar(&o.Resume, "resume", "", "go on with the run in `DIR`, and with its settings except those given now")
	f.ChoiceVar(&o.resumeIfSaved, "y", "", []string{"0", "1"}, "if `N` is 1, resume the run in -out if it has a save, and start it otherwise")
}

func (o *options) declareResources(f *cli.Flags) {
	s := &o.Given
	f.Group("Device, memory and replicas")
	o.Device.Declare(f)
	f.BoolVar(&s.Recompute, "recompute", false, "keep only each block's input for backward")
	f.SizeVar(&s.Memory, "memory", 0, "keep this process's peak memory, or each GPU's, within `SIZE`, such as 768MiB, by spilling")
	f.StringVar(&s.Spill, "spill", "", "spill what doesn't fit to `DIR` (default with -memory: the user's cache folder, or from a GPU the host's memory)")
	f.CountVar(&s.Replicas, "replicas", 1, 1, "train `N` replicas in this process, which share its threads or take a GPU each; under MPI each rank is one")
	f.IntVar(&s.Zero, "zero", 0, "shard over replicas at this `STAGE`: 1 optimizer state, 2 gradients too, 3 parameters too")
	f.CountVar(&s.ShardSize, "shard-size", 0, 1, "shard within groups of `N` replicas (default: all)")
	f.DurationVar(&o.timeout, "timeout", time.Minute, "under MPI, fail when a rank has been silent for this `TIME`")
}
