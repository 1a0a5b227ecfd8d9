package trainjob

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/text/rowset"
	"github.com/gradus-ml/gradus/trainer"
)

// rows is a stream that knows the length of its epoch.
type rows interface {
	trainer.Rows
	Len() int64
}

// resolveValidation turns validation off if nothing is held out, and refuses flags that could then do nothing.
func (j *job) resolveValidation() error {
	s := &j.settings
	if j.given("val-share") && len(s.ValData) > 0 {
		return cli.Usagef("-val-share holds out a part of -data, and this run validates on -val-data: leave out one of them")
	}
	if j.given("val-share") && *s.ValShare == 0 {
		if j.given("val-every") && s.ValEvery > 0 {
			return cli.Usagef("-val-share 0 leaves nothing to validate on: leave out -val-every, or hold something out")
		}
		s.ValEvery = 0
	}
	if j.given("patience") && s.Patience > 0 && s.ValEvery == 0 {
		return cli.Usagef("-patience counts validations, and this run has none: leave it out, or turn validation on")
	}
	return nil
}

// chooseHeldOut sets how much of the corpus is kept from training. That stays while the data
// does: other tokens would reorder all rows, and the model has been trained on them.
func (j *job) chooseHeldOut(corpus *data.Corpus) error {
	const mostByDefault = 1 << 20
	s, tokens := &j.settings, corpus.Len()
	if j.saved != nil && (!j.dataChanged() || s.keepsBlocks(corpus)) {
		return j.checkSameShare()
	}
	s.forgetHeldOut()
	share, holds := j.heldOutShare()
	if !holds {
		return nil
	}
	want := share * float64(tokens)
	if s.ValShare == nil {
		want = min(want, mostByDefault)
	}
	s.HeldOut = max(1, int64(want)/int64(s.Seq)) * int64(s.Seq)
	// llm.c reads whole files in its own order. A run that had a tail has at least not seen that.
	if s.Preset == PresetLLMC || j.wasMisread && j.saved.HeldOut > 0 {
		s.HeldOut++
		return nil
	}
	s.HeldOutSeq, s.HeldOutOf = s.Seq, tokens
	if s.checkSize(tokens) == nil {
		s.HeldOutSum = s.sumOfBlocks(corpus)
	}
	return nil
}

func (j *job) checkSameShare() error {
	if j.given("val-share") && (j.saved.ValShare == nil || *j.saved.ValShare != *j.settings.ValShare) {
		return cli.Usagef("a resumed run keeps its held-out part: leave out -val-share, or start a new run with -ckpt %s", cli.Quote(j.Resume))
	}
	return nil
}

func (s *Settings) forgetHeldOut() {
	s.HeldOut, s.HeldOutSeq, s.HeldOutOf, s.HeldOutSum, s.HeldOutExamples, s.DataVersion = 0, 0, 0, "", 0, dataVersion
}

// heldOutShare returns how much of the data is to be set apart now, if any.
func (j *job) heldOutShare() (share float64, holds bool) {
	s := j.settings
	share = *cmp.Or(s.ValShare, new(0.1))
	if len(j.valInputs) > 0 || s.ValShare == nil && s.ValEvery == 0 || share == 0 {
		return 0, false
	}
	if j.saved != nil {
		j.warn("the run may have trained on some of what is now held out, which makes validation losses too low: -val-data can name unseen text")
	}
	return share, true
}

// blocks divides a corpus, which may have grown since the blocks were laid over it.
func (s Settings) blocks(tokens int64) (trained, heldOut []rowset.Span) {
	trained, heldOut = rowset.HoldOut(s.HeldOutOf, s.HeldOut/int64(s.HeldOutSeq), s.HeldOutSeq)
	trained[len(trained)-1].End = tokens - 1
	return trained, heldOut
}

// keepsBlocks reports whether changed data still has the held-out tokens in their places, as after an addition at its end.
func (s Settings) keepsBlocks(corpus *data.Corpus) bool {
	return s.HeldOutSeq > 0 && corpus.Len() >= s.HeldOutOf && s.sumOfBlocks(corpus) == s.HeldOutSum
}

// sumOfBlocks returns a checksum of each held-out block's first row.
func (s Settings) sumOfBlocks(corpus *data.Corpus) string {
	_, blocks := s.blocks(corpus.Len())
	sum, row := crc32.NewIEEE(), make([]int32, s.HeldOutSeq+1)
	for _, block := range blocks {
		_ = corpus.Read(row, block.Start) // Training reports what can't be read.
		_ = binary.Write(sum, binary.LittleEndian, row)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// makeRows divides the data, and cuts it into rows. Without validation data of its own, validation is nil.
func (j *job) makeRows(training, validation *data.Corpus) error {
	if err := j.chooseHeldOut(training); err != nil {
		return err
	}
	s := j.settings
	if err := s.checkSize(training.Len()); err != nil {
		return err
	}
	if s.HeldOutOf > training.Len() {
		return fmt.Errorf("%s held out blocks of %d tokens, and the data has only %d", j.Resume, s.HeldOutOf, training.Len())
	}
	j.read.TrainTokens, j.read.ValTokens = training.Len()-s.HeldOut, s.HeldOut
	trained, heldOut := rowset.Whole(j.read.TrainTokens), training
	var scored []rowset.Span
	if s.HeldOutSeq > 0 {
		trained, scored = s.blocks(training.Len())
		j.read.Blocks = len(scored)
	} else if s.HeldOut > 0 {
		training, heldOut = training.Slice(0, j.read.TrainTokens), training.Slice(j.read.TrainTokens, training.Len())
		scored = rowset.Whole(s.HeldOut)
	}
	if validation != nil {
		heldOut, scored, j.read.ValTokens = validation, rowset.Whole(validation.Len()), validation.Len()
	}
	if err := j.makeTrainingRows(training, trained); err != nil {
		return dataflags.Explain(err)
	}
	if err := j.makeValidationRows(heldOut, scored); err != nil {
		return err
	}
	if len(scored) > 0 {
		heldOut = heldOut.Slice(scored[0].Start, heldOut.Len())
	}
	return j.choosePrompt(heldOut)
}

// checkSize sees that a corpus has one update beside what is held out.
func (s Settings) checkSize(tokens int64) error {
	need := int64(s.rows())*int64(s.Seq) + 1
	switch {
	case tokens-s.HeldOut >= need:
		return nil
	case s.HeldOut == 0:
		return dataflags.Explain(&data.TooSmallError{Have: tokens, Need: need})
	}
	return fmt.Errorf("the data has %d tokens, and an update needs %d beside the %d that are held out; "+
		"give more -data, lower -batch or -seq, or hold out less with -val-share", tokens, need, s.HeldOut)
}

func (j *job) makeTrainingRows(corpus *data.Corpus, trained []rowset.Span) (err error) {
	switch s := j.settings; {
	case s.Preset == PresetLLMC:
		j.rows, err = corpus.LLMC(s.Seq, data.LLMCOptions{Batch: s.rows(), Shuffle: true})
	case s.DataVersion == 0:
		j.rows, err = corpus.Shuffled(s.Seq, s.Seed)
	case s.ShiftedRows:
		j.rows = rowset.Shifted(corpus, trained, s.Seq, s.Seed)
	default:
		j.rows = rowset.Shuffled(corpus, trained, s.Seq, s.Seed)
	}
	return err
}

var errNothingHeldOut = errors.New("the run trains on all its data, so it has none to validate on: give -val-data")

func (s Settings) mostScoredRows() int64 {
	if s.ValBatches < 0 {
		return math.MaxInt64
	}
	return int64(s.ValBatches) * int64(s.rows())
}

func (j *job) makeValidationRows(corpus *data.Corpus, scored []rowset.Span) error {
	s := j.settings
	switch {
	case s.ValEvery == 0:
		return nil
	case len(scored) == 0:
		return errNothingHeldOut
	case corpus.Len() < 2:
		return fmt.Errorf("%w: give more -val-data", &data.TooSmallError{Have: corpus.Len(), Need: 2})
	}
	most := s.mostScoredRows()
	if s.DataVersion == 0 || s.Preset == PresetLLMC { // These score the first rows.
		j.valRows = rowset.Spread(corpus, scored, s.Seq, math.MaxInt64)
	} else {
		j.valRows = rowset.Spread(corpus, scored, s.Seq, most)
	}
	j.scoredRows = min(most, j.valRows.Len())
	j.read.ScoredTokens = min(j.scoredRows*int64(s.Seq), j.read.ValTokens)
	return nil
}
