package trainjob

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/stories"
	"github.com/gradus-ml/gradus/tokenizer"
)

const standardInput = "-"

// openData reads the data, and settles what depends on it.
func (j *job) openData(ctx context.Context) error {
	s := &j.settings
	if j.model.Tokenizer != "" {
		j.tokenizer, _ = tokenizer.ByName(j.model.Tokenizer) // The recipe is valid.
	}
	if j.ranks > 1 && slices.Contains(slices.Concat(s.Data, s.ValData), standardInput) {
		return cli.Usagef("under MPI only one rank has a standard input: put the data in a file")
	}
	training, err := j.openCorpus(ctx, j.inputs, &s.Fingerprint)
	if err != nil {
		return err
	}
	if err := j.chooseHeldOut(training); err != nil {
		return err
	}
	var validation *data.Corpus
	if s.HeldOut > 0 {
		end := max(training.Len()-s.HeldOut, 0)
		training, validation = training.Slice(0, end), training.Slice(end, training.Len())
	}
	if len(s.ValData) > 0 && s.ValEvery > 0 {
		if validation, err = j.openCorpus(ctx, j.valInputs, &s.ValFingerprint); err != nil {
			return err
		}
	}
	if err := j.makeRows(training, validation); err != nil {
		return err
	}
	if s.Steps == oneEpoch {
		s.Steps = int(min(j.rows.Len()/int64(s.rows()), endless-1))
	}
	if j.saved == nil {
		s.fitLength(j.given)
	} else {
		j.noteChanges()
	}
	return j.choosePrompt(cmp.Or(validation, training))
}

// chooseHeldOut sets the length of the tail for validation. Moving it would reorder all rows, so it stays while the data does.
func (j *job) chooseHeldOut(corpus *data.Corpus) error {
	s := &j.settings
	// Whether the run validates must not change what it learns, except that llm.c trains on all of a file.
	choose := len(s.ValData) == 0 && (s.Preset != PresetLLMC || s.ValEvery > 0)
	if j.saved != nil {
		choose = s.HeldOut > 0 && s.Fingerprint != j.saved.Fingerprint
	}
	if !choose {
		return nil
	}
	_, tail, err := dataflags.HoldOut(corpus, s.rows(), s.Seq)
	if err == nil {
		s.HeldOut = tail.Len()
	}
	return err
}

// openCorpus opens the inputs, or without any the built-in stories, until the job ends.
func (j *job) openCorpus(ctx context.Context, inputs []string, fingerprint *string) (corpus *data.Corpus, err error) {
	options := j.settings.Reading.Options(j.env, j.tokenizer)
	options.Warn = j.warn
	if len(inputs) == 0 {
		corpus, err = data.FromText(ctx, stories.Text(), options)
	} else {
		if j.saved != nil && slices.Contains(inputs, standardInput) && !j.given("data") && !j.given("val-data") {
			j.env.Notef("this run reads its data from standard input")
		}
		corpus, err = dataflags.Open(ctx, j.env, inputs, options)
	}
	if err != nil {
		return nil, err
	}
	j.corpora = append(j.corpora, corpus)
	if j.tokenizer == nil && options.Format != data.Tokens && (len(inputs) == 0 || slices.ContainsFunc(corpus.Files(), mayBeText)) {
		return nil, fmt.Errorf("the model, with its vocabulary of %d, has no tokenizer that gradus knows: "+
			"give .bin token files as -data, or name a -tokenizer", j.model.Vocab)
	}
	*fingerprint = corpus.Fingerprint()
	return corpus, dataflags.Explain(corpus.CheckVocab(ctx, j.model.Vocab))
}

func mayBeText(path string) bool { return !strings.HasSuffix(strings.TrimSuffix(path, ".gz"), ".bin") }

func (j *job) makeRows(training, validation *data.Corpus) (err error) {
	s := j.settings
	switch need := int64(s.rows())*int64(s.Seq) + 1; {
	case training.Len() < need:
		err = &data.TooSmallError{Have: training.Len(), Need: need}
	case s.Preset == PresetLLMC:
		j.rows, err = training.LLMC(s.Seq, data.LLMCOptions{Batch: s.rows(), Shuffle: true})
	default:
		j.rows, err = training.Shuffled(s.Seq, s.Seed)
	}
	if err != nil || s.ValEvery == 0 {
		return dataflags.Explain(err)
	}
	if validation == nil {
		return errors.New("the run trains on all its data, so it has none to validate on: give -val-data")
	}
	if j.valRows, err = validation.InOrder(s.Seq); err != nil {
		return fmt.Errorf("%w: give more -val-data", err)
	}
	return nil
}

// noteChanges warns of what keeps a resumed run from going on as it would have.
func (j *job) noteChanges() {
	now, before := j.settings, j.saved
	if now.Fingerprint != before.Fingerprint {
		j.warnf("the training data has changed since step %d was saved, so the rows to come are not those of the original run", j.firstStep)
	} else if now.Seq != before.Seq || now.Seed != before.Seed {
		j.warnf("-seq or -seed has changed, so the rows come in a new order")
	}
	if before.ValFingerprint != "" && now.ValFingerprint != before.ValFingerprint {
		j.warnf("the validation data has changed since step %d was saved, so its losses can't be compared with earlier ones", j.firstStep)
	}
}

// choosePrompt takes the start of a line from the data. Many corpora have a single end-of-text
// token, and a sample that began with it would show little of what the model has learned.
func (j *job) choosePrompt(corpus *data.Corpus) error {
	if j.tokenizer == nil || j.settings.SampleEvery == 0 {
		return nil
	}
	if j.settings.Preset == PresetLLMC && int(j.tokenizer.EndOfText()) < j.model.Vocab {
		return nil
	}
	const searched, length = 512, 8
	ids := make([]int32, min(searched, corpus.Len()))
	if err := corpus.Read(ids, 0); err != nil {
		return err
	}
	endsLine := func(id int32) bool {
		text, _ := j.tokenizer.Decode([]int32{id})
		return id == j.tokenizer.EndOfText() || bytes.HasSuffix(text, []byte("\n"))
	}
	start := 0
	for i := 1; start == 0 && i+length <= len(ids); i++ {
		if endsLine(ids[i-1]) && !endsLine(ids[i]) {
			start = i
		}
	}
	j.prompt = ids[start:min(start+length, len(ids))]
	return nil
}
