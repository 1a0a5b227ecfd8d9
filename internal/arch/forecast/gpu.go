package forecast

import (
	"math"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/nn"
)

const (
	// These two are allowances, not measurements.
	driverBytes = 512 * mebibyte // of the host, for NVIDIA's libraries and pinned memory
	linkBytes   = 256 * mebibyte // of a card, for NCCL

	poolWaste = 1.0 / 16 // The pool rounds a size up by at most an eighth.
)

// makeOnGPU fits one replica to its card, and then adds up what the host needs.
func makeOnGPU(w Workload, model arch.Model, start int64) (Memory, error) {
	pass := passOf(w)
	working := pass.working
	if w.Mixed {
		working += narrowedOf(w, model)
	}
	card := space{replicas: 1, shared: driver.WorkspaceBytes, working: bytesOf(working + poolWaste*(working+pass.saved))}
	if w.Replicas > 1 {
		card.shared += linkBytes
	}
	m, err := card.fit(w, model)

	replicas, each := int64(max(w.InProcess, 1)), int64(w.Threads)*threadBytes
	if w.Model.Sparse() || w.Model.Config.RowLimit().Recurrent { // These layers run on the CPU.
		each += bytesOf(pass.saved + pass.working)
	}
	if w.Replicas == 1 && m.StateBudget == 0 || w.Model.HasAdapter() { // What is not placed is loaded on the host, and then moves.
		start = max(start, floatBytes*nn.Count(model))
		if w.Resumes {
			start += 2 * floatBytes * nn.Count(nn.Trainable(model))
		}
	}
	m.GPU, m.Disk = m.Peak, replicas*m.Disk
	if !w.SpillsToDisk {
		m.Offloaded, m.Disk = m.Disk, 0
	}
	m.Peak = processBytes(w) + driverBytes + replicas*(each+start) + m.Offloaded
	return m, err
}

// narrowedOf is the floats that bfloat16 copies take. Few are in use at a time, but the pool keeps some of each size.
func narrowedOf(w Workload, model arch.Model) float64 {
	const flashTile = 64
	sizes := w.Model.Sizes()
	tokens, width, vocab := float64(w.Batch)*float64(w.Seq), float64(sizes.Width), float64(sizes.Vocab)
	logits := tokens * vocab
	if !backend.KeepsLogits(clamp(tokens), clamp(width)) {
		logits = logitChunk(tokens, width, vocab)
	}
	block := max(float64(nn.Count(model))-vocab*width, 0) / float64(sizes.Layers)
	halves := block + vocab*width + logits + w.Model.Config.BlockCost(tokens, float64(w.Seq)).Backward
	if sizes.Vocab%8 != 0 { // Such logits are made aside, in float32.
		halves += 2 * logits
	}
	if heads := float64(sizes.Heads); heads > 0 { // Q, K, V and a gradient, in whole tiles
		tiled := func(n float64) float64 { return flashTile * math.Ceil(n/flashTile) }
		halves += 4 * float64(w.Batch) * heads * tiled(float64(w.Seq)) * tiled(width/heads)
	}
	return halves / 2
}
