package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSoftmax(t *testing.T) { everySetHas(t, softmaxes[float32], softmaxes[float64]) }

func softmaxes[T Float](t *rapid.T, r rig) {
	rng, add := drawSource(t), rapid.Bool().Draw(t, "add")
	rows, cols := drawSize(t, "rows", 0, 5, 23), drawSize(t, "cols", 1, 40, 401)
	n, offset := rows*cols, rapid.SampledFrom([]T{0, 1e4, -1e4}).Draw(t, "offset")
	x, dy := randomValues[T](rng, n), randomValues[T](rng, n)
	for i := range x {
		x[i] = 4*x[i] + offset
	}
	start, wantGrad := destination[T](rng, n, add)
	var want, wantLog []float64
	wantLogGrad := slices.Clone(wantGrad)
	for at := 0; at < n; at += cols {
		p, _ := plainSoftmax(widen(x[at : at+cols]))
		grad := widen(dy[at : at+cols])
		dot, sum := plainDot(p, grad), plainDot(grad, slices.Repeat([]float64{1}, cols))
		for j := range p {
			want, wantLog = append(want, p[j]), append(wantLog, math.Log(p[j]))
			wantGrad[at+j] += p[j] * (grad[j] - dot)
			wantLogGrad[at+j] += grad[j] - p[j]*sum
		}
	}
	y := agreed(t, r, x, func(e *Engine, y []T) { Softmax(e, y, y, cols) })
	near(t, "softmax", y, want, 0)
	near(t, "its gradient", agreed(t, r, start, func(e *Engine, dx []T) { SoftmaxGrad(e, dx, dy, y, cols, add) }), wantGrad, 1)
	y = agreed(t, r, x, func(e *Engine, y []T) { LogSoftmax(e, y, y, cols) })
	near(t, "log softmax", y, wantLog, 1)
	near(t, "its gradient", agreed(t, r, start, func(e *Engine, dx []T) { LogSoftmaxGrad(e, dx, dy, y, cols, add) }), wantLogGrad, 1)
}

func checkCrossEntropy[T Float](t failer, r rig, logits []T, cols int, targets Targets) {
	t.Helper()
	const scale = 0.5
	wantLoss, want := 0.0, make([]float64, len(logits))
	for row, id := range targets.IDs {
		if id == targets.Ignore {
			continue
		}
		x := widen(logits[row*cols:][:cols])
		p, _ := plainSoftmax(x)
		top := slices.Index(x, slices.Max(x))
		for j := range x {
			share := targets.Smoothing / float64(cols)
			if j == int(id) {
				share += 1 - targets.Smoothing
			}
			if share != 0 {
				wantLoss -= share * (x[j] - x[top] + math.Log(p[top]))
			}
			want[row*cols+j] = scale * (p[j] - share)
		}
	}
	n := len(logits)
	for name, op := range map[string]func(e *Engine, grad []T) float64{
		"in place": func(e *Engine, grad []T) float64 {
			copy(grad, logits)
			return CrossEntropy(e, grad, grad, cols, targets, scale)
		},
		"apart": func(e *Engine, grad []T) float64 {
			CrossEntropy(e, grad, logits, cols, targets, scale)
			return CrossEntropy(e, nil, logits, cols, targets, scale)
		},
	} {
		got := agreed(t, r, nans[T](n+1), func(e *Engine, out []T) { out[n] = T(op(e, out[:n])) })
		near(t, name+": gradient", got[:n], want, 0.1)
		near(t, name+": loss", got[n:], []float64{wantLoss}, 1)
	}
}

func TestCrossEntropy(t *testing.T) { everySetHas(t, crossEntropy[float32], crossEntropy[float64]) }

func crossEntropy[T Float](t *rapid.T, r rig) {
	rng, rows, cols := drawSource(t), drawSize(t, "rows", 0, 5, 23), drawSize(t, "cols", 1, 40, 401)
	targets := Targets{Ignore: -1, Smoothing: rapid.SampledFrom([]float64{0, 0.1}).Draw(t, "smoothing")}
	for range rows {
		targets.IDs = append(targets.IDs, int32(rng.IntN(cols+1)-1))
	}
	logits, spread := randomValues[T](rng, rows*cols), rapid.SampledFrom([]T{1, 8, 1e4}).Draw(t, "spread")
	for i := range logits {
		logits[i] *= spread
		if targets.Smoothing == 0 && rng.IntN(8) == 0 && int(targets.IDs[i/cols]) != i%cols {
			logits[i] = T(math.Inf(-1))
		}
	}
	checkCrossEntropy(t, r, logits, cols, targets)
}

func TestCrossEntropyOverAVocabulary(t *testing.T) {
	everySet(t, crossEntropyOverAVocabulary[float32], crossEntropyOverAVocabulary[float64])
}

func crossEntropyOverAVocabulary[T Float](t *testing.T, r rig) {
	const cols = 50257
	logits, targets := randomValues[T](rand.New(rand.NewPCG(1, 2)), 2*cols), Targets{IDs: []int32{0, cols - 1}, Ignore: -1}
	checkCrossEntropy(t, r, logits, cols, targets)
	logits[cols+5] = T(math.NaN())
	if loss := CrossEntropy(r[0], nil, logits, cols, targets, 1); !math.IsNaN(loss) {
		t.Errorf("a NaN logit gave a loss of %v", loss)
	}
}

// plainNormalize returns a row with unit scale, before gain and bias, and the scale that it had.
func plainNormalize(x []float64, rms bool, epsilon float64) (unit []float64, deviation float64) {
	n, mean := float64(len(x)), 0.0
	if !rms {
		mean = plainDot(x, slices.Repeat([]float64{1}, len(x))) / n
	}
	for _, v := range x {
		unit = append(unit, v-mean)
	}
	deviation = math.Sqrt(plainDot(unit, unit)/n + epsilon)
	for j := range unit {
		unit[j] /= deviation
	}
	return unit, deviation
}

func TestNormalize(t *testing.T) { everySetHas(t, normalizes[float32], normalizes[float64]) }

func normalizes[T Float](t *rapid.T, r rig) {
	rng, add := drawSource(t), rapid.Bool().Draw(t, "add")
	rows, cols := drawSize(t, "rows", 0, 5, 61), drawSize(t, "cols", 1, 40, 201)
	optional := func(name string, n int) []T {
		if rapid.IntRange(0, 3).Draw(t, name) == 2 {
			return nil
		}
		return randomValues[T](rng, n)
	}
	n := Norm[T]{Cols: cols, Epsilon: 0.125, RMS: rapid.Bool().Draw(t, "rms"), Gain: optional("gain", cols), Bias: optional("bias", cols)}
	x, dy := randomValues[T](rng, rows*cols), randomValues[T](rng, rows*cols)
	dx, wantDX := destination[T](rng, len(optional("dx", len(x))), add)
	dGain, dBias := optional("dGain", cols), optional("dBias", cols)

	gain, bias := slices.Repeat([]float64{1}, cols), make([]float64, cols)
	copy(gain, widen(n.Gain))
	copy(bias, widen(n.Bias))
	want, wantGain, wantBias := make([]float64, len(x)), widen(dGain), widen(dBias)
	for at := 0; at < len(x); at += cols {
		unit, deviation := plainNormalize(widen(x[at:at+cols]), n.RMS, 0.125)
		grad := widen(dy[at : at+cols])
		var mean, dot float64
		for j := range unit {
			want[at+j] = unit[j]*gain[j] + bias[j]
			dot += grad[j] * gain[j] * unit[j] / float64(cols)
			if !n.RMS {
				mean += grad[j] * gain[j] / float64(cols)
			}
		}
		for j := range window(wantDX, 0, cols) {
			wantDX[at+j] += (grad[j]*gain[j] - mean - unit[j]*dot) / deviation
		}
		for j := range wantGain {
			wantGain[j] += grad[j] * unit[j]
		}
		for j := range wantBias {
			wantBias[j] += grad[j]
		}
	}

	near(t, "y without stats", agreed(t, r, x, func(e *Engine, y []T) { Normalize(e, n, y, y) }), want, 1)
	n.Stats = nans[T](NormStats * rows)
	near(t, "y", agreed(t, r, nans[T](len(x)), func(e *Engine, y []T) { Normalize(e, n, y, x) }), want, 1)
	got := agreed(t, r, slices.Concat(dx, dGain, dBias), func(e *Engine, out []T) {
		NormalizeGrad(e, n, out[:len(dx)], out[len(dx):][:len(dGain)], out[len(dx)+len(dGain):], dy, x, add)
	})
	near(t, "gradients", got, slices.Concat(wantDX, wantGain, wantBias), 4)
}
