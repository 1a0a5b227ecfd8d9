package backend

import "math"

// Binary names a function of two values.
type Binary int

// The functions of [Math.Combine].
const (
	Add Binary = iota
	Sub
	Mul
	Div
)

// Func names a function of one value.
type Func int

// The functions of [Math.Map].
const (
	Exp Func = iota
	Log
	Sqrt
	Abs
	ReLU
	GELU // the tanh form, as in GPT-2
	GELUErf
	SiLU
	Sigmoid
	Tanh
	Funcs // their number
)

// Dropout chooses the values to drop. The choice depends on Key, on FirstRow plus a value's row, and
// on its place in that row alone, so a batch gets the same mask however it is divided.
type Dropout struct {
	Rate     float64
	Key      uint64
	FirstRow int
}

// How many values forward saves for backward, for each row. What they mean is up to the back end.
const (
	NormStats    = 3
	SoftmaxStats = 2
)

// Norm describes layer normalization over rows of Cols values, or RMS normalization.
type Norm struct {
	Cols       int
	Epsilon    float64
	RMS        bool
	Gain, Bias Buffer // optional
	Stats      Buffer // [rows, NormStats]
}

// Rotation describes rotary positions for x [tokens, Heads, Size]. Values i and i+Size/2 of a head are a point in a plane.
type Rotation struct {
	Heads, Size int
	Table       Buffer // rows of Size, from [Math.RotaryTable]: one for each token, or fewer that repeat
	Inverse     bool   // turn back, which is the gradient
}

// Attention describes Out = dropout(softmax(Scale·Q·Kᵀ + Mask))·V for every head of a batch.
// A query that sees no key gives zeros.
type Attention struct {
	Batch, Heads, Queries, Keys, Depth, ValueDepth int

	// Group, if above 1, is how many neighbouring heads share one head of K and V.
	Group int

	Q, K, V, Out Heads
	Mask         Heads  // [Batch, Heads, Queries, Keys], optional; its strides may be 0
	Stats        Buffer // SoftmaxStats for each query of each head; left out in inference

	// Segments, optional, is int32 [Batch, Keys], with as many queries as keys. Each run of equal
	// numbers in a row attends to itself alone.
	Segments Buffer

	// ScoreGrads, optional, is [Batch, Heads, Queries, Keys], and only the CPU takes it. AttendGrad sets it to the gradient
	// of the masked scores, but may pass over those that Causal or Segments hide. The CPU's Stats are batch row after row.
	ScoreGrads Heads

	Scale   float64
	Causal  bool    // query i sees the keys up to i+Keys−Queries
	Dropout Dropout // as Drop would treat the weights, with one row for each of the batch
}

// The elements of an int32 tally, for [Math.CountIDs].
const (
	TallyCount    = iota // of the ids that are not ignored
	TallyBad             // how many of those are bad
	TallyFirstBad        // the first such id
	TallySize
)

// IgnoreNone is equal to no id.
const IgnoreNone = math.MinInt64

// Targets holds the right class of each row of logits, and where their loss goes.
type Targets struct {
	IDs       Buffer  // int32
	Ignore    int32   // a row with this id has no loss and no gradient
	Smoothing float64 // the share of each target that is spread evenly over all classes

	Count Buffer // one int32: the divisor of the mean, where 0 means 1
	Sum   Buffer // one float64
	Mean  Buffer // one element
}

// Piece is the elements that an optimizer's sums are grouped by, so that they don't depend on how a parameter is cut.
const Piece = 1 << 14

// Update is the same elements of a parameter's weights, gradient and optimizer state.
type Update[Settings any] struct {
	Settings          Settings
	Weights, Gradient Buffer
	State             []Buffer
}

// AdamW holds the settings of one step. Step counts from 1, and gradients are first multiplied by GradScale.
// Its state is the first and the second moment.
type AdamW struct {
	Rate, Beta1, Beta2, Epsilon, Decay, GradScale float64
	Step                                          int
}

// Corrected returns the rate and the factor of the second moment's root, corrected for the moments' start at 0.
func (h AdamW) Corrected() (rate, rootScale float64) {
	step := float64(h.Step)
	return h.Rate / (1 - math.Pow(h.Beta1, step)), 1 / math.Sqrt(1-math.Pow(h.Beta2, step))
}

// SGD holds the settings of one step. Gradients are first multiplied by GradScale.
// With a Momentum, its state is the velocity.
type SGD struct {
	Rate, Momentum, Decay, GradScale float64
	Nesterov                         bool
}
