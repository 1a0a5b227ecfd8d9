package trainjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/stories"
)

const standardInput = "-"

// openData reads the data, and settles what depends on it.
func (j *job) openData(ctx context.Context) error {
	s, planned := &j.settings, j.workload()
	j.tokenizer, _ = j.bundle.Tokenizer() // Token files need none.
	if j.ranks > 1 && slices.Contains(slices.Concat(s.Data, s.ValData), standardInput) {
		return cli.Usagef("under MPI only one rank has a standard input: put the data in a file")
	}
	training, validation, err := j.openCorpora(ctx)
	if err != nil {
		return err
	}
	if err := j.checkChanges(ctx); err != nil {
		return err
	}
	if err := j.checkCorpora(training, validation); err != nil {
		return err
	}
	if err := j.divideData(ctx, training, validation); err != nil {
		return err
	}
	if err := j.settleLength(); err != nil {
		return err
	}
	if j.workload() == planned {
		return nil
	}
	return j.planMemory(ctx)
}

// divideData makes the rows, of text or of conversations.
func (j *job) divideData(ctx context.Context, training, validation dataflags.Data) error {
	corpus, isText := training.(*data.Corpus)
	valCorpus, valIsText := validation.(*data.Corpus)
	switch {
	case validation != nil && isText != valIsText:
		return errors.New("one of the training and the validation data is conversations, and the other text: give both in one form")
	case isText:
		j.settings.Examples = 0
		j.growBatch(corpus.Len())
		return j.makeRows(corpus, valCorpus)
	}
	valExamples, _ := validation.(*data.Examples)
	return j.useExamples(ctx, training.(*data.Examples), valExamples)
}

// openCorpora opens the validation data first, so that its files can be left out of training.
// That holds with validation off too, but then the data may be missing, and validation is nil.
func (j *job) openCorpora(ctx context.Context) (training, validation dataflags.Data, err error) {
	s := &j.settings
	var exclude []string
	if len(j.valInputs) > 0 && (s.ValEvery > 0 || !slices.Contains(j.valInputs, standardInput)) {
		validation, err = j.openCorpus(ctx, j.valInputs, data.Validation, nil)
		if err == nil {
			exclude = validation.Files()
		} else if s.ValEvery > 0 {
			return nil, nil, err
		}
	}
	training, err = j.openCorpus(ctx, j.inputs, data.Train, exclude)
	if err != nil {
		return nil, nil, err
	}
	j.training, s.Fingerprint = training, training.Fingerprint()
	j.read.Training = describe(s.Data, training)
	if split := validationSplit(training); len(split) > 0 && len(s.ValData) == 0 && s.ValShare == nil && (s.HeldOut+int64(s.HeldOutExamples) == 0 || j.dataChanged()) {
		j.valInputs = split
		if s.ValEvery > 0 {
			validation, err = j.openCorpus(ctx, split, data.Validation, nil)
		}
	}
	if err != nil || validation == nil || s.ValEvery == 0 {
		return training, nil, err
	}
	s.ValFingerprint = validation.Fingerprint()
	j.read.Validation = describe(j.valInputs, validation)
	if len(s.ValData) == 0 {
		j.read.Validation.Inputs = []string{"the validation split"}
	}
	if slices.ContainsFunc(training.Files(), func(path string) bool { return hasFile(exclude, path) }) || s.ValFingerprint == s.Fingerprint {
		j.warn("the validation data is trained on too, so its loss shows what the model remembers, not what it can predict")
	}
	return training, validation, nil
}

func hasFile(paths []string, path string) bool {
	return slices.ContainsFunc(paths, func(other string) bool { return sameFile(path, other) })
}

// validationSplit returns the files of a data set's validation split, which its training corpus passed over.
func validationSplit(training dataflags.Data) (paths []string) {
	for _, skip := range training.Skipped() {
		if skip.Reason == data.SkipOtherSplit && skip.Split == data.Validation {
			paths = append(paths, skip.Path)
		}
	}
	return paths
}

func describe(inputs []string, corpus dataflags.Data) Input {
	in := Input{Inputs: inputs}
	in.Read, in.Skipped = dataflags.Describe(corpus)
	return in
}

// checkCorpora refuses data that was likely not meant so. A resumed run has passed this with the same tokens.
func (j *job) checkCorpora(training, validation dataflags.Data) error {
	if j.saved != nil && !j.dataChanged() && j.settings.ValFingerprint == j.saved.ValFingerprint {
		return nil
	}
	for _, corpus := range []dataflags.Data{training, validation} {
		if corpus != nil && !j.given("tokenizer") {
			if err := dataflags.CheckTokens(corpus, j.tokenizer); err != nil {
				return err
			}
		}
	}
	return cmp.Or(dataflags.CheckField(j.Flags, j.corpora...), dataflags.CheckChat(j.Flags, training), j.checkOut())
}

// checkOut keeps a run out of a folder that its data is found in: run folders are passed over, so resuming would not find it.
func (j *job) checkOut() error {
	if !disk.Exists(j.Out) {
		return nil
	}
	named := slices.Concat(j.inputs, j.settings.ValData)
	for _, corpus := range j.corpora {
		for _, path := range corpus.Files() {
			if isInside(path, j.Out) && !hasFile(named, path) {
				return fmt.Errorf("-out %s holds the data, such as %s, and a run's folder is never read as data: choose a folder of its own", j.Out, path)
			}
		}
	}
	return nil
}

func isInside(path, dir string) bool {
	path, _ = filepath.Abs(path) // If that fails, the path matches no folder.
	for parent := filepath.Dir(path); parent != path; path, parent = parent, filepath.Dir(parent) {
		if sameFile(parent, dir) {
			return true
		}
	}
	return false
}

// openCorpus opens the inputs, or without any the built-in stories, until the job ends.
func (j *job) openCorpus(ctx context.Context, inputs []string, split data.Split, exclude []string) (corpus dataflags.Data, err error) {
	options := j.settings.Reading.Options(j.env, j.tokenizer)
	options.Warn, options.Split, options.Exclude = j.warn, split, exclude
	if len(inputs) == 0 {
		corpus, err = data.FromText(ctx, stories.Text(), options)
	} else {
		if j.saved != nil && slices.Contains(inputs, standardInput) && !j.given("data") && !j.given("val-data") {
			j.env.Notef("this run reads its data from standard input")
		}
		corpus, err = j.settings.Reading.OpenAny(ctx, j.env, inputs, options)
	}
	if err != nil {
		return nil, err
	}
	j.corpora = append(j.corpora, corpus)
	if j.tokenizer == nil && (len(inputs) == 0 || dataflags.HasText(corpus)) {
		return nil, j.textError()
	}
	return corpus, dataflags.CheckVocab(ctx, corpus, j.model.Sizes().Vocab)
}
