package sampling

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Options say how a token is chosen. They apply in the order of the fields, as in transformers.
// The zero value is greedy.
type Options struct {
	Temperature float64 // divides the logits; 0 takes the likeliest token
	TopK        int     // keeps the K likeliest tokens; 0 keeps all
	TopP        float64 // keeps the fewest likeliest tokens that have this much probability; 0 keeps all
	Seed        uint64
}

func (o Options) check() error {
	switch {
	case !(o.Temperature >= 0) || math.IsInf(o.Temperature, 0):
		return fmt.Errorf("the temperature must be 0 or more, not %v", o.Temperature)
	case o.TopK < 0:
		return fmt.Errorf("top-k must be 0 or more, not %d", o.TopK)
	case !(o.TopP >= 0 && o.TopP <= 1):
		return fmt.Errorf("top-p must be between 0 and 1, not %v", o.TopP)
	}
	return nil
}

// ErrNotFinite reports logits from which no token can be chosen.
var ErrNotFinite = errors.New("the model's output is not finite: its weights are damaged or its training diverged")

// sampler chooses tokens, reusing its lists from one to the next.
type sampler struct {
	Options
	candidates, boundary []candidate
}

type candidate struct {
	id     int32
	logit  float32
	weight float64
}

// byLogit orders candidates from the likeliest down, and equals by id.
func byLogit(a, b candidate) int {
	if a.logit != b.logit {
		return cmp.Compare(b.logit, a.logit)
	}
	return cmp.Compare(a.id, b.id)
}

// pick chooses the token at this position of the text, which with the seed fixes the random draw.
func (s *sampler) pick(logits []float32, position int) (int32, error) {
	best, top := 0, float32(math.Inf(-1))
	for id, logit := range logits {
		if !(logit <= top) {
			if math.IsNaN(float64(logit)) {
				return 0, ErrNotFinite
			}
			best, top = id, logit
		}
	}
	if math.IsInf(float64(top), 0) {
		return 0, ErrNotFinite
	}
	if s.Temperature == 0 {
		return int32(best), nil
	}
	total := s.filter(logits, top)
	left := uniform(s.Seed, position) * total
	for _, c := range s.candidates {
		left -= c.weight
		if left < 0 {
			return c.id, nil
		}
	}
	return int32(best), nil // rounding left a remainder
}

// filter fills s.candidates with the tokens that may be drawn, and returns their total weight.
func (s *sampler) filter(logits []float32, top float32) (total float64) {
	s.candidates = slices.Grow(s.candidates[:0], len(logits))[:len(logits)]
	for id, logit := range logits {
		s.candidates[id] = candidate{int32(id), logit, 1}
	}
	if s.TopK > 0 && s.TopK < len(logits) {
		s.keepTop(top, float64(s.TopK))
	}
	for i, c := range s.candidates {
		weight := math.Exp((float64(c.logit) - float64(top)) / s.Temperature)
		s.candidates[i].weight = weight
		total += weight
	}
	if s.TopP > 0 && s.TopP < 1 {
		total = s.keepTop(top, s.TopP*total)
	}
	return total
}

// keepTop keeps the fewest likeliest candidates whose weights add up to need, and returns
// their sum. A histogram of the logits finds where the cut falls, so only one bin is sorted.
func (s *sampler) keepTop(top float32, need float64) (kept float64) {
	const bins, binsPerUnit = 2048, 32
	bin := func(c candidate) int {
		if gap := (top - c.logit) * binsPerUnit; gap < bins {
			return int(gap)
		}
		return bins - 1
	}
	var weights [bins]float64
	for _, c := range s.candidates {
		weights[bin(c)] += c.weight
	}
	cut := 0
	for ; cut < bins-1 && kept+weights[cut] < need; cut++ {
		kept += weights[cut]
	}
	above := s.candidates[:0]
	s.boundary = s.boundary[:0]
	for _, c := range s.candidates {
		if b := bin(c); b < cut {
			above = append(above, c)
		} else if b == cut {
			s.boundary = append(s.boundary, c)
		}
	}
	slices.SortFunc(s.boundary, byLogit)
	for _, c := range s.boundary {
		above = append(above, c)
		kept += c.weight
		if kept >= need {
			break
		}
	}
	s.candidates = above
	return kept
}

// uniform returns a number in [0, 1) that depends on seed and counter alone.
func uniform(seed uint64, counter int) float64 {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	binary.LittleEndian.PutUint64(key[8:], uint64(counter))
	return float64(rand.NewChaCha8(key).Uint64()>>11) / (1 << 53)
}
