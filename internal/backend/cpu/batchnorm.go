package cpu

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// planes is the shape of an array [images, channels, positions].
type planes struct{ images, channels, positions int }

// planePiece is how much of a plane stays in the first-level cache through several loops.
const planePiece = 1024

// each visits a channel's values, in ranges of at most planePiece.
func (p planes) each(channel int, visit func(lo, hi int)) {
	for image := range p.images {
		start := (image*p.channels + channel) * p.positions
		for at := 0; at < p.positions; at += planePiece {
			visit(start+at, start+min(at+planePiece, p.positions))
		}
	}
}

// BatchNorm describes the normalization of each channel of x [Images, len(Mean), Positions].
type BatchNorm[T Float] struct {
	Images, Positions int
	Epsilon           float64
	Gain, Bias        []T // either may be nil
	// Mean and the biased Variance are given if Fixed. Otherwise forward measures them, and they have a gradient.
	Mean, Variance []float64
	Fixed          bool
}

// eachChannel checks n against the length of x, and visits the channels on all threads, with a piece of scratch memory.
func (n *BatchNorm[T]) eachChannel(e *Engine, op string, length int, visit func(p planes, channel int, room []T)) {
	p := planes{n.Images, len(n.Mean), n.Positions}
	sameLength(op, p.images*p.channels*p.positions, length)
	sameLength(op, p.channels, len(n.Variance))
	optionalLength(op, p.channels, len(n.Gain), len(n.Bias))
	room, grain := newScratch[T](e, planePiece), rowGrain(heavyGrain, p.images*p.positions)
	defer room.release(e)
	e.team.Run(ceilDiv(p.channels, grain), func(worker, task int) {
		for channel := task * grain; channel < min((task+1)*grain, p.channels); channel++ {
			visit(p, channel, room.of(worker))
		}
	})
}

// factors returns a channel's inverse deviation, and that times its gain.
func (n *BatchNorm[T]) factors(channel int) (inverse, scale float64) {
	inverse = 1 / math.Sqrt(n.Variance[channel]+n.Epsilon)
	if len(n.Gain) == 0 {
		return inverse, inverse
	}
	return inverse, inverse * float64(n.Gain[channel])
}

// NormalizeBatch normalizes x into y, which is other memory.
//
// Like its gradient it first subtracts a centre, the mean as T can hold it, and then makes up for the rest.
// So a mean far larger than the deviation costs no accuracy.
func NormalizeBatch[T Float](e *Engine, n BatchNorm[T], y, x []T) {
	sameLength("NormalizeBatch", len(x), len(y))
	loops, count := simd.For[T](e.set), float64(n.Images*n.Positions)
	n.eachChannel(e, "NormalizeBatch", len(x), func(p planes, channel int, room []T) {
		if !n.Fixed {
			var total, sum, squares float64
			p.each(channel, func(lo, hi int) { total += float64(loops.Sum(x[lo:hi])) })
			guess := T(total / count)
			p.each(channel, func(lo, hi int) {
				centred := room[:hi-lo]
				loops.Shift(centred, x[lo:hi], -guess)
				sum, squares = sum+float64(loops.Sum(centred)), squares+float64(loops.SumSquares(centred))
			})
			n.Mean[channel], n.Variance[channel] = float64(guess)+sum/count, max(squares-sum*sum/count, 0)/count
		}
		_, scale := n.factors(channel)
		centre := T(n.Mean[channel])
		shift := (float64(centre) - n.Mean[channel]) * scale
		if len(n.Bias) > 0 {
			shift += float64(n.Bias[channel])
		}
		p.each(channel, func(lo, hi int) {
			centred := room[:hi-lo]
			loops.Shift(centred, x[lo:hi], -centre)
			loops.Scale(centred, centred, T(scale))
			loops.Shift(y[lo:hi], centred, T(shift))
		})
	})
}

// NormalizeBatchGrad is the gradient of [NormalizeBatch]. It sets dx, and adds to dGain and dBias.
// Any of the three may be nil.
func NormalizeBatchGrad[T Float](e *Engine, n BatchNorm[T], dx, dGain, dBias, dy, x []T, addX bool) {
	const op = "NormalizeBatchGrad"
	sameLength(op, len(x), len(dy))
	optionalLength(op, len(x), len(dx))
	optionalLength(op, len(n.Mean), len(dGain), len(dBias))
	loops, count := simd.For[T](e.set), float64(n.Images*n.Positions)
	n.eachChannel(e, op, len(x), func(p planes, channel int, room []T) {
		inverse, scale := n.factors(channel)
		centre := T(n.Mean[channel])
		rest := n.Mean[channel] - float64(centre)
		var sum, dot float64 // of dy, and of dy·(x − mean)
		if !n.Fixed || len(dGain)+len(dBias) > 0 {
			p.each(channel, func(lo, hi int) {
				centred := room[:hi-lo]
				loops.Shift(centred, x[lo:hi], -centre)
				sum, dot = sum+float64(loops.Sum(dy[lo:hi])), dot+float64(loops.Dot(dy[lo:hi], centred))
			})
			dot -= rest * sum
		}
		if len(dGain) > 0 {
			dGain[channel] += T(dot * inverse)
		}
		if len(dBias) > 0 {
			dBias[channel] += T(sum)
		}
		if len(dx) == 0 {
			return
		}
		// dx = scale·(dy − mean(dy) − slope·(x − mean)), or scale·dy for fixed statistics.
		slope := dot * inverse * inverse / count
		p.each(channel, func(lo, hi int) {
			grad := dy[lo:hi]
			if !n.Fixed {
				grad = room[:hi-lo]
				loops.Shift(grad, x[lo:hi], -centre)
				loops.Scale(grad, grad, T(-slope))
				loops.Add(grad, grad, dy[lo:hi])
				loops.Shift(grad, grad, T(slope*rest-sum/count))
			}
			if addX {
				loops.Axpy(dx[lo:hi], grad, T(scale))
			} else {
				loops.Scale(dx[lo:hi], grad, T(scale))
			}
		})
	})
}
