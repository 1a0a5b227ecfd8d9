package trainer

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
)

func noTrainingState(save *runstore.Save) error {
	return fmt.Errorf("%s has no training state: its weights can only start a new run", save.Dir)
}

// load gives the model and the optimizer the state of the save that was resumed.
func (f *Folder) load(model any, optimizer *optim.Optimizer) error {
	if err := f.LoadModel(model); err != nil {
		return err
	}
	if err := read(f.resumed, runstore.OptimizerFile, optimizer.Load); err != nil {
		return err
	}
	if optimizer.Steps() != f.last.step {
		return fmt.Errorf("%s is of step %d but its optimizer of step %d: resume an earlier save", f.resumed.Dir, f.last.step, optimizer.Steps())
	}
	f.resumed.Close()
	f.resumed = nil
	return nil
}

func loadWeights(save *runstore.Save, model any) error {
	return read(save, runstore.ModelFile, func(r io.Reader) error { return nn.Load(r, model) })
}

func read(save *runstore.Save, name string, load func(io.Reader) error) error {
	r, err := save.Reader(name)
	if err == nil {
		err = load(r)
	}
	if err != nil && !errors.As(err, new(*runstore.DamagedError)) {
		return fmt.Errorf("%s: %w", filepath.Join(save.Dir, name), err)
	}
	return err
}

// lacks reports whether a save of that step is wanted and not there yet.
func (f *Folder) lacks(step int) bool { return f.dir != "" && (!f.last.here || f.last.step != step) }

// save adds a save. Unless its weights are tested, it is on trial until confirm or withdraw.
func (f *Folder) save(model any, optimizer *optim.Optimizer, row int64, tested bool) error {
	contents := f.weights(model, optimizer.Steps())
	contents.State, contents.Untested = runstore.Position{Row: row}, !tested
	contents.Files = append(contents.Files, runstore.File{Name: runstore.OptimizerFile, Write: optimizer.Save})
	if err := f.write(model, contents, f.writer.Save); err != nil {
		return err
	}
	previous := f.last
	f.last, f.previous = lastSave{optimizer.Steps(), row, true}, &previous
	if tested {
		f.previous = nil
	}
	return nil
}

func (f *Folder) weights(model any, step int) runstore.Contents {
	return runstore.Contents{
		Step: step, Model: f.options.Description, Settings: f.options.Settings,
		Files: []runstore.File{{Name: runstore.ModelFile, Write: func(w io.Writer) error { return nn.Save(w, model) }}},
	}
}

// write calls store on replica 0. The others only take part in gathering the files.
func (f *Folder) write(model any, contents runstore.Contents, store func(runstore.Contents) (string, error)) error {
	if f.writer == nil {
		for _, file := range contents.Files {
			if err := file.Write(io.Discard); err != nil {
				return err
			}
		}
		return nil
	}
	untrained := map[string]bool{}
	for _, p := range nn.Parameters(model) {
		untrained[p.Name] = !p.Trainable()
	}
	for i, file := range contents.Files {
		contents.Files[i].Write = onlyFinite(file.Write, untrained)
	}
	contents.Files = append(contents.Files, runstore.Attach(f.options.Files)...)
	f.checkLog(f.log.Sync())
	_, err := store(contents)
	return err
}

// confirm follows an update, which shows that the last save's weights can be trained on.
func (f *Folder) confirm() {
	if f.previous != nil && f.writer != nil {
		f.writer.Prune()
	}
	f.previous = nil
}

// withdraw takes back the last save, if it was the very weights that diverged.
func (f *Folder) withdraw() error {
	if f.previous == nil {
		return nil
	}
	f.last, f.previous = *f.previous, nil
	if f.writer == nil {
		return nil
	}
	return f.writer.Withdraw()
}
