package cuda

import (
	"math/bits"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// bands is the kernels' Bands.
type bands struct{ Middle, Inner, Band, Bands, Width int64 }

// sumBands sums the middle axis with a kernel that takes the sums, the inputs, the bands and add.
// If there are several bands, their sums are summed again.
func (g *gpu) sumBands(kernel string, sums buffer, middle, inner int, add bool, inputs ...any) {
	if sums.Len() == 0 {
		return
	}
	const rowsPerThread = 32
	width := min(1<<bits.Len(uint(inner-1)), warp)
	threads := threadsFor(width*ceilDiv(middle, rowsPerThread), mostThreads)
	band := threads / width * rowsPerThread
	count := max(ceilDiv(middle, band), 1)
	into := sums
	if count > 1 {
		into = g.temp(array.Float32, sums.Len()*count)
	}
	arguments := append(append([]any{into}, inputs...), bands{int64(middle), int64(inner), int64(band), int64(count), int64(width)}, add && count == 1)
	g.launch(kernel, sums.Len()/inner*count*ceilDiv(inner, width), threads, arguments...)
	if count > 1 {
		g.sumBands("sumBands", sums, count, inner, add, into)
	}
}

func (m arithmetic) SumRows(sums, x buffer, add bool) {
	m.SumMiddle(sums, x, x.Len()/max(sums.Len(), 1), sums.Len(), add)
}

func (m arithmetic) SumMiddle(sums, x buffer, middle, inner int, add bool) {
	defer m.writing(sums)()
	m.sumBands("sumBands", sums, middle, inner, add, x)
}

func (m arithmetic) Normalize(n backend.Norm, y, x buffer) {
	defer m.writing(y, n.Stats)()
	m.launchRows("normalize", x, n.Cols, y, x, n.Gain, n.Bias, n.Stats, n.Cols, n.Epsilon, n.RMS)
}

func (m arithmetic) NormalizeGrad(n backend.Norm, dx, dGain, dBias, dy, x buffer, addX bool) {
	defer m.writing(dx, dGain, dBias)()
	rows := x.Len() / max(n.Cols, 1)
	m.sumBands("gainBands", dGain, rows, n.Cols, true, dy, x, n.Stats)
	m.sumBands("sumBands", dBias, rows, n.Cols, true, dy)
	m.launchRows("normalizeGrad", dx, n.Cols, dx, dy, x, n.Gain, n.Stats, n.Cols, n.RMS, addX) // last, since dx may be dy
}

func (m arithmetic) Softmax(y, x buffer, cols int, log bool) {
	defer m.writing(y)()
	m.launchRows("softmax", x, cols, y, x, cols, log)
}

func (m arithmetic) SoftmaxGrad(dx, dy, y buffer, cols int, log, add bool) {
	defer m.writing(dx)()
	m.launchRows("softmaxGrad", y, cols, dx, dy, y, cols, log, add)
}

func (m arithmetic) CrossEntropy(grad, logits buffer, classes int, t backend.Targets, add bool) {
	defer m.writing(grad, t.Sum, t.Mean)()
	losses := m.temp(array.Float64, logits.Len()/max(classes, 1))
	m.launchRows("crossEntropy", logits, classes, grad, losses, logits, t.IDs, t.Count, classes, int(t.Ignore), t.Smoothing)
	m.launch("sumLosses", 1, threadsFor(losses.Len()/8, mostThreads), t.Sum, t.Mean, losses, t.Count, losses.Len(), add)
}
