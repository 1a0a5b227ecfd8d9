package forecast

import (
	"math"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/backend"
)

// pass describes one replica's forward and backward. Sizes are in floats.
type pass struct {
	saved   float64 // what all blocks keep for backward
	working float64 // the rest of the pool at its fullest
	flops   float64
}

func passOf(w Workload) pass {
	sizes := w.Model.Sizes()
	tokens, width, layers := float64(w.Batch)*float64(w.Seq), float64(sizes.Width), float64(sizes.Layers)
	block, head := w.Model.Config.BlockCost(tokens, float64(w.Seq)), headOf(tokens, width, float64(sizes.Vocab), w.Model.HasAdapter())
	p := pass{saved: layers * block.Saved, working: head.working + block.Backward}
	forward := layers * block.Flops

	if config, ok := w.Model.Config.(arch.Sparsifiable); ok && w.Model.Sparse() {
		perBlock, hidden := config.MLP()
		matrices, matrix := layers*float64(len(perBlock)), width*float64(hidden)
		p.working += patternsOf(w, matrices, matrix)
		forward -= 2 * tokens * matrices * matrix * (1 - min(1, sparseCost*w.Model.Density))
	}

	p.flops = 3*forward + head.flops
	if w.Model.HasAdapter() { // The base's matrices get no gradient, which is one product of three.
		p.flops = 2*forward + 2*head.flops/3
	}
	if w.Muon { // Its update holds three copies of a matrix, which is about 4×width², and two squares.
		p.working += 14 * width * width
	}
	if w.Recompute {
		p.saved, p.working, p.flops = layers*tokens*width, p.working+block.Recomputed, p.flops+forward
	}
	return p
}

// patternsOf is what that many sparse matrices, each of that dense size, need besides their values.
func patternsOf(w Workload, matrices, matrix float64) float64 {
	const indexPerBlock = 4 // its column, and its entries by row and by column
	m := w.Model
	places := matrices * matrix / float64(m.Block*m.Block)
	size := indexPerBlock * m.Density * places
	if w.Regrows { // a score for every place, and copies of the one matrix at work
		size += places + (4+8*m.Density)*matrix
	}
	return size
}

// sparseCost is about how much slower a stored weight is in a sparse matrix than in a dense one.
const sparseCost = 1.5

// headOf follows autograd's LinearCrossEntropy, which keeps the logits' gradient or the two that follow from it.
func headOf(tokens, width, vocab float64, frozen bool) pass {
	p := pass{working: 2*tokens*width + tokens*vocab, flops: 6 * tokens * width * vocab}
	if !backend.KeepsLogits(clamp(tokens), clamp(width)) {
		p.working = 3*tokens*width + logitChunk(tokens, width, vocab)
		if !frozen {
			p.working += vocab * width
		}
	}
	return p
}

// logitChunk is how many logits a head that doesn't keep them makes at a time.
func logitChunk(tokens, width, vocab float64) float64 {
	return float64(backend.LogitChunk(clamp(tokens), clamp(width), clamp(vocab))) * vocab
}

func clamp(n float64) int { return int(min(n, math.MaxInt32)) }

// ScoringBytes is about what the activations take in a pass that only computes the loss.
// It holds one block's at a time, about as many as that block's backward would, and a chunk of the logits.
func ScoringBytes(model arch.Recipe, batch, seq int) int64 {
	sizes, tokens := model.Sizes(), float64(batch)*float64(seq)
	block := model.Config.BlockCost(tokens, float64(seq))
	return bytesOf(block.Saved + block.Backward + logitChunk(tokens, float64(sizes.Width), float64(sizes.Vocab)))
}
