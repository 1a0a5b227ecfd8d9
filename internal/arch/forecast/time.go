package forecast

import (
	"math"
	"time"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/nn"
)

const (
	productShare    = 0.8 // of a pass's time
	memoryPerSecond = 20e9
	diskPerSecond   = 2e9
	updateBytes     = 32 // read and written for each parameter
)

// StepTime roughly forecasts an update, from a brief timing of one replica's matrix products.
// It leaves out the network.
func StepTime(w Workload, memory Memory, engine *cpu.Engine) time.Duration {
	seconds := float64(w.Accum)*passOf(w).flops/productSpeed(w, engine)/productShare + 2*float64(memory.Disk)/diskPerSecond
	if model, err := w.Model.Build(); err == nil {
		seconds += updateBytes * float64(nn.Count(w.Model.Stored(model))) / memoryPerSecond
	}
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(seconds, century) * float64(time.Second))
}

// productSpeed returns the operations a second of a product like the model's.
func productSpeed(w Workload, engine *cpu.Engine) float64 {
	const rounds = 6
	rows, width := min(w.Batch*w.Seq, 256), min(w.Model.Sizes().Width, 768)
	matrix := func(rows, cols int) cpu.Matrix[float32] {
		return cpu.RowMajor(make([]float32, rows*cols), rows, cols)
	}
	x, weights, y := matrix(rows, width), matrix(3*width, width), matrix(rows, 3*width)
	best := time.Duration(math.MaxInt64)
	for range rounds {
		began := time.Now()
		cpu.Multiply(engine, y, x, weights.T(), cpu.Epilogue[float32]{})
		best = min(best, time.Since(began))
	}
	return 6 * float64(rows*width*width) / max(best, time.Microsecond).Seconds()
}
