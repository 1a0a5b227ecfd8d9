package tape

import (
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/core/random"
)

// Noise returns the key of the pass's next random values, and the place of its first row in the whole batch.
// Predictions have streams of their own, so that they change nothing in training.
func (c *Call) Noise() (key uint64, firstRow int) {
	t := c.tape
	t.site, t.noisy = t.site+1, true
	if t.training {
		return random.Key(t.options.Seed, t.step, t.site), t.firstRow
	}
	return random.Key(t.options.Seed, t.step, t.site, t.noisyPredictions), t.firstRow
}

// guessStep takes a new tape's step from a weight that it trains, or a new tape for each step would repeat its random numbers.
func (t *Tape) guessStep(p *param.Param) {
	switch {
	case t.stepKnown:
	case t.site == 0:
		t.step = max(t.step, uint64(p.Updates()))
	case t.noisy && t.step == 0 && p.Updates() > 0:
		Fail("Use", nil, "this new tape drew the random values of step 0 for weights that are further on: keep one tape for the run, or call Seek first")
	}
}
