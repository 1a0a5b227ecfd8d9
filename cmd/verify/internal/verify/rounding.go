package verify

import (
	"context"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/tensor"
)

// PyTorch on a CPU adds up a softmax's terms in one float32 for each vector
// lane. Over GPT-2's 50,257 terms it drops so many small ones that its
// probabilities sum to 1.00001, and the pretrained model magnifies that until
// some gradients are 0.3% from the true ones, three times our tolerance.
//
// Our sums do not have that error, and the tolerance should not grow to hide it.
// But it can be worked out from the state alone: the state has the logits, and
// its loss shows how they were added. So we compare like with like.

// Rounding is the error with which a reference normalized its softmax.
type Rounding struct {
	Lanes  int       // the number of float32 sums that it kept
	Excess []float32 // for each token, the sum of its probabilities less 1
}

// Mean returns the mean excess.
func (r *Rounding) Mean() float64 {
	sum := 0.0
	for _, excess := range r.Excess {
		sum += float64(excess)
	}
	return sum / float64(len(r.Excess))
}

// lossNoise is how far float32 may put a mean loss from the exact mean of its terms.
const lossNoise = 1.5e-6

// findRounding returns the order of summation that explains a state's loss, or
// nil if exact sums do, or if none does.
func findRounding(ctx context.Context, state *llmc.State) (*Rounding, error) {
	// Scalar code, NEON, AVX2 and AVX-512.
	candidates := []*Rounding{{Lanes: 1}, {Lanes: 4}, {Lanes: 8}, {Lanes: 16}}
	logits, row := state.Logits(), make([]float32, state.Shape.Vocab)
	exactLoss := 0.0
	for _, target := range state.Targets {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := numio.Read(logits, row); err != nil {
			return nil, err
		}
		largest, sum := slices.Max(row), 0.0
		exactLoss += float64(largest) - float64(row[target])
		for i, logit := range row {
			row[i] = float32(math.Exp(float64(logit - largest)))
			sum += float64(row[i])
		}
		exactLoss += math.Log(sum)
		for _, c := range candidates {
			c.Excess = append(c.Excess, float32(sum/sumInLanes(row, c.Lanes)-1))
		}
	}
	// A sum that is too small by some share lowers the loss by that much.
	shortfall := exactLoss/float64(len(state.Targets)) - float64(state.Loss)
	var best *Rounding
	least := min(2*lossNoise, math.Abs(shortfall))
	for _, c := range candidates {
		if miss := math.Abs(c.Mean() - shortfall); miss < least && math.Abs(c.Mean()) > lossNoise {
			best, least = c, miss
		}
	}
	return best, nil
}

func sumInLanes(terms []float32, lanes int) float64 {
	sums := make([]float32, lanes)
	for group := range slices.Chunk(terms, lanes) {
		for lane, term := range group {
			sums[lane] += term
		}
	}
	total := 0.0
	for _, sum := range sums {
		total += float64(sum)
	}
	return total
}

// term has the gradient that the rounding adds to the loss's: each token's
// probabilities, times its excess. logits are [batch, seq, vocabulary].
func (r *Rounding) term(logits *autograd.Var) *autograd.Var {
	logSum := logits.Slice(2, 0, 1).Sub(logits.LogSoftmax(2).Slice(2, 0, 1))
	return logSum.Mul(logits.Tape().Input(tensor.New(r.Excess, logSum.Shape()...))).Mean()
}
