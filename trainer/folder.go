package trainer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/store/metrics"
	"github.com/gradus-ml/gradus/internal/store/runstore"
)

// Folder is where a run is kept: its events in metrics.jsonl and for TensorBoard, its newest saves, and its best
// weights. A save has the weights as nn.Save writes them, the optimizer's state and
// the place in the data. It appears whole or not at all, whenever the process dies.
// While a Folder is open, no other process can write the run.
type Folder struct {
	dir     string
	options FolderOptions
	writer  *runstore.Writer // nil on all but replica 0
	log     *metrics.Log
	events  *metrics.Events
	resumed *runstore.Save // until it is loaded

	last     lastSave
	previous *lastSave // the one before, while last is not known to give a finite loss
	best     best

	// Of the save that was resumed:
	description, settings json.RawMessage
	files                 map[string][]byte

	logFailed, closed bool
}

// lastSave is the save that was resumed or written last.
type lastSave struct {
	step int
	row  int64
	here bool // it is in this folder
}

// FolderOptions configures a [Folder].
type FolderOptions struct {
	// Description and Settings are kept as JSON in each save: what a reader needs to build the
	// model, and whatever else is worth having on resuming. If nil, those of a resumed run stay.
	Description, Settings any
	// Files are small files to keep in each save and beside the best weights, such as a tokenizer's. Their
	// names have only lower-case letters, digits, '.', '_' and '-'. If nil, those of a resumed run stay.
	Files map[string][]byte
	// Keep is how many of the newest saves stay, beside the best weights. 0 means 2, and a negative number all.
	Keep int
	// Replica is this one, or nil when training alone. Each opens the folder; replica 0 alone writes it.
	Replica *device.Replica
	// Warn, if set, is told of troubles that lose no training, such as metrics that can't be written.
	Warn func(message string)
}

func (o FolderOptions) writes() bool { return o.Replica == nil || o.Replica.Index() == 0 }

func (o FolderOptions) store() runstore.Options { return runstore.Options{Keep: o.Keep, Warn: o.Warn} }

// checkFiles comes before training, which a save that fails would lose.
func (o FolderOptions) checkFiles() error {
	if err := runstore.CheckAttachments(o.Files); err != nil {
		return fmt.Errorf("FolderOptions.Files: %w", err)
	}
	return nil
}

// Create starts a run in dir, which it makes if need be. It refuses a folder that already has a save.
func Create(dir string, options FolderOptions) (*Folder, error) {
	return (&Folder{options: options}).create(dir)
}

// Resume opens the run at path to go on from its newest save, or from the very
// save that path names. If that is damaged, the error names the one before.
//
// From an earlier save or a copy of one, the run goes on as a [Branch], in a new folder
// such as RUN-from-200, so that nothing later is lost. Replica 0's [Folder.Dir] names it.
func Resume(ctx context.Context, path string, options FolderOptions) (*Folder, error) {
	if !runstore.IsLatest(path) {
		return branchBeside(ctx, path, options)
	}
	f := &Folder{options: options, last: lastSave{here: true}}
	var err error
	if options.writes() {
		f.writer, f.resumed, err = runstore.Resume(ctx, path, options.store())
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

func branchBeside(ctx context.Context, path string, options FolderOptions) (*Folder, error) {
	f, err := Branch(ctx, path, "", options)
	if err != nil {
		return nil, err
	}
	f.dir = runstore.BranchName(path, f.last.step)
	if !options.writes() {
		return f, nil
	}
	err = noTrainingState(f.resumed)
	if f.resumed.Has(runstore.OptimizerFile) {
		err = f.resumed.Verify(ctx)
	}
	if err == nil {
		f.writer, err = runstore.CreateNew(f.dir, options.store())
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	f.dir = f.writer.Dir()
	return f.withLog()
}

// Branch goes on from the run at path as [Resume] does, but leaves it as it is,
// and keeps what follows as a new run in dir. If dir is "" it keeps nothing.
func Branch(ctx context.Context, path, dir string, options FolderOptions) (*Folder, error) {
	f, err := &Folder{options: options}, ctx.Err()
	if err != nil {
		return nil, err
	}
	f.resumed, err = runstore.Open(path)
	if err != nil {
		return nil, err
	}
	if err := f.readManifest(); err != nil {
		return nil, err
	}
	if dir == "" {
		return f, nil
	}
	if !f.resumed.Has(runstore.OptimizerFile) {
		defer f.Close()
		return nil, noTrainingState(f.resumed)
	}
	return f.create(dir)
}

func (f *Folder) create(dir string) (*Folder, error) {
	f.dir = filepath.Clean(dir)
	err := f.options.checkFiles()
	if err == nil && f.options.writes() {
		f.writer, err = runstore.Create(dir, f.options.store())
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f.withLog()
}

func (f *Folder) readManifest() error {
	save := f.resumed
	var at runstore.Position
	strict := json.NewDecoder(bytes.NewReader(save.State))
	strict.DisallowUnknownFields() // The next save would lose them.
	switch {
	case save.ValLoss != nil: // Best weights have no state, but LoadModel can read them.
	case json.Unmarshal(save.State, &at) != nil || at.Row < 0 || !save.Has(runstore.OptimizerFile):
		f.Close()
		return noTrainingState(save)
	case strict.Decode(&at) != nil:
		f.Close()
		return fmt.Errorf("%s has training state that this gradus doesn't know: use a newer gradus", save.Dir)
	}
	files, err := save.Attachments()
	if err := cmp.Or(err, f.options.checkFiles()); err != nil {
		f.Close()
		return err
	}
	f.files = files
	if f.options.Files == nil {
		f.options.Files = files
	}
	f.last.step, f.last.row, f.description, f.settings = save.Step, at.Row, save.Model, save.Settings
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
	f.events = metrics.NewEvents(f.dir, f.last.step)
	f.log, err = metrics.Open(filepath.Join(f.dir, runstore.MetricsFile), f.last.step)
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Dir returns the run's folder, or "" if nothing is kept.
func (f *Folder) Dir() string { return f.dir }

// Step returns the updates in the save that was resumed or written last, or 0.
func (f *Folder) Step() int { return f.last.step }

// ReadDescription decodes the Description of the save that was resumed into v, as json.Unmarshal does.
func (f *Folder) ReadDescription(v any) error { return f.decode(f.description, "a description", v) }

// ReadSettings is like [Folder.ReadDescription] for the Settings.
func (f *Folder) ReadSettings(v any) error { return f.decode(f.settings, "settings", v) }

// ReadFile returns a copy of one of the Files of the save that was resumed. If there is none of
// that name, the error is [fs.ErrNotExist].
func (f *Folder) ReadFile(name string) ([]byte, error) {
	data, ok := f.files[name]
	if !ok {
		return nil, fmt.Errorf("%s was not resumed from a save with %s: %w", f.dir, name, fs.ErrNotExist)
	}
	return bytes.Clone(data), nil
}

func (f *Folder) decode(stored json.RawMessage, what string, v any) error {
	if stored == nil {
		return fmt.Errorf("%s was not resumed from a save with %s", f.dir, what)
	}
	return json.Unmarshal(stored, v)
}

// LoadModel reads the weights of the save that was resumed into a model, for a program that won't train it.
// To serve a run, even one that goes on, open it or its [Best] weights with [Branch] and no dir.
func (f *Folder) LoadModel(model any) error {
	if f.resumed == nil {
		return errors.New("the Folder has no save to load: open it with Resume or Branch, and load before training or closing")
	}
	return loadWeights(f.resumed, model)
}

// Close lets others write the run. Every save is on disk already.
func (f *Folder) Close() error {
	var err error
	if f.resumed != nil {
		f.resumed.Close()
	}
	if f.log != nil {
		err = errors.Join(f.log.Close(), f.events.Close())
	}
	if f.writer != nil {
		f.writer.Close()
	}
	f.resumed, f.log, f.writer, f.closed = nil, nil, nil, true
	return err
}

func (f *Folder) record(event Event) {
	if f.log == nil {
		return
	}
	f.checkLog(f.log.Append(event))
	if scalars := event.scalars(); scalars != nil {
		f.checkLog(f.events.Append(event.Step, scalars...))
	}
}

// checkLog warns once. Lost metrics are no reason to lose training.
func (f *Folder) checkLog(err error) {
	if err != nil && !f.logFailed && f.options.Warn != nil {
		f.options.Warn("some metrics are lost: " + err.Error())
	}
	f.logFailed = f.logFailed || err != nil
}
