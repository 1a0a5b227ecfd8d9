package sampling

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

// ErrNotFinite reports logits from which no token can be chosen.
var ErrNotFinite = errors.New("the model's output is not finite: its weights are damaged or its training diverged")

// sampler chooses tokens, reusing its lists from one to the next.
type sampler struct {
	Options
	candidates, boundary []candidate
	penalized            []float32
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

// penalize returns the logits with the repetition penalty on the ids that the text has.
func (s *sampler) penalize(logits []float32, seen map[int32]struct{}) []float32 {
	if len(seen) == 0 {
		return logits
	}
	s.penalized = append(s.penalized[:0], logits...) // Samples share their first logits.
	for id := range seen {
		if int(id) >= len(logits) || math.IsInf(float64(logits[id]), 0) {
			continue
		}
		logit := float64(logits[id])
		if logit < 0 {
			logit *= s.RepetitionPenalty
		} else {
			logit /= s.RepetitionPenalty
		}
		s.penalized[id] = float32(max(min(logit, math.MaxFloat32), -math.MaxFloat32))
	}
	return s.penalized
}

// pick chooses the token at this position of a sample, which with the seed fixes the random draw.
func (s *sampler) pick(logits []float32, sample, position int) (int32, error) {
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
	left := uniform(s.Seed, sample, position) * total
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
		weight := exp((float64(c.logit) - float64(top)) / s.Temperature)
		s.candidates[i].weight = weight
		total += weight
	}
	if s.TopP > 0 && s.TopP < 1 {
		total = s.keepTop(top, s.TopP*total)
	}
	if s.MinP > 0 { // The likeliest has a weight of 1.
		s.candidates, total = slices.DeleteFunc(s.candidates, func(c candidate) bool { return c.weight < s.MinP }), 0
		for _, c := range s.candidates {
			total += c.weight
		}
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

// uniform returns a number in [0, 1) that depends on its arguments alone.
func uniform(seed uint64, sample, position int) float64 {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	binary.LittleEndian.PutUint64(key[8:], uint64(position))
	binary.LittleEndian.PutUint64(key[16:], uint64(sample))
	return float64(rand.NewChaCha8(key).Uint64()>>11) / (1 << 53)
}
