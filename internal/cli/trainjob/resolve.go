package trainjob

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/nn"
)

func (j *job) given(flag string) bool { return j.Flags != nil && j.Flags.Given(flag) }

// Rivals are the pairs of flags that say one thing in two ways.
func Rivals() [][2]string {
	return [][2]string{{"ckpt", "new"}, {"accum", "batch-tokens"}, {"steps", "epochs"}}
}

// checkFlags refuses flags that contradict each other, before anything is opened.
func (j *job) checkFlags(context.Context) error {
	for _, pair := range Rivals() {
		if j.given(pair[0]) && j.given(pair[1]) {
			return cli.Usagef("give -%s or -%s, not both", pair[0], pair[1])
		}
	}
	for flag, value := range map[string]string{"ckpt": j.Checkpoint, "resume": j.Resume, "out": j.Out, "tokenizer": j.Tokenizer} {
		if j.given(flag) && value == "" {
			return cli.Usagef("-%s is empty", flag)
		}
	}
	switch {
	case j.NoSave && j.Out != "":
		return cli.Usagef("give -out or -no-save, not both")
	case j.NoSave && j.given("keep"):
		return cli.Usagef("give -keep or -no-save, not both")
	case !(j.Epochs >= 0):
		return cli.Usagef("-epochs is %v, and must be 0 or more", j.Epochs)
	case j.ResumeIfSaved && j.Out == "":
		return cli.Usagef("-y 1 needs -out, the folder to look in")
	case j.ranks > 1 && j.Given.Replicas > 1 && j.Given.Replicas != j.ranks:
		return cli.Usagef("under MPI each of the %d ranks is one replica: leave out -replicas", j.ranks)
	}
	return nil
}

// resolve decides the model and the settings, as far as they don't depend on the data.
func (j *job) resolve(ctx context.Context) error {
	if j.Out != "" && !sameFile(j.Out, j.Resume) && hasSave(j.Out) {
		if !j.ResumeIfSaved {
			return fmt.Errorf("%s %w: go on with -resume %s, or choose another -out", j.Out, runstore.ErrExists, cli.Quote(j.Out))
		}
		j.Resume = j.Out
	}
	j.followContinuation()
	base, err := j.startingPoint(ctx)
	if err != nil {
		return err
	}
	j.settings = overlay(base, j.Given, j.Flags.GivenNames())
	j.keepBudgetsApart(base)
	s := &j.settings
	s.Reading = j.Given.Reading
	if j.saved != nil {
		s.Reading.Resume(j.Flags, base.Reading)
	}
	j.resolveLength()
	if err := j.resolveValidation(); err != nil {
		return err
	}
	if j.given("save-every") && s.SaveEvery == 0 && !j.given("save-interval") {
		s.SaveInterval = 0
	}
	if j.given("lr-floor") && s.LRFloor > 0 && s.LRFloor <= s.LR {
		j.warnf("-lr-floor is a share of -lr, so the rate will end at %.3g: to end at %g, give %.3g", s.LR*s.LRFloor, s.LRFloor, s.LRFloor/s.LR)
	}
	j.model = j.model.Resize(func(sizes *arch.Sizes) { sizes.Dropout = s.Dropout })
	if err := j.model.Validate(); err != nil {
		return cli.Usagef("-dropout: %v", err)
	}
	j.fitContext()
	if err := cmp.Or(j.divideRows(), j.resolveOptimizer()); err != nil {
		return err
	}
	if err := j.followData(ctx); err != nil {
		return err
	}
	return j.makePathsAbsolute()
}

// divideRows settles how an update's rows are cut into replicas and passes.
func (j *job) divideRows() error {
	s := &j.settings
	if j.ranks > 1 {
		s.Replicas = 1
	}
	s.World = s.Replicas * j.ranks
	if j.saved != nil && s.World != j.saved.World {
		if !j.given("shard-size") && s.ShardSize > 0 && s.World%s.ShardSize != 0 {
			s.ShardSize = 0
		}
		if !slices.ContainsFunc([]string{"batch", "accum", "batch-tokens"}, j.given) {
			if err := s.keepRows(*j.saved); err != nil {
				return err
			}
		}
	}
	err := s.check(j.model)
	if err == nil && j.BatchTokens > 0 {
		err = s.setTokens(j.BatchTokens)
		if err == nil {
			err = s.check(j.model)
		}
	}
	if err == nil && j.saved != nil && s.rows() != j.saved.rows() {
		j.warnf("the global batch was %d rows and is now %d", j.saved.rows(), s.rows())
	}
	return err
}

// startingPoint sets the model, and returns the settings that the flags then change.
func (j *job) startingPoint(ctx context.Context) (base Settings, err error) {
	if j.Resume != "" {
		err = j.readSave(ctx)
	} else {
		err = j.chooseModel(ctx)
	}
	if err != nil {
		return base, err
	}
	shapes, err := j.model.Build()
	if err != nil {
		return base, err
	}
	j.params, j.trainable = nn.Count(shapes), nn.Count(nn.Trainable(shapes))
	if j.saved != nil {
		base = *j.saved
		base.Data, base.ValData = slices.Clone(base.Data), slices.Clone(base.ValData)
		return base, nil
	}
	base = defaults(j.model, j.params, j.source != nil, j.Given.Preset)
	base.Origin = j.Checkpoint
	if j.Given.Preset == PresetLLMC && !j.given("data") {
		base.Data, base.ValData = llmcData()
		if base.Data == nil && j.source != nil {
			return base, errors.New("-preset llmc reads llm.c's token files in dev/data, and they are not here: name the data with -i and -j")
		}
	}
	return base, nil
}

// readSave takes the model and the settings of the run to resume.
func (j *job) readSave(ctx context.Context) error {
	save, err := runstore.Open(j.Resume)
	if errors.Is(err, runstore.ErrNotRun) {
		return fmt.Errorf("%w; to start from a model's weights, use -ckpt", err)
	} else if err != nil {
		return err
	}
	defer save.Close()
	if save.ValLoss != nil {
		return fmt.Errorf("%s holds weights alone: start a new run from them with -ckpt %s, or give -resume the run's folder", save.Dir, cli.Quote(j.Resume))
	}
	j.saved, j.savedAs, j.firstStep = new(Settings), save.Dir, save.Step
	var state runstore.Position
	_ = json.Unmarshal(save.State, &state) // Package trainer refuses a bad one.
	j.firstRow = state.Row
	j.model, err = builtin.Table().Parse(save.Model)
	if err == nil {
		*j.saved, err = parseSettings(save.Settings, j.model)
	}
	if weights, missing := save.Section(runstore.ModelFile); err == nil && missing == nil {
		err = j.model.CheckStored(weights.Size())
	}
	if err != nil {
		return fmt.Errorf("%s is not a run that train can resume: %s", save.Dir, err.Error())
	}
	j.bundle, err = modelfile.SavedBundle(save, j.model)
	if err != nil {
		return err
	}

	// The flags that began the run may be given again, as a batch job's script does.
	asked := j.model
	if j.given("new") {
		asked, err = builtin.Table().Named(j.New)
		if err != nil {
			return err
		}
		asked.Density, asked.Block = j.model.Density, j.model.Block
		saved, elastic := j.model.Sizes(), asked.Config.RowLimit().Elastic
		asked = asked.Resize(func(s *arch.Sizes) {
			s.Dropout = saved.Dropout
			if elastic {
				s.Context = saved.Context
			}
		})
	}
	asked, err = j.askedTokenizer(ctx, asked)
	if err != nil {
		return err
	}
	switch {
	case j.reshape(asked) != j.model || j.given("ckpt") && j.Checkpoint != j.saved.Origin:
		return cli.Usagef("a resumed run keeps its model (%v): leave out the flags that change it, or start a new run with -ckpt %s",
			j.model, cli.Quote(j.Resume))
	case j.given("preset") && j.Given.Preset != j.saved.Preset:
		return cli.Usagef("a resumed run keeps its preset: leave out -preset")
	case j.askedLoRA(j.model.LoRA) != j.model.LoRA:
		return cli.Usagef("a resumed run keeps its model (%v): leave out -lora, -lora-alpha and -lora-targets", j.model)
	case j.model.HasAdapter():
		j.base, err = modelarg.OpenBase(ctx, j.env, j.Resume, j.model)
	}
	return err
}

// chooseModel opens -ckpt, or describes a new model.
func (j *job) chooseModel(ctx context.Context) (err error) {
	sizes := slices.DeleteFunc([]string{"layers", "heads", "width", "context"}, func(f string) bool { return !j.given(f) })
	if j.Given.Preset == PresetLLMC && !j.given("ckpt") && !j.given("new") {
		if disk.Exists(llmcCheckpoint) {
			j.Checkpoint = llmcCheckpoint
		} else if len(sizes) == 0 {
			return fmt.Errorf("-preset llmc starts from %s, which is not here: -e %[1]s fetches it, and -new starts from random weights", llmcCheckpoint)
		}
	}
	if shape, ok := llmcDepth(j.Checkpoint); ok {
		j.model, err = builtin.Table().FromLLMC(shape)
	} else if j.New != "" {
		j.model, err = builtin.Table().Named(j.New)
	} else if j.Checkpoint == "" {
		j.model, err = builtin.Table().Named(j.defaultKind())
	} else if len(sizes) > 0 {
		err = cli.Usagef("only a new model takes -%s: leave out that or -ckpt", strings.Join(sizes, ", -"))
	} else {
		j.source, err = modelarg.Open(ctx, j.env, j.Checkpoint)
	}
	if err != nil {
		return err
	}
	if j.source != nil {
		j.model = j.source.Recipe
	}
	if j.source != nil && j.Given.Preset == PresetLLMC && newerThanLLMC(j.model) {
		return cli.Usagef("-preset llmc follows llm.c, which trains only %s, and %s is a %s: leave out -preset",
			arch.Titles[arch.LLMC](builtin.Table()), j.Checkpoint, j.model.Config.Title())
	}
	if err := j.chooseTokenizer(ctx); err != nil {
		return err
	}
	j.model = j.reshape(j.model)
	switch err := j.model.Validate(); {
	case err != nil:
		return cli.Usagef("%v", err)
	case j.given("block") && !j.given("density") && !j.model.Sparse():
		return cli.Usagef("-block needs a -density below 1")
	}
	return j.chooseLoRA(ctx)
}

// reshape applies the flags that describe a model, but for -tokenizer.
func (j *job) reshape(r arch.Recipe) arch.Recipe {
	r = r.Resize(func(s *arch.Sizes) {
		s.Layers, s.Heads = cmp.Or(j.Layers, s.Layers), cmp.Or(j.Heads, s.Heads)
		s.Width, s.Context = cmp.Or(j.Width, s.Width), cmp.Or(j.Context, s.Context)
	})
	density, block := cmp.Or(r.Density, 1), cmp.Or(r.Block, j.Block)
	if j.given("density") {
		density = j.Density
	}
	if j.given("block") {
		block = j.Block
	}
	return r.WithDensity(density, block)
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}

// hasSave reports whether dir is a run with a save, whole or damaged.
func hasSave(dir string) bool {
	save, err := runstore.Open(dir)
	if err == nil {
		save.Close()
	}
	return !errors.Is(err, runstore.ErrNotRun) && !errors.Is(err, runstore.ErrNoSave)
}
