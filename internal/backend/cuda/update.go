package cuda

import (
	"encoding/binary"
	"math"
	"runtime"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// part is the kernels' Part.
type part struct {
	Weights, Gradient driver.Pointer
	State             [2]driver.Pointer
	N, FirstPiece     int64
	Settings          [10]float32
}

// sendParts numbers the pieces of the parts, and puts those that have any on the GPU.
func (g *gpu) sendParts(parts []part) (table buffer, count, pieces int) {
	var packed []byte
	for _, p := range parts {
		if p.FirstPiece = int64(pieces); p.N > 0 {
			packed, _ = binary.Append(packed, binary.LittleEndian, p) // It has a fixed size.
			count, pieces = count+1, pieces+ceilDiv(int(p.N), backend.Piece)
		}
	}
	table = g.temp(array.Int32, len(packed)/4)
	g.upload(g.pointer(table), packed)
	return table, count, pieces
}

// SumSquares gives NaNs after a failure, which Wait reports.
func (m arithmetic) SumSquares(buffers []buffer) []float64 {
	defer m.writing()()
	parts := make([]part, len(buffers))
	for i, b := range buffers {
		parts[i] = part{Gradient: m.pointer(b), N: int64(b.Len())}
	}
	table, count, pieces := m.sendParts(parts)
	onGPU, sums := m.temp(array.Float64, pieces), make([]float64, pieces)
	m.launch("sumSquares", pieces, warp, onGPU, table, count)
	if m.failure == nil && pieces > 0 {
		m.check(m.device.Download(array.Wrap(sums).Bytes(), m.pointer(onGPU)))
	}
	for i := 0; i < pieces && m.failure != nil; i++ {
		sums[i] = math.NaN()
	}
	return sums
}

func update[S any](g *gpu, kernel string, updates []backend.Update[S], settings func(S) []float64) {
	parts, longest := make([]part, len(updates)), 0
	var outputs []buffer
	for i, u := range updates {
		parts[i] = part{Weights: g.pointer(u.Weights), Gradient: g.pointer(u.Gradient), N: int64(u.Gradient.Len())}
		for j, state := range u.State {
			parts[i].State[j] = g.pointer(state)
		}
		for j, value := range settings(u.Settings) {
			parts[i].Settings[j] = float32(value)
		}
		outputs, longest = append(append(outputs, u.Weights), u.State...), max(longest, u.Gradient.Len())
	}
	defer g.writing(outputs...)()
	runtime.KeepAlive(updates) // Until the lock is taken, a cleanup could free a gradient.
	table, count, pieces := g.sendParts(parts)
	g.launch(kernel, pieces, threadsFor(longest/16, 512), table, count)
}

func (m arithmetic) AdamW(updates []backend.Update[backend.AdamW]) {
	update(m.gpu, "adamW", updates, func(h backend.AdamW) []float64 {
		rate, rootScale := h.Corrected()
		return []float64{h.GradScale, 1 - h.Rate*h.Decay, h.Beta1, 1 - h.Beta1, h.Beta2, 1 - h.Beta2, rate, rootScale, h.Epsilon}
	})
}

func (m arithmetic) SGD(updates []backend.Update[backend.SGD]) {
	update(m.gpu, "sgd", updates, func(h backend.SGD) []float64 {
		return []float64{h.GradScale, h.Decay, h.Momentum, h.Rate, float64(oneIf(h.Nesterov))}
	})
}
