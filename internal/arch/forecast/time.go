package forecast

import (
	"math"
	"time"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/nn"
)

const (
	diskPerSecond = 2e9
	busPerSecond  = 10e9 // between the host and a GPU
	updateBytes   = 32   // read and written for each parameter
)

// A processor is what a timing needs to know of one.
type processor struct {
	productShare    float64 // of a pass's time
	memoryPerSecond float64
	rows, width     int // enough for its full speed
	queued          int // products between two waits
}

// StepTime roughly forecasts an update, from a brief timing of one replica's matrix products.
// It leaves out the network.
func StepTime(w Workload, memory Memory, runtime *compute.Runtime) (time.Duration, error) {
	p, on := processor{0.8, 20e9, 256, 768, 1}, backend.Backend(runtime.CPU())
	if runtime.OnDevice() && !w.Model.Config.RowLimit().Recurrent {
		p, on = processor{0.5, 500e9, 8192, 2048, 4}, runtime.For(array.Float32)
	}
	speed, err := p.productSpeed(w, on)
	seconds := float64(w.Accum)*passOf(w).flops/speed/p.productShare + 2*float64(memory.Disk)/diskPerSecond + 2*float64(memory.Offloaded)/busPerSecond
	if model, err := w.Model.Build(); err == nil {
		seconds += updateBytes * float64(nn.Count(w.Model.Stored(model))) / p.memoryPerSecond
	}
	if width := float64(w.Model.Sizes().Width); w.Muon { // as much as a pass over three tokens a channel, without attention
		seconds += 3 * float64(w.Model.Sizes().Layers) * w.Model.Config.BlockCost(3*width, 0).Flops / speed / p.productShare
	}
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(seconds, century) * float64(time.Second)), err
}

// productSpeed returns the operations a second of a product like the model's.
func (p processor) productSpeed(w Workload, on backend.Backend) (speed float64, err error) {
	const rounds = 6
	rows, width := min(w.Batch*w.Seq, p.rows), min(w.Model.Sizes().Width, p.width)
	matrix := func(rows, cols int) backend.Matrix {
		return backend.RowMajor(on.Alloc(array.Float32, rows*cols), rows, cols)
	}
	x, weights, y := matrix(rows, width), matrix(3*width, width), matrix(rows, 3*width)
	best := time.Duration(math.MaxInt64)
	for range rounds {
		began := time.Now()
		for range p.queued {
			on.Math(array.Float32).Multiply(y, x, weights.T(), backend.Buffer{}, false)
		}
		err = on.Wait() // A failure is final, so the last round has it.
		best = min(best, time.Since(began))
	}
	return 6 * float64(p.queued) * float64(rows*width) * float64(width) / max(best, time.Microsecond).Seconds(), err
}
