package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"
)

func convAxis(in, kernel, stride, padding, dilation int) ConvAxis {
	return ConvAxis{in, (in+2*padding-1-(kernel-1)*dilation)/stride + 1, kernel, stride, padding, dilation}
}

func squareConv(images, groups, in, out, size, kernel, stride int) Conv {
	axis := convAxis(size, kernel, stride, kernel/2, 1)
	return Conv{images, groups, in, out, axis, axis}
}

// convCase holds a convolution's operands.
type convCase[T Float] struct {
	Conv
	x, w, bias, dy []T
	winograd       bool // even where it doesn't pay
}

func newConvCase[T Float](rng *rand.Rand, c Conv) convCase[T] {
	channels := c.Groups * c.Out
	return convCase[T]{
		c, randomValues[T](rng, c.Images*c.Groups*c.In*c.Y.In*c.X.In), randomValues[T](rng, channels*c.depth()),
		randomValues[T](rng, channels), randomValues[T](rng, c.Images*channels*c.positions()), false,
	}
}

// convParts cuts one slice into the results.
func convParts[T, R Float](c convCase[T], all []R) (y, dx, dw, dBias []R) {
	y, all = all[:len(c.dy)], all[len(c.dy):]
	dx, all = all[:len(c.x)], all[len(c.x):]
	return y, dx, all[:len(c.w)], all[len(c.w):]
}

// results returns what the engines agree on, and what the definition gives.
func (c convCase[T]) results(t failer, r rig, rng *rand.Rand, add bool) (got []T, want []float64) {
	start, want := destination[T](rng, len(c.dy)+len(c.x)+len(c.w)+len(c.bias), add)
	y, dx, dw, dBias := convParts(c, want)
	clear(dBias)
	for i := range y {
		image, channel := i/c.positions()/len(c.bias), i/c.positions()%len(c.bias)
		y[i], dBias[channel] = float64(c.bias[channel]), dBias[channel]+float64(c.dy[i])
		for tap := range c.taps() {
			row := i%c.positions()/c.X.Out*c.Y.Stride + tap/c.X.Kernel*c.Y.Dilation - c.Y.Padding
			col := i%c.X.Out*c.X.Stride + tap%c.X.Kernel*c.X.Dilation - c.X.Padding
			for in := 0; in < c.In && row >= 0 && row < c.Y.In && col >= 0 && col < c.X.In; in++ {
				j, k := (((image*c.Groups+channel/c.Out)*c.In+in)*c.Y.In+row)*c.X.In+col, (channel*c.In+in)*c.taps()+tap
				x, w, dy := float64(c.x[j]), float64(c.w[k]), float64(c.dy[i])
				y[i], dx[j], dw[k] = y[i]+x*w, dx[j]+dy*w, dw[k]+dy*x
			}
		}
	}
	return agreed(t, r, start, func(e *Engine, out []T) {
		y, dx, dw, dBias := convParts(c, out)
		clear(dBias)
		if c.winograd {
			winogradForward(e, c.Conv, y, c.x, c.w, c.bias)
			winogradGrad(e, c.Conv, dx, dw, c.dy, c.x, c.w, add, add)
			ConvolveGrad(e, c.Conv, nil, nil, dBias, c.dy, nil, nil, add, add)
			return
		}
		Convolve(e, c.Conv, y, c.x, c.w, c.bias)
		ConvolveGrad(e, c.Conv, dx, dw, dBias, c.dy, c.x, c.w, add, add)
	}), want
}

func (c convCase[T]) check(t failer, r rig, rng *rand.Rand, add bool) {
	got, want := c.results(t, r, rng, add)
	near(t, fmt.Sprint(c.Conv), got, want, math.Sqrt(float64(max(c.depth(), c.Out*c.taps(), c.Images*c.positions()))))
}

func TestConvolutionsOfAnyShape(t *testing.T) { everySetHas(t, convolves[float32], convolves[float64]) }

func convolves[T Float](t *rapid.T, r rig) {
	between := func(name string, least, most int) int { return rapid.IntRange(least, most).Draw(t, name) }
	axis := func() ConvAxis {
		kernel, padding, dilation := between("kernel", 1, 4), between("padding", 0, 4), between("dilation", 1, 3)
		return convAxis(max((kernel-1)*dilation+1-2*padding, 1)+between("more", 0, 9), kernel, between("stride", 1, 3), padding, dilation)
	}
	rng := drawSource(t)
	c := Conv{between("images", 0, 4), between("groups", 1, 3), between("in", 1, 3), between("out", 1, 3), axis(), axis()}
	newConvCase[T](rng, c).check(t, r, rng, rapid.Bool().Draw(t, "add"))
}

func TestWinogradOfAnyShape(t *testing.T) {
	everySetHas(t, convolvesByWinograd[float32], convolvesByWinograd[float64])
}

func convolvesByWinograd[T Float](t *rapid.T, r rig) {
	axis := func() ConvAxis {
		padding := rapid.IntRange(0, 2).Draw(t, "padding")
		return convAxis(max(3-2*padding, 1)+rapid.IntRange(0, 6).Draw(t, "more"), 3, 1, padding, 1)
	}
	rng := drawSource(t)
	c := newConvCase[T](rng, Conv{drawSize(t, "images", 1, 2), 1, drawSize(t, "in", 1, 3, 9), drawSize(t, "out", 1, 3, 9), axis(), axis()})
	c.winograd = true
	c.check(t, r, rng, rapid.Bool().Draw(t, "add"))
}

func TestWhichConvolutionsSuitWinograd(t *testing.T) {
	for _, c := range []Conv{squareConv(16, 1, 64, 64, 32, 3, 1), squareConv(16, 1, 512, 512, 4, 3, 1), squareConv(4, 1, 32, 32, 7, 3, 1)} {
		if !c.suitsWinograd() {
			t.Errorf("%v doesn't", c)
		}
	}
	plain := convAxis(32, 3, 1, 1, 1)
	for _, c := range []Conv{
		squareConv(16, 2, 64, 64, 32, 3, 1), squareConv(16, 1, 3, 64, 32, 3, 1), squareConv(1, 1, 64, 64, 8, 3, 1),
		squareConv(0, 1, 64, 64, 8, 3, 1), squareConv(99, 1, 64, 64, 1, 3, 1),
		{4, 1, 64, 64, plain, convAxis(32, 5, 1, 1, 1)},
		{4, 1, 64, 64, plain, convAxis(32, 3, 2, 1, 1)},
		{4, 1, 64, 64, convAxis(32, 3, 1, 3, 1), plain},
		{4, 1, 64, 64, convAxis(32, 3, 1, 1, 2), plain},
	} {
		if c.suitsWinograd() {
			t.Errorf("%v does", c)
		}
	}
}

func TestConvolutionsOfManyBlocks(t *testing.T) {
	everySet(t, convolvesInBlocks[float32], convolvesInBlocks[float64])
}

func convolvesInBlocks[T Float](t *testing.T, r rig) {
	rng := rand.New(rand.NewPCG(1, 2))
	for i, c := range []Conv{
		squareConv(3, 1, 30, 3, 25, 3, 1), // blocks that end inside a channel, tiles that end inside a row, and bands
		squareConv(3, 1, 6, 2, 51, 7, 2),
		squareConv(21, 2, 30, 2, 5, 3, 1), // tiles of unequal numbers of images
		squareConv(3, 1, 40, 2, 11, 3, 1), // and of just one
		squareConv(4, 3, 1, 1, 50, 3, 1),
		{2, 1, 2, 1, convAxis(1, 1, 1, 0, 1), convAxis(700, 300, 1, 290, 1)}, // a channel larger than a block
	} {
		newConvCase[T](rng, c).check(t, r, rng, i%2 == 0)
		newConvCase[T](rng, c).check(t, r[:1], rng, i%2 != 0)
	}
	for i, shape := range []Conv{
		squareConv(3, 1, 3, 2, 23, 3, 1),                                 // blocks that end inside an image
		{1, 1, 2, 3, convAxis(3, 3, 1, 1, 1), convAxis(600, 3, 1, 0, 1)}, // a strip longer than a block
		squareConv(1, 1, 17, 33, 2, 3, 1),                                // several pieces of kernels
	} {
		c := newConvCase[T](rng, shape)
		c.winograd = true
		c.check(t, r, rng, i%2 == 0)
	}
}

func TestConvolutionsInMixedPrecision(t *testing.T) {
	var r rig
	for _, threads := range []int{1, 2, 7} {
		r = append(r, newEngine(t, Options{Threads: threads, Mixed: true}))
	}
	if r[0].Mixed() == "" {
		t.Skip("this processor has no mixed precision")
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, shape := range []Conv{squareConv(3, 1, 33, 34, 7, 3, 1), squareConv(1, 1, 32, 32, 35, 3, 2), squareConv(5, 1, 33, 34, 15, 3, 1)} {
		c := newConvCase[float32](rng, shape)
		got, want := c.results(t, r, rng, false)
		var gots, wants [3][]float64
		gots[0], gots[1], gots[2], _ = convParts(c, widen(got))
		wants[0], wants[1], wants[2], _ = convParts(c, want)
		for i, name := range []string{"y", "dx", "dw"} {
			if share := floats.Distance(gots[i], wants[i], 2) / floats.Norm(wants[i], 2); !(share > 1e-5 && share < 3e-4) {
				t.Errorf("%v: %s is off by %.2g of its norm, which is not the error of int16", shape, name, share)
			}
		}
	}
}

func BenchmarkConvolution(b *testing.B) {
	for _, shape := range []Conv{
		squareConv(16, 1, 3, 64, 128, 7, 2), squareConv(16, 1, 64, 64, 32, 3, 1), squareConv(16, 1, 512, 512, 4, 3, 1),
		squareConv(16, 96, 1, 1, 56, 3, 1), squareConv(16, 384, 1, 1, 14, 3, 1), squareConv(16, 960, 1, 1, 7, 3, 1),
	} {
		b.Run(fmt.Sprintf("%dx%dto%d_size%d", shape.Groups, shape.In, shape.Out, shape.X.In), func(b *testing.B) {
			e, c := newEngine(b, Options{}), newConvCase[float32](rand.New(rand.NewPCG(1, 2)), shape)
			y, dx, dw, _ := convParts(c, make([]float32, len(c.dy)+len(c.x)+len(c.w)))
			for b.Loop() {
				Convolve(e, shape, y, c.x, c.w, nil)
				ConvolveGrad(e, shape, dx, dw, nil, c.dy, c.x, c.w, false, false)
			}
			b.ReportMetric(3*shape.Flops()*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
		})
	}
}
