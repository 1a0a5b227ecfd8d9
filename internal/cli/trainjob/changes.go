package trainjob

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

func (j *job) dataChanged() bool {
	return j.saved != nil && j.settings.Fingerprint != j.saved.Fingerprint
}

// branches reports whether the command line asks to leave the resumed run as it is.
func (j *job) branches() bool { return j.NoSave || j.Out != "" && !sameFile(j.Out, j.Resume) }

// checkChanges keeps a resumed run from going on with other data, which would in time replace all its saves.
func (j *job) checkChanges(ctx context.Context) error {
	now, before := &j.settings, j.saved
	if before == nil {
		return nil
	}
	changed := "training"
	if !j.dataChanged() {
		if now.Seq != before.Seq || now.Seed != before.Seed {
			j.warn("-seq or -seed has changed, so the rows come in a new order")
		}
		if before.ValFingerprint == "" || now.ValFingerprint == before.ValFingerprint {
			return nil
		}
		changed = "validation"
	}
	misread := j.misreadFile(ctx)
	switch {
	case j.branches():
		j.warnf("the %s data has changed since step %d was saved, so the losses to come can't be compared with earlier ones", changed, j.firstStep)
	case misread != "":
		j.wasMisread, now.MendedFrom = true, before.fingerprints()
		j.warnf("the %s data now gives other tokens, because the gradus that began this run misread %s; so it goes on in a new folder, and %s stays as it is",
			changed, misread, j.Resume)
	default:
		return fmt.Errorf("the %s data has changed since step %d was saved; give the run its own data again, "+
			"or go on with this data in a new folder: -resume %s -out NEW", changed, j.firstStep, cli.Quote(j.Resume))
	}
	return nil
}

func (s Settings) fingerprints() string {
	return strings.TrimSpace(s.Fingerprint + " " + s.ValFingerprint)
}

// misreadFile returns an input that a run of data version 0 read otherwise than it is read now, or "".
func (j *job) misreadFile(ctx context.Context) string {
	if j.saved.DataVersion > 0 || j.hasOtherInputs(ctx) {
		return ""
	}
	for _, corpus := range j.corpora {
		for _, source := range corpus.Sources() {
			if j.misread(source) {
				return source.Path
			}
		}
		for _, skip := range corpus.Skipped() {
			if skip.Reason != data.SkipNotData {
				return fmt.Sprintf("%s (%s)", skip.Path, skip.What)
			}
		}
	}
	return ""
}

// hasOtherInputs reports whether the training data is evidently not what a run of data version 0 read:
// it has other names, or that run read it as plain text, and as such it has other tokens.
func (j *job) hasOtherInputs(ctx context.Context) bool {
	if j.given("data") && !slices.Equal(j.settings.Data, j.saved.Data) {
		return true
	}
	training := j.training
	wasText := func(s data.Source) bool {
		return s.Path != standardInput && !strings.HasSuffix(s.Path, ".zst") && slices.Contains([]data.Format{data.Text, data.CSV, data.JSON}, s.Format)
	}
	if !j.dataChanged() || len(training.Skipped()) > 0 || slices.ContainsFunc(training.Sources(), func(s data.Source) bool { return !wasText(s) }) {
		return false
	}
	options := j.settings.Reading.Options(j.env, j.tokenizer)
	options.Format, options.Warn = data.Text, nil
	asText, err := data.Open(ctx, training.Files(), options)
	if err != nil {
		return false
	}
	defer asText.Close()
	return asText.Fingerprint() != j.saved.Fingerprint
}

// misread reports whether a run of data version 0 read a file otherwise, or passed over it.
func (j *job) misread(source data.Source) bool {
	extension := strings.ToLower(filepath.Ext(strings.TrimSuffix(source.Path, ".gz")))
	switch {
	case source.OwnSeparators > 0 || extension == ".zst" || extension == ".npy":
		return true
	case source.Format == data.JSONLines: // Without the field, and the usual extension, they passed for text.
		return cmp.Or(j.settings.Reading.Field, "text") != j.saved.Reading.Field && extension != ".jsonl" && extension != ".ndjson"
	}
	return source.Format != data.Text && source.Format != data.Tokens
}

// followContinuation resumes the folder in which a run with misread data has gone on,
// so that a command that a scheduler repeats doesn't start from the same step each time.
func (j *job) followContinuation() {
	if j.Resume == "" || j.branches() {
		return
	}
	original, step, ok := settingsOf(j.Resume)
	if !ok || original.DataVersion > 0 {
		return
	}
	for dir := range runstore.Numbered(runstore.BranchName(j.Resume, step)) {
		if !disk.Taken(dir) {
			return
		}
		later, _, ok := settingsOf(dir)
		sameReading := !j.given("data-format") || j.Given.Reading.Format == later.Reading.Format
		if ok && sameReading && later.MendedFrom == original.fingerprints() {
			j.notef("%s has gone on in %s, so this resumes that", cli.OneLine(j.Resume), cli.OneLine(dir))
			j.Resume, j.Out = dir, ""
			return
		}
	}
}

// settingsOf returns the settings and the step of a run's newest save, if it has one that can be read.
func settingsOf(path string) (s Settings, step int, ok bool) {
	save, err := runstore.Open(path)
	if err != nil {
		return s, 0, false
	}
	defer save.Close()
	err = json.Unmarshal(save.Settings, &s)
	return s, save.Step, err == nil
}
