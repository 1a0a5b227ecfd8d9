package trainjob

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/tokenizer"
	"github.com/gradus-ml/gradus/trainer"
)

// HeldOut is all that a run validates on, in its own rows.
type HeldOut struct {
	Rows  trainer.Rows
	Count int64
	Seq   int
	Close func()
	// Tokenizer is nil unless the rows are text, and their tokenizer is known.
	Tokenizer *tokenizer.Tokenizer
}

// OpenHeldOut reads a run's data again, and divides it as the run does.
func OpenHeldOut(ctx context.Context, env *cli.Env, run *modelfile.File) (HeldOut, error) {
	save, err := runstore.Open(run.Path)
	if err != nil {
		return HeldOut{}, err
	}
	defer save.Close()
	saved, err := parseSettings(save.Settings, run.Recipe)
	if err != nil {
		return HeldOut{}, fmt.Errorf("%s is not a run of train's: %s; name the data with -data", run.Name, err.Error())
	}
	j := &job{Request: Request{Resume: run.Name}, env: env, model: run.Recipe, bundle: run.Bundle, settings: saved, saved: &saved, savedAs: save.Dir}
	j.tokenizer, _ = j.bundle.Tokenizer() // Token files need none.
	s := &j.settings
	s.Data, s.ValData = slices.Clone(s.Data), slices.Clone(s.ValData)
	s.ValEvery, s.ValBatches, s.SampleEvery = 1, -1, 0
	if err := j.divideAgain(ctx); err != nil {
		j.close()
		return HeldOut{}, fmt.Errorf("%s: %w", run.Name, err)
	}
	held := HeldOut{Rows: j.valRows, Count: j.scoredRows, Seq: s.Seq, Close: j.close}
	if j.read.Chats == nil {
		held.Tokenizer = j.tokenizer
	}
	return held, nil
}

func (j *job) divideAgain(ctx context.Context) error {
	if err := errors.Join(j.followData(ctx), j.makePathsAbsolute()); err != nil {
		return err
	}
	training, validation, err := j.openCorpora(ctx)
	switch before := j.saved.ValFingerprint; {
	case err != nil:
		return err
	case j.dataChanged() || before != "" && before != j.settings.ValFingerprint:
		return errors.New("its data has changed, so its held-out part is not known; name some data with -data")
	}
	err = j.divideData(ctx, training, validation)
	if errors.Is(err, errNothingHeldOut) {
		return errors.New("it holds nothing out; name some data with -data")
	}
	return err
}
