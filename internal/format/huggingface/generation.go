package huggingface

import "fmt"

// Sampling is what a generation_config.json says of how to choose tokens. What it doesn't say is nil.
type Sampling struct {
	Sample      *bool    `json:"do_sample"`
	Temperature *float64 `json:"temperature"`
	TopK        *int     `json:"top_k"`
	TopP        *float64 `json:"top_p"`
}

// ParseSampling reads a generation_config.json.
func ParseSampling(text []byte) (Sampling, error) {
	var s Sampling
	switch err := ParseJSON(text, &s); {
	case err != nil:
		return Sampling{}, err
	case s.Temperature != nil && *s.Temperature < 0:
		return Sampling{}, fmt.Errorf("temperature is %v; make it 0 or more", *s.Temperature)
	case s.TopP != nil && (*s.TopP < 0 || *s.TopP > 1):
		return Sampling{}, fmt.Errorf("top_p is %v; make it from 0 to 1", *s.TopP)
	}
	if s.TopK != nil && *s.TopK < 0 { // vLLM writes -1 for all
		s.TopK = new(0)
	}
	if s.TopP != nil && *s.TopP == 0 { // transformers always keeps one token
		s.TopK, s.TopP = new(1), nil
	}
	return s, nil
}
