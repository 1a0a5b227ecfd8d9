package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/progress"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// An ending is tokens to be scored after a context. Neither is empty.
type ending struct {
	context, ids []int32
	loss         float64 // the sum over its tokens
}

func (e ending) meanLoss() float64 { return e.loss / float64(len(e.ids)) }

// at returns a token of the context and the ending together.
func (e *ending) at(place int) int32 {
	if place < len(e.context) {
		return e.context[place]
	}
	return e.ids[place-len(e.context)]
}

// A piece is a row of an ending. Its inputs are the tokens from start up to end, and those from scored on predict the ending's.
type piece struct {
	of                 *ending
	start, scored, end int
}

func (p piece) length() int { return p.end - p.start }

// appendPieces drops the oldest tokens that don't fit a row. An ending that is itself too long is scored half a row at a time.
func (e *ending) appendPieces(pieces []piece, seq int) []piece {
	step, last := seq, len(e.context)+len(e.ids)-1
	if len(e.ids) > seq {
		step = (seq + 1) / 2
	}
	for scored := len(e.context) - 1; scored < last; scored += step {
		end := min(scored+step, last)
		pieces = append(pieces, piece{e, max(0, end-seq), scored, end})
	}
	return pieces
}

// scorePieces adds each piece's loss to its ending. The first piece of a pass must be its longest.
func scorePieces(ctx context.Context, env *cli.Env, runtime *tensor.Runtime, recipe arch.Recipe, model arch.Model, passes [][]piece) error {
	bar := progress.New(env.Stderr)
	defer bar.Clear()
	tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
	began := time.Now()
	var sum, count float64
	for done, pieces := range passes {
		p := newPass(pieces)
		var owners []*ending
		losses, err := tape.Predict(ctx, func() (losses *autograd.Var) {
			losses, owners = p.losses(tape, model, recipe.Config.Head(model))
			return losses
		})
		if err != nil {
			return err
		}
		for i, loss := range tensor.Values[float32](losses) {
			owners[i].loss += float64(loss)
			sum += float64(loss)
		}
		if math.IsNaN(sum) || math.IsInf(sum, 0) {
			return fmt.Errorf("the loss of an ending is %v: %s", sum, damagedWeights)
		}
		count += float64(len(p.targets))
		bar.Update(progress.Status{Done: int64(done + 1), Total: int64(len(passes)), Loss: sum / count, TokensPerSecond: count / time.Since(began).Seconds()})
	}
	return nil
}

// A pass is rows of inputs, padded at their ends, and a list of the tokens that are scored.
type pass struct {
	inputs          *tensor.Tensor
	places, targets []int32 // a place counts over all the rows
	owners          []*ending
}

func newPass(pieces []piece) (p pass) {
	length := pieces[0].length()
	inputs := make([]int32, len(pieces)*length)
	for row, piece := range pieces {
		for i := piece.start; i < piece.end; i++ {
			place := row*length + i - piece.start
			inputs[place] = piece.of.at(i)
			if i >= piece.scored {
				p.places, p.targets, p.owners = append(p.places, int32(place)), append(p.targets, piece.of.at(i+1)), append(p.owners, piece.of)
			}
		}
	}
	p.inputs = tensor.New(inputs, len(pieces), length)
	return p
}

// losses returns the summed loss of each run of scored tokens, and whose it is. It holds a chunk of their logits at a time.
func (p pass) losses(tape *autograd.Tape, model arch.Model, head *nn.Linear) (losses *autograd.Var, owners []*ending) {
	hidden := model.Hidden(tape.Input(p.inputs))
	width := hidden.Dim(-1)
	hidden = hidden.Reshape(-1, width)
	size := backend.LogitChunk(len(p.places), width, head.Weight.Shape()[0])
	var chunks []*autograd.Var
	for first := 0; first < len(p.places); first += size {
		last := min(first+size, len(p.places))
		chunks = append(chunks, hidden.Scope(nil, func(hidden *autograd.Var) *autograd.Var {
			logits := head.Forward(tape.Input(tensor.New(p.places[first:last])).Embedding(hidden))
			var sums []*autograd.Var
			for start, end := first, first; start < last; start = end {
				for end < last && p.owners[end] == p.owners[start] {
					end++
				}
				targets := tape.Input(tensor.New(p.targets[start:end]))
				sums = append(sums, logits.Slice(0, start-first, end-first).CrossEntropy(targets, autograd.MeanOver(1)))
				owners = append(owners, p.owners[start])
			}
			return autograd.Stack(0, sums...)
		}))
	}
	return autograd.Concat(0, chunks...), owners
}
