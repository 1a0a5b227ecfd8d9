// Package causal is what the language models share: the loss and, for the transformers, where a
// batch's ids stand in their sequences, and the decoder.
package causal

import (
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// Sequences says where ids stand in their sequences. Without any of it, each row is one, from its start.
type Sequences struct {
	Positions, Segments *autograd.Var // [B, T]
	// Caches hold the positions before, for each row and block. Several rows need Positions.
	Caches [][]*autograd.KeyValueCache
}

// SequencesOf returns those of a batch.
func SequencesOf(tape *autograd.Tape, batch nn.Batch) (at Sequences) {
	if batch.Positions != nil {
		at.Positions = tape.Input(batch.Positions)
	}
	if batch.Segments != nil {
		at.Segments = tape.Input(batch.Segments)
	}
	return at
}

// Span checks the shape of ids, in the model's name. Unless there are Positions, it returns those of each row.
func (s Sequences) Span(model string, ids *autograd.Var, context int) (start, end int) {
	shape := ids.Shape()
	if s.Positions != nil && !slices.Equal(s.Positions.Shape(), shape) {
		panic(&tensor.OpError{Op: model, Shapes: [][]int{shape, s.Positions.Shape()}, Reason: "the positions must have the shape of the ids"})
	}
	if s.Caches != nil {
		start = s.Caches[0][0].Len()
	}
	if len(shape) != 2 || s.Positions == nil && start+shape[1] > context {
		reason := fmt.Sprintf("the ids must be [rows, length], with a length within the context of %d", context)
		panic(&tensor.OpError{Op: model, Shapes: [][]int{shape}, Reason: reason})
	}
	return start, start + shape[1]
}

// Loss is the cross-entropy of what head makes of hidden, as a mean over trained tokens; 0 means these targets.
func Loss(head *nn.Linear, hidden, targets *autograd.Var, trained int64) *autograd.Var {
	if head.Bias != nil { // Someone has added one, which the fused operation can't take.
		return head.Forward(hidden).CrossEntropy(targets, autograd.MeanOver(trained))
	}
	return hidden.LinearCrossEntropy(hidden.Tape().Use(head.Weight), targets, autograd.MeanOver(trained))
}

// BatchLoss is [Loss] for a batch. The head computes only the tokens that are trained, where that saves work.
func BatchLoss(head *nn.Linear, hidden *autograd.Var, batch nn.Batch) *autograd.Var {
	const run = 32 // so that the logits come in few sizes, which the pool can reuse
	tape := hidden.Tape()
	all := tape.Input(batch.Targets)
	if all.DType() != tensor.Int32 || !slices.Equal(all.Shape(), hidden.Shape()[:2]) {
		return Loss(head, hidden, all, batch.Trained) // which says what is wrong
	}
	var rows, targets []int32
	for i, target := range tensor.Values[int32](batch.Targets) {
		if target != autograd.IgnoredTarget {
			rows, targets = append(rows, int32(i)), append(targets, target)
		}
	}
	for len(rows)%run != 0 || len(rows) == 0 {
		rows, targets = append(rows, 0), append(targets, autograd.IgnoredTarget)
	}
	tokens := hidden.Dim(0) * hidden.Dim(1)
	if len(rows) >= tokens {
		return Loss(head, hidden, all, batch.Trained)
	}
	trained := tape.Input(tensor.New(rows)).Embedding(hidden.Reshape(tokens, -1))
	return Loss(head, trained, tape.Input(tensor.New(targets)), batch.Trained)
}

// A Size is one of a config's, with its limits.
type Size struct {
	Name               string
	Value, Least, Most int
}

// CheckSizes reports the first that is outside its limits.
func CheckSizes(sizes []Size) error {
	for _, size := range sizes {
		if size.Value < size.Least || size.Value > size.Most {
			return fmt.Errorf("the %s is %d, and must be from %d to %d", size.Name, size.Value, size.Least, size.Most)
		}
	}
	return nil
}
