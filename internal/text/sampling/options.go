package sampling

import (
	"errors"
	"fmt"
	"math"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
)

// The most tokens of a text and of an answer, where nobody says. An answer ends by itself.
const (
	TextTokens   = 100
	AnswerTokens = 512
)

// Options say how a token is chosen. They apply in the order of the fields, as in transformers.
// The zero value is greedy.
type Options struct {
	RepetitionPenalty float64 // divides the positive logits of the text's ids, and multiplies the negative; 0 means 1
	Temperature       float64 // divides the logits; 0 takes the likeliest token
	TopK              int     // keeps the K likeliest tokens; 0 keeps all
	TopP              float64 // keeps the fewest likeliest tokens that have this much probability; 0 keeps all
	MinP              float64 // keeps the tokens that are at least this share as likely as the likeliest
	Seed              uint64
}

// Choose sets r's options but the seed: to those given, or else to a model's own, or else to the defaults.
// Several samples, or any setting of the draw, ask for sampling even from a model that is greedy by default.
func (r *Request) Choose(given huggingface.Sampling, own hftokenizer.Files) (err error) {
	if r.Samples > 1 || given.Temperature != nil || given.TopK != nil || given.TopP != nil || given.MinP != nil {
		given.Sample = new(true)
	}
	s := given
	if text, ok := own[hftokenizer.GenerationFile]; ok {
		if s, err = given.Over(text); err != nil {
			return fmt.Errorf("%s: %w", hftokenizer.GenerationFile, err)
		}
	}
	r.Options = Options{
		valueOr(s.RepetitionPenalty, 1), valueOr(s.Temperature, 1), valueOr(s.TopK, 0), valueOr(s.TopP, 1), valueOr(s.MinP, 0), r.Seed,
	}
	if !valueOr(s.Sample, true) {
		r.Temperature = 0
	}
	if r.RepetitionPenalty == 0 || r.TopP == 0 { // which Options would take for 1
		return errors.New("the repetition penalty and top-p must be above 0")
	}
	return nil
}

func valueOr[T any](p *T, otherwise T) T {
	if p == nil {
		return otherwise
	}
	return *p
}

func (o Options) check() error {
	switch {
	case !(o.RepetitionPenalty >= 0) || math.IsInf(o.RepetitionPenalty, 0):
		return fmt.Errorf("the repetition penalty must be above 0, not %v", o.RepetitionPenalty)
	case !(o.Temperature >= 0) || math.IsInf(o.Temperature, 0):
		return fmt.Errorf("the temperature must be 0 or more, not %v", o.Temperature)
	case o.TopK < 0:
		return fmt.Errorf("top-k must be 0 or more, not %d", o.TopK)
	case !(o.TopP >= 0 && o.TopP <= 1):
		return fmt.Errorf("top-p must be between 0 and 1, not %v", o.TopP)
	case !(o.MinP >= 0 && o.MinP <= 1):
		return fmt.Errorf("min-p must be between 0 and 1, not %v", o.MinP)
	}
	return nil
}

func (o Options) penalizes() bool { return o.RepetitionPenalty != 0 && o.RepetitionPenalty != 1 }
