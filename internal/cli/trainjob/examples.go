package trainjob

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/format/tokenfile"
)

// ExamplePlan is how a run divides conversations.
type ExamplePlan struct {
	Counts  data.ExampleCounts // of an epoch
	HeldOut int
	First   string // as the model sees it, with its trained parts between ⟦ and ⟧
}

// useExamples is what openData does with conversations. Without validation data of its own, validation is nil.
func (j *job) useExamples(ctx context.Context, all, validation *data.Examples) (err error) {
	s := &j.settings
	if s.Preset == PresetLLMC {
		return cli.Usagef("-preset llmc reads text or tokens in llm.c's order, and the data is conversations: leave out -preset")
	}
	if source, ends := all.Template(); source != "" {
		j.bundle, err = j.bundle.WithTemplate(source, ends[0])
		if err != nil {
			return err
		}
		j.tokenizer, _ = j.bundle.Tokenizer()
	}
	if err := j.fitRows(all); err != nil {
		return err
	}
	if err := j.chooseHeldOutExamples(all.Len()); err != nil {
		return err
	}
	training, heldOut := all.HoldOut(s.HeldOutExamples)
	if validation != nil {
		heldOut = validation
	}
	rows, err := training.Shuffled(s.Seq, s.Seed)
	if err != nil {
		return fmt.Errorf("%w; raise -seq", err)
	}
	j.rows, j.read.Chats = rows, &ExamplePlan{Counts: rows.Counts(), HeldOut: heldOut.Len()}
	j.read.TrainTokens = rows.Counts().Trained
	if cuts := dataflags.DescribeCuts(rows.Counts(), s.Seq); cuts != "" {
		j.warn(cuts)
	}
	if err := j.scoreExamples(heldOut); err != nil {
		return err
	}
	if err := j.warnOfCopies(ctx, training, heldOut); err != nil {
		return err
	}
	return j.chooseExamples(training, heldOut)
}

// fitRows gives a run that is new to conversations rows that hold them whole, and about as many tokens a pass as text would.
func (j *job) fitRows(all *data.Examples) error {
	const longest, passTokens = 2048, 512
	s := &j.settings
	isNew := s.Examples == 0
	if !isNew && !j.dataChanged() && s.Examples != all.Len() {
		return fmt.Errorf("%s is of %d examples, and the same data has %d", j.Resume, s.Examples, all.Len())
	}
	s.Examples = all.Len()
	if !isNew {
		return nil
	}
	switch {
	case j.given("seq"):
	case j.hasElasticContext():
		s.Seq = all.Seq(longest)
		j.fitContext()
	default:
		s.Seq = all.Seq(min(longest, j.model.Config.RowLimit().Longest))
	}
	if !j.given("batch") {
		s.Batch = max(1, passTokens/s.Seq)
		j.growUpdate(j.leastForMuon())
	}
	if j.BatchTokens > 0 {
		_ = s.setTokens(j.BatchTokens) // For examples it rounds.
	}
	if !j.given("sample-tokens") {
		s.SampleTokens *= 2 // An answer ends by itself.
	}
	return s.check(j.model)
}

// chooseHeldOutExamples is chooseHeldOut for that many examples.
func (j *job) chooseHeldOutExamples(examples int) error {
	const mostByDefault = 1000
	s := &j.settings
	if j.saved != nil && !j.dataChanged() {
		return j.checkSameShare()
	}
	s.forgetHeldOut()
	if share, holds := j.heldOutShare(); holds {
		s.HeldOutExamples = max(1, int(share*float64(examples)))
		if s.ValShare == nil {
			s.HeldOutExamples = min(s.HeldOutExamples, mostByDefault)
		}
	}
	if s.HeldOutExamples >= examples {
		return fmt.Errorf("the data has %d example, which validation would take; give more -data, or -val-share 0", examples)
	}
	return nil
}

func (j *job) scoreExamples(heldOut *data.Examples) error {
	s := j.settings
	if heldOut.Len() == 0 {
		if s.ValEvery == 0 {
			return nil
		}
		return errNothingHeldOut
	}
	rows, err := heldOut.InOrder(s.Seq)
	if err != nil {
		return fmt.Errorf("for validation, %w; raise -seq", err)
	}
	j.read.ValTokens = rows.Counts().Trained
	if cuts := dataflags.DescribeCuts(rows.Counts(), s.Seq); cuts != "" {
		j.warn("in validation, " + cuts)
	}
	if s.ValEvery > 0 {
		j.valRows, j.scoredRows = rows, min(s.mostScoredRows(), rows.Len())
		j.read.ScoredTokens = rows.Targets(0, int(j.scoredRows))
	}
	return nil
}

// warnOfCopies counts the held-out examples that are trained on too, as they are where data repeats its records.
func (j *job) warnOfCopies(ctx context.Context, training, heldOut *data.Examples) error {
	if j.valRows == nil || j.settings.ValFingerprint == j.settings.Fingerprint { // The latter has its own warning.
		return nil
	}
	eachSum := func(examples *data.Examples, do func([sha256.Size]byte)) error {
		for i := range examples.Len() {
			e, err := examples.At(i)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			do(sha256.Sum256(tokenfile.Append(nil, e.IDs, 4)))
		}
		return nil
	}
	held, copies := map[[sha256.Size]byte]int{}, 0
	if err := eachSum(heldOut, func(sum [sha256.Size]byte) { held[sum]++ }); err != nil {
		return err
	}
	err := eachSum(training, func(sum [sha256.Size]byte) {
		copies += held[sum]
		delete(held, sum)
	})
	if copies > 0 {
		j.warnf("the training data has a copy of %d of the %d held-out examples, so the validation loss will look too good; remove the repeated records", copies, heldOut.Len())
	}
	return err
}

// firstSeen returns the first example that rows of seq tokens don't drop, cut as they cut it.
func firstSeen(examples *data.Examples, seq int) (e data.Example, err error) {
	for i := 0; err == nil && i < examples.Len() && !slices.Contains(e.Trained, true); i++ {
		e, err = examples.At(i)
		n := min(len(e.IDs), seq+1)
		e = data.Example{IDs: e.IDs[:n], Trained: e.Trained[:n], Prompt: min(e.Prompt, n)}
	}
	return e, err
}

// chooseExamples picks the one to show before the first step, and the prompt for samples to answer.
func (j *job) chooseExamples(training, heldOut *data.Examples) error {
	first, err := firstSeen(training, j.settings.Seq)
	if err != nil {
		return err
	}
	asked := first
	if heldOut.Len() > 0 {
		asked, err = firstSeen(heldOut, j.settings.Seq)
	}
	j.prompt = asked.IDs[:asked.Prompt]

	var shown strings.Builder
	for start := 0; start < len(first.IDs); {
		end := len(first.IDs)
		if n := slices.Index(first.Trained[start:], !first.Trained[start]); n >= 0 {
			end = start + n
		}
		text, decodeErr := j.tokenizer.Decode(first.IDs[start:end])
		err = errors.Join(err, decodeErr)
		if first.Trained[start] {
			fmt.Fprintf(&shown, "⟦%s⟧", text)
		} else {
			shown.Write(text)
		}
		start = end
	}
	spelled := strings.ReplaceAll(shown.String(), "\xff", "<|endoftext|>") // the byte tokenizer's
	j.read.Chats.First = strings.ToValidUTF8(spelled, "\ufffd")
	return err
}
