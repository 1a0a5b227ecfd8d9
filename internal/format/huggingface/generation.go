package huggingface

import (
	"cmp"
	"fmt"
)

// Sampling is what a generation_config.json says of how to choose tokens. What it doesn't say is nil.
type Sampling struct {
	Sample            *bool    `json:"do_sample"`
	RepetitionPenalty *float64 `json:"repetition_penalty"`
	Temperature       *float64 `json:"temperature"`
	TopK              *int     `json:"top_k"`
	TopP              *float64 `json:"top_p"`
	MinP              *float64 `json:"min_p"`
}

// Over returns s, with what it doesn't say taken from a generation_config.json.
// Only the values that are taken must be valid, and one that needs none isn't read.
func (s Sampling) Over(text []byte) (Sampling, error) {
	greedy := s.Temperature != nil && *s.Temperature == 0
	if s.RepetitionPenalty != nil && (greedy || s.Temperature != nil && s.TopK != nil && s.TopP != nil && s.MinP != nil) {
		return s, nil
	}
	var own Sampling
	if err := ParseJSON(text, &own); err != nil {
		return Sampling{}, err
	}
	if greedy {
		own = Sampling{RepetitionPenalty: own.RepetitionPenalty}
	}
	switch {
	case s.RepetitionPenalty == nil && own.RepetitionPenalty != nil && *own.RepetitionPenalty <= 0:
		return Sampling{}, fmt.Errorf("repetition_penalty is %v; make it above 0", *own.RepetitionPenalty)
	case s.Temperature == nil && own.Temperature != nil && *own.Temperature < 0:
		return Sampling{}, fmt.Errorf("temperature is %v; make it 0 or more", *own.Temperature)
	case s.TopP == nil && own.TopP != nil && (*own.TopP < 0 || *own.TopP > 1):
		return Sampling{}, fmt.Errorf("top_p is %v; make it from 0 to 1", *own.TopP)
	case s.MinP == nil && own.MinP != nil && (*own.MinP < 0 || *own.MinP > 1):
		return Sampling{}, fmt.Errorf("min_p is %v; make it from 0 to 1", *own.MinP)
	}
	if own.TopK != nil && *own.TopK < 0 { // vLLM writes -1 for all
		own.TopK = new(0)
	}
	if own.TopP != nil && *own.TopP == 0 { // transformers always keeps one token
		own.TopK, own.TopP = new(1), nil
	}
	return Sampling{
		cmp.Or(s.Sample, own.Sample), cmp.Or(s.RepetitionPenalty, own.RepetitionPenalty),
		cmp.Or(s.Temperature, own.Temperature), cmp.Or(s.TopK, own.TopK), cmp.Or(s.TopP, own.TopP), cmp.Or(s.MinP, own.MinP),
	}, nil
}
