package main

import (
	"math"
	"math/rand/v2"

	"github.com/gradus-ml/gradus/tensor"
)

// outlines has a class for each shape, which says whether a point is inside it.
var outlines = []func(x, y float64) bool{
	func(x, y float64) bool { return x*x+y*y < 1 },                                               // disc
	func(x, y float64) bool { return x*x+y*y < 1 && x*x+y*y > 0.4 },                              // ring
	func(x, y float64) bool { return y < 1 && y > 2*math.Abs(x)-1 },                              // triangle
	func(x, y float64) bool { return x*x+y*y < 1 && (math.Abs(x) < 0.25 || math.Abs(y) < 0.25) }, // cross
}

// The mean and deviation of red, green and blue in ImageNet, which the weights expect to be taken out.
var (
	mean      = [3]float32{0.485, 0.456, 0.406}
	deviation = [3]float32{0.229, 0.224, 0.225}
)

// shapes is a trainer.Rows of endless pictures, each of a bright shape somewhere on a dark ground.
// For pictures of your own, decode them in Batch with package image.
type shapes struct {
	size int // of a side, in pixels
	seed uint64
}

func (s shapes) Targets(_ int64, n int) int64 { return int64(n) }

func (s shapes) Batch(first int64, n int) (images, labels *tensor.Tensor, err error) {
	each := 3 * s.size * s.size
	pixels, classes := make([]float32, n*each), make([]int32, n)
	for i := range classes {
		row := first + int64(i)
		classes[i] = int32(row % int64(len(outlines)))
		s.draw(pixels[i*each:][:each], outlines[classes[i]], rand.New(rand.NewPCG(s.seed, uint64(row))))
	}
	return tensor.New(pixels, n, 3, s.size, s.size), tensor.New(classes), nil
}

// draw fills pixels [3, size, size].
func (s shapes) draw(pixels []float32, inside func(x, y float64) bool, random *rand.Rand) {
	var ground, ink [3]float32
	for c := range 3 {
		ground[c], ink[c] = (0.4*random.Float32()-mean[c])/deviation[c], (1-0.4*random.Float32()-mean[c])/deviation[c]
	}
	part := func(low, high float64) float64 { return float64(s.size) * (low + (high-low)*random.Float64()) }
	left, top, scale := part(0.4, 0.6), part(0.4, 0.6), 1/part(0.25, 0.4)
	for y := range s.size {
		for x := range s.size {
			colour := &ground
			if inside((float64(x)-left)*scale, (float64(y)-top)*scale) {
				colour = &ink
			}
			for c, value := range colour {
				pixels[(c*s.size+y)*s.size+x] = value
			}
		}
	}
}
