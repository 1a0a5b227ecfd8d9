package optim_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// Fit the line y = 2x + 1.
func Example() {
	x, y := tensor.New([]float32{-1, 0, 1, 2}, 4, 1), tensor.New([]float32{-1, 1, 3, 5}, 4, 1)
	line := nn.NewLinear(1, 1)
	if err := nn.Init(line, 1); err != nil {
		log.Fatal(err)
	}
	opt, err := optim.NewSGD(line, optim.SGDOptions{Rate: 0.1, Momentum: 0.5})
	if err != nil {
		log.Fatal(err)
	}
	tape := autograd.NewTape(autograd.TapeOptions{})
	for range 50 {
		_, err := tape.Backward(context.Background(), func() *autograd.Var {
			return line.Forward(tape.Input(x)).MeanSquaredError(tape.Input(y))
		})
		if err != nil {
			log.Fatal(err)
		}
		if err := opt.Step(); err != nil {
			log.Fatal(err)
		}
	}
	slope, _ := line.Weight.Value()
	intercept, _ := line.Bias.Value()
	fmt.Printf("y = %.2fx + %.2f\n", slope.At(0, 0), intercept.At(0))
	// Output: y = 2.00x + 1.00
}

// Spare the biases from decay, and train the first layer's weight ten times more slowly.
func ExampleGroup() {
	model := nn.Sequential{nn.NewLinear(8, 8), nn.NewLinear(8, 2)}
	firstLayer := func(p nn.NamedParam) bool { return strings.HasPrefix(p.Name, "0.") }
	opt, err := optim.NewAdamW(model, optim.AdamWOptions{
		Rate: 1e-3, WeightDecay: 0.1,
		Groups: []optim.Group{optim.NoDecayOnVectors(), {Match: firstLayer, RateScale: new(0.1)}},
	})
	fmt.Println(opt.Rate(), err)
	// Output: 0.001 <nil>
}

func ExampleSchedule() {
	schedule := optim.Schedule{Decay: optim.Cosine, Peak: 1, Floor: 0.1, Warmup: 2, Steps: 6}
	for step := range 8 {
		fmt.Printf("%.2f ", schedule.Rate(step)) // opt.SetRate(schedule.Rate(opt.Steps()))
	}
	// Output: 0.50 1.00 1.00 0.87 0.55 0.23 0.10 0.10
}
