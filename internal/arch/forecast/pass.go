package forecast

import (
	"cmp"
	"math"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/arch"
)

// pass describes one replica's forward and backward. Sizes are in floats.
type pass struct {
	saved   float64 // what all blocks keep for backward
	working float64 // the rest of the pool at its fullest
	flops   float64
}

func passOf(w Workload) pass {
	if w.Model.Kind == arch.GRU {
		return gruPass(w)
	}
	return transformerPass(w)
}

func transformerPass(w Workload) pass {
	m := w.Model
	tokens, width, layers := float64(w.Batch)*float64(w.Seq), float64(m.Width), float64(m.Layers)
	mlp := float64(cmp.Or(m.MLPWidth, 4*m.Width))

	// A block keeps its input, the middle of the stream, both normalized, QKV, attention's output, and the MLP's
	// middle before GELU. Its backward holds that after GELU too, the gradients of both, and a few of the stream.
	block, gradients := tokens*(8*width+mlp), tokens*(3*mlp+3*width)
	if m.ExactGELU { // which is kept, not computed again
		block, gradients = block+tokens*mlp, gradients-tokens*mlp
	}
	head := headOf(tokens, width, float64(m.Vocab))
	p := pass{saved: layers * block, working: head.working + gradients}

	if m.Sparse() {
		p.working += patternsOf(w, width*mlp)
	}

	forward := 2 * tokens * layers * (4*width*width + 2*width*mlp*min(1, sparseCost*cmp.Or(m.Density, 1)) + float64(w.Seq)*width)
	p.flops = 3*forward + head.flops
	if w.Recompute {
		p.saved, p.working, p.flops = layers*tokens*width, p.working+block, p.flops+forward
	}
	return p
}

// patternsOf is what sparse matrices of that dense size need besides their values.
func patternsOf(w Workload, matrix float64) float64 {
	const indexPerBlock = 4 // its column, and its entries by row and by column
	m := w.Model
	places := 2 * float64(m.Layers) * matrix / float64(m.Block*m.Block)
	size := indexPerBlock * m.Density * places
	if w.Regrows { // a score for every place, and copies of the one matrix at work
		size += places + (4+8*m.Density)*matrix
	}
	return size
}

// sparseCost is about how much slower a stored weight is in a sparse matrix than in a dense one.
const sparseCost = 1.5

func gruPass(w Workload) pass {
	m := w.Model
	tokens, width, layers := float64(w.Batch)*float64(w.Seq), float64(m.Width), float64(m.Layers)
	head := headOf(tokens, width, float64(m.Vocab))

	// A layer keeps its input, its previous state and four gate values, which backward overwrites. Its weights are packed.
	layer, gradients := tokens*6*width, tokens*width/2+9*width*width
	forward := 2 * tokens * layers * 6 * width * width
	p := pass{saved: layers * layer, working: head.working + gradients, flops: 3*forward + head.flops}
	if w.Recompute {
		p.saved, p.working, p.flops = layers*tokens*width, p.working+layer-tokens*width, p.flops+forward
	}
	return p
}

// headOf follows autograd's LinearCrossEntropy, which keeps the logits' gradient or the two that follow from it.
func headOf(tokens, width, vocab float64) pass {
	count := func(n float64) int { return int(min(n, math.MaxInt32)) }
	p := pass{working: 2*tokens*width + tokens*vocab, flops: 6 * tokens * width * vocab}
	if !backend.KeepsLogits(count(tokens), count(width)) {
		p.working = 3*tokens*width + vocab*width + float64(backend.LogitChunk(count(tokens), count(width), count(vocab)))*vocab
	}
	return p
}
