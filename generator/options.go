package generator

import (
	"cmp"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/text/sampling"
)

// Options say what to generate. The zero value gives one sample with the model's own settings.
//
// The five pointers apply in their order, as in transformers. One that is nil takes its value from the model's
// generation_config.json, or else has no effect. Set one as in Temperature: new(0.8). A model
// whose file says do_sample: false is greedy, unless Samples, Temperature, TopK, TopP or MinP is set.
type Options struct {
	// MaxTokens is the most to generate; 0 means 100 for a text, and 512 for an answer.
	MaxTokens int
	// Stop ends the text before the first of these to appear in it, wherever the tokens' boundaries fall.
	Stop []string
	// IgnoreEnd goes on after a token that would end the text, which then shows by its spelling.
	IgnoreEnd bool
	// Samples is how many continuations to generate together; 0 means 1. Several can't be greedy.
	Samples int
	// Seed decides the draws: the same seed gives the same text, so vary it to get another.
	Seed uint64

	// RepetitionPenalty divides the logits of the tokens so far, the prompt's too, or multiplies negative ones.
	RepetitionPenalty *float64
	// Temperature divides the logits. 0 is greedy: it takes the likeliest token.
	Temperature *float64
	// TopK keeps that many of the likeliest tokens; 0 keeps all.
	TopK *int
	// TopP keeps the fewest likeliest tokens that together have this probability.
	TopP *float64
	// MinP keeps the tokens that are at least this share as likely as the likeliest.
	MinP *float64
}

func (o Options) request(tokens int, own hftokenizer.Files) (sampling.Request, error) {
	r := sampling.Request{Tokens: cmp.Or(o.MaxTokens, tokens), Samples: o.Samples, Stop: slices.Clone(o.Stop), PastEnd: o.IgnoreEnd}
	r.Seed = o.Seed
	err := r.Choose(huggingface.Sampling{
		RepetitionPenalty: o.RepetitionPenalty, Temperature: o.Temperature, TopK: o.TopK, TopP: o.TopP, MinP: o.MinP,
	}, own)
	return r, err
}
