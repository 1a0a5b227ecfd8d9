package trainjob

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/trainer"
)

// runsDir is where new runs go by default.
const runsDir = "runs"

func (r *replica) openFolder(ctx context.Context) (*trainer.Folder, error) {
	description, err := r.bundle.Description(r.model)
	if err != nil {
		return nil, err
	}
	options := func(dir string) trainer.FolderOptions {
		return trainer.FolderOptions{
			Description: description, Files: r.bundle.Files, Settings: r.settings.storedIn(dir),
			Keep: r.settings.keep(), Replica: r.member, Warn: r.warnOnce,
		}
	}
	dir := r.Out
	switch {
	case r.saved == nil && r.NoSave:
		return nil, nil
	case r.saved == nil:
		if dir == "" && r.member.Index() == 0 {
			dir, err = closeNew(runstore.CreateIn(runsDir, runstore.Options{}))
			if err != nil {
				return nil, err
			}
		}
		return trainer.Create(dir, options(dir))
	case r.branches():
	case !r.wasMisread && runstore.IsLatest(r.Resume):
		return trainer.Resume(ctx, r.Resume, options(filepath.Join(r.savedAs, "..")))
	default:
		dir = runstore.BranchName(r.Resume, r.firstStep)
		if r.member.Index() == 0 {
			dir, err = closeNew(runstore.CreateNew(dir, runstore.Options{}))
			if err != nil {
				return nil, err
			}
			r.notef("going on from step %d in the new folder %s; the old one stays as it is", r.firstStep, cli.OneLine(dir))
		}
	}
	return trainer.Branch(ctx, r.Resume, dir, options(dir))
}

// closeNew closes a writer that has just made a folder, and returns the folder for package trainer to open.
func closeNew(w *runstore.Writer, err error) (string, error) {
	if err != nil {
		return "", fmt.Errorf("%w; choose a folder with -out, or keep nothing with -no-save", err)
	}
	w.Close()
	return w.Dir(), nil
}

// lostFirstSave reports whether a new run diverged at its first save, and so has none to go on from.
// Replicas may not all know of it: only the writer sees a weight that is not finite.
func (r *replica) lostFirstSave(folder *trainer.Folder, step int) bool {
	s := r.settings
	return folder != nil && r.saved == nil && s.World == 1 && s.SaveEvery > 0 && step >= s.SaveEvery && folder.Step() == 0
}

// saveStart builds the run's first weights again, and saves them.
func (r *replica) saveStart(ctx context.Context, folder *trainer.Folder) error {
	start := *r.job
	start.settings.Steps, start.valRows, start.NewProfile = 0, nil, nil
	r.module, r.placement = nil, nil
	debug.FreeOSMemory()
	r.job = &start
	return r.train(ctx, folder, new(Outcome))
}

// explain adds the remedy for a run that diverged, in terms of flags.
func (j *job) explain(err error) error {
	if !errors.Is(err, trainer.ErrDiverged) {
		return j.explainGPU(err)
	}
	remedy := "try a lower -lr or a longer -warmup"
	if save := j.lastGoodSave(); save != "" {
		remedy = fmt.Sprintf("go on from the last good save with -resume %s and a lower -lr", cli.Quote(save))
	}
	if best := j.outcome.Best; best != nil && best.Step > 0 && best.Path != "" {
		remedy += fmt.Sprintf("; the best weights, of step %d, are in %s", best.Step, best.Path)
	}
	return fmt.Errorf("%w; %s", err, remedy)
}

func (j *job) lastGoodSave() string {
	if j.saved != nil && j.outcome.Step == j.firstStep { // Not one update could be made from it.
		return runstore.Earlier(j.savedAs)
	}
	if j.outcome.Dir != "" {
		if save, err := runstore.Open(j.outcome.Dir); err == nil {
			defer save.Close()
			return save.Dir
		}
	}
	return j.savedAs
}
