package trainer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/metrics"
	"github.com/gradus-ml/gradus/internal/runstore"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
)

// Folder is where a run is kept: its events in metrics.jsonl, and its two newest
// saves. A save has the weights as nn.Save writes them, the optimizer's state and
// the place in the data. It appears whole or not at all, whenever the process dies.
// While a Folder is open, no other process can write the run.
type Folder struct {
	dir     string
	options FolderOptions
	writer  *runstore.Writer // nil on all but replica 0
	log     *metrics.Log
	resumed *runstore.Save // until it is loaded

	step  int // of the save that was resumed or written last
	row   int64
	saved bool // that save is in this folder

	description, settings json.RawMessage // of the save that was resumed

	logFailed, closed bool
}

// FolderOptions configures a [Folder].
type FolderOptions struct {
	// Description and Settings are kept as JSON in each save: what a reader needs to build the
	// model, and whatever else is worth having on resuming. If nil, those of a resumed run stay.
	Description, Settings any
	// Replica is this one, or nil when training alone. Each opens the folder; replica 0 alone writes it.
	Replica *device.Replica
	// Warn, if set, is told of troubles that lose no training, such as metrics that can't be written.
	Warn func(message string)
}

func (o FolderOptions) writes() bool { return o.Replica == nil || o.Replica.Index() == 0 }

// position is the trainer's part of a save. With the step and the seed it decides all data and dropout to come.
type position struct {
	Row int64 `json:"row"`
}

// Create starts a run in dir, which it makes if need be. It refuses a folder that already has a save.
func Create(dir string, options FolderOptions) (*Folder, error) {
	return (&Folder{options: options}).create(dir)
}

// Resume opens the run at path to go on from its newest save, or from the very
// save that path names. If that is damaged, the error names the one before.
func Resume(ctx context.Context, path string, options FolderOptions) (*Folder, error) {
	f := &Folder{options: options, saved: true}
	var err error
	if options.writes() {
		f.writer, f.resumed, err = runstore.Resume(ctx, path, runstore.Options{Warn: options.Warn})
	} else {
		f.resumed, err = runstore.Open(path)
	}
	if err == nil {
		f.dir, err = filepath.Dir(f.resumed.Dir), f.readManifest()
	}
	if err != nil {
		return nil, err
	}
	return f.withLog()
}

// Branch goes on from the run at path as [Resume] does, but leaves it as it is,
// and keeps what follows as a new run in dir. If dir is "" it keeps nothing.
func Branch(ctx context.Context, path, dir string, options FolderOptions) (*Folder, error) {
	f, err := &Folder{options: options}, ctx.Err()
	if err != nil {
		return nil, err
	}
	if f.resumed, err = runstore.Open(path); err != nil {
		return nil, err
	}
	if err := f.readManifest(); err != nil {
		return nil, err
	}
	if dir == "" {
		return f, nil
	}
	return f.create(dir)
}

func (f *Folder) create(dir string) (*Folder, error) {
	f.dir = filepath.Clean(dir)
	if f.options.writes() {
		var err error
		if f.writer, err = runstore.Create(dir, runstore.Options{Warn: f.options.Warn}); err != nil {
			f.Close()
			return nil, err
		}
	}
	return f.withLog()
}

func (f *Folder) readManifest() error {
	save := f.resumed
	var at position
	if json.Unmarshal(save.State, &at) != nil || at.Row < 0 || !save.Has(runstore.OptimizerFile) {
		f.Close()
		return fmt.Errorf("%s has no training state: its weights can only start a new run", save.Dir)
	}
	strict := json.NewDecoder(bytes.NewReader(save.State))
	strict.DisallowUnknownFields() // The next save would lose them.
	if strict.Decode(&at) != nil {
		f.Close()
		return fmt.Errorf("%s has training state that this gradus doesn't know: use a newer gradus", save.Dir)
	}
	f.step, f.row, f.description, f.settings = save.Step, at.Row, save.Model, save.Settings
	if f.options.Description == nil && save.Model != nil {
		f.options.Description = save.Model
	}
	if f.options.Settings == nil && save.Settings != nil {
		f.options.Settings = save.Settings
	}
	return nil
}

func (f *Folder) withLog() (*Folder, error) {
	if f.writer == nil {
		return f, nil
	}
	var err error
	if f.log, err = metrics.Open(filepath.Join(f.dir, runstore.MetricsFile), f.step); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Dir returns the run's folder, or "" if nothing is kept.
func (f *Folder) Dir() string { return f.dir }

// Step returns the updates in the save that was resumed or written last, or 0.
func (f *Folder) Step() int { return f.step }

// ReadDescription decodes the Description of the save that was resumed into v, as json.Unmarshal does.
func (f *Folder) ReadDescription(v any) error { return f.decode(f.description, "a description", v) }

// ReadSettings is like [Folder.ReadDescription] for the Settings.
func (f *Folder) ReadSettings(v any) error { return f.decode(f.settings, "settings", v) }

func (f *Folder) decode(stored json.RawMessage, what string, v any) error {
	if stored == nil {
		return fmt.Errorf("%s was not resumed from a save with %s", f.dir, what)
	}
	return json.Unmarshal(stored, v)
}

// LoadModel reads the weights of the save that was resumed into a model, for a program that won't train it.
// To serve a run, even one that goes on, open it with [Branch] and no dir.
func (f *Folder) LoadModel(model any) error {
	if f.resumed == nil {
		return errors.New("the Folder has no save to load: open it with Resume or Branch, and load before training or closing")
	}
	return f.read(runstore.ModelFile, func(r io.Reader) error { return nn.Load(r, model) })
}

func (f *Folder) read(name string, load func(io.Reader) error) error {
	r, err := f.resumed.Reader(name)
	if err == nil {
		err = load(r)
	}
	if err != nil && !errors.As(err, new(*runstore.DamagedError)) {
		return fmt.Errorf("%s: %w", filepath.Join(f.resumed.Dir, name), err)
	}
	return err
}

// Close lets others write the run. Every save is on disk already.
func (f *Folder) Close() error {
	var err error
	if f.resumed != nil {
		f.resumed.Close()
	}
	if f.log != nil {
		err = f.log.Close()
	}
	if f.writer != nil {
		f.writer.Close()
	}
	f.resumed, f.log, f.writer, f.closed = nil, nil, nil, true
	return err
}

// lacks reports whether a save of that step is wanted and not there yet.
func (f *Folder) lacks(step int) bool { return f.dir != "" && (!f.saved || f.step != step) }

func (f *Folder) load(model any, optimizer *optim.Optimizer) error {
	if f.resumed == nil {
		return nil
	}
	if err := f.LoadModel(model); err != nil {
		return err
	}
	if err := f.read(runstore.OptimizerFile, optimizer.Load); err != nil {
		return err
	}
	if optimizer.Steps() != f.step {
		return fmt.Errorf("%s is of step %d but its optimizer of step %d: resume an earlier save", f.resumed.Dir, f.step, optimizer.Steps())
	}
	f.resumed.Close()
	f.resumed = nil
	return nil
}

func (f *Folder) save(model any, optimizer *optim.Optimizer, row int64) error {
	files := []runstore.File{
		{Name: runstore.ModelFile, Write: func(w io.Writer) error { return nn.Save(w, model) }},
		{Name: runstore.OptimizerFile, Write: optimizer.Save},
	}
	if f.writer != nil {
		for i := range files {
			files[i].Write = onlyFinite(files[i].Write)
		}
		f.checkLog(f.log.Sync())
		_, err := f.writer.Save(runstore.Contents{
			Step: optimizer.Steps(), Model: f.options.Description, Settings: f.options.Settings, State: position{row}, Files: files,
		})
		if err != nil {
			return err
		}
	} else {
		for _, file := range files { // The writer gathers from all.
			if err := file.Write(io.Discard); err != nil {
				return err
			}
		}
	}
	f.saved, f.step, f.row = true, optimizer.Steps(), row
	return nil
}

func (f *Folder) record(event Event) {
	if f.log != nil {
		f.checkLog(f.log.Append(event))
	}
}

// checkLog warns once. Lost metrics are no reason to lose training.
func (f *Folder) checkLog(err error) {
	if err != nil && !f.logFailed && f.options.Warn != nil {
		f.options.Warn("some metrics are lost: " + err.Error())
	}
	f.logFailed = f.logFailed || err != nil
}
