package nn

import "github.com/gradus-ml/gradus/tensor"

// Batch is rows of tokens for a language model. All its tensors are int32 [rows, length].
type Batch struct {
	Inputs, Targets *tensor.Tensor
	// Positions, unless nil, has each input's place in its sequence. Otherwise a row counts from 0.
	Positions *tensor.Tensor
	// Segments, unless nil, divides the rows into sequences that don't see each other: each run of equal numbers is one.
	Segments *tensor.Tensor
	// Trained, unless 0, is how many targets the loss is the mean of: those that are not autograd.IgnoredTarget.
	Trained int64
}
