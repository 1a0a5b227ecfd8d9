// Resnet fine-tunes ResNet-18 to tell four shapes apart. Give it the file
// https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors
// as -weights. reference.py is the same model in PyTorch.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/safetensors"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/trainer"
)

type options struct {
	weights, precision        string
	width, batch, size, steps int
	rate                      float64
	json                      bool
}

func main() {
	o := options{width: 64}
	flag.StringVar(&o.weights, "weights", "", "timm's model.safetensors; without it the weights start random")
	flag.StringVar(&o.precision, "precision", "mixed", "mixed or float32")
	flag.IntVar(&o.batch, "batch", 16, "the images in an update")
	flag.IntVar(&o.size, "size", 128, "their height and width")
	flag.IntVar(&o.steps, "steps", 30, "the number of updates")
	flag.Float64Var(&o.rate, "lr", 1e-3, "the learning rate")
	flag.BoolVar(&o.json, "json", false, `print only {"step_ms": the median time of an update}`)
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, o options) error {
	if o.steps < 1 || o.batch < 2 || o.size < 1 || o.precision != "mixed" && o.precision != "float32" {
		return errors.New("-steps and -size must be 1 or more, -batch 2 or more, and -precision mixed or float32")
	}
	model := NewResNet(o.width, len(outlines))
	if o.weights != "" {
		if err := loadBody(model, o.weights); err != nil {
			return err
		}
	}
	if err := nn.Init(model, 1); err != nil { // It fills only what was not loaded.
		return err
	}
	runtime, err := tensor.NewRuntime(tensor.RuntimeOptions{MixedPrecision: o.precision == "mixed"})
	if err != nil {
		return err
	}
	opt, err := optim.NewAdamW(model, optim.AdamWOptions{Rate: o.rate, Runtime: runtime})
	if err != nil {
		return err
	}

	var times []float64
	err = trainer.Train(ctx, model, model.Loss, opt, trainer.Options{
		Rows: shapes{o.size, 1}, Batch: o.batch, Steps: o.steps, Tape: autograd.TapeOptions{Runtime: runtime},
		Report: func(e trainer.Event) {
			times = append(times, e.Elapsed.Seconds()*1000)
			if !o.json && (e.Step == 1 || e.Step%5 == 0) {
				fmt.Fprintf(out, "step %d: loss %.3f\n", e.Step, e.Loss)
			}
		},
	})
	if err != nil {
		return err
	}
	slices.Sort(times)
	if o.json {
		return json.NewEncoder(out).Encode(map[string]float64{"step_ms": times[len(times)/2]})
	}
	const tested = 64
	right, err := countRight(ctx, model, shapes{o.size, 2}, tested)
	if err == nil {
		_, err = fmt.Fprintf(out, "%d of %d new images are right; %.0f ms a step\n", right, tested, times[len(times)/2])
	}
	return err
}

// loadBody loads all but the head, which was made for ImageNet's 1,000 classes.
func loadBody(model *ResNet, path string) error {
	file, err := safetensors.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	body := *model
	body.FC = nil
	_, err = file.Load(&body, safetensors.LoadOptions{Rename: func(name string) string {
		if strings.HasPrefix(name, "fc.") {
			return ""
		}
		return name
	}})
	return err
}

func countRight(ctx context.Context, model *ResNet, rows trainer.Rows, n int) (int, error) {
	images, labels, err := rows.Batch(0, n)
	if err != nil {
		return 0, err
	}
	tape := autograd.NewTape(autograd.TapeOptions{})
	right, err := tape.Predict(ctx, func() *autograd.Var {
		return model.Forward(tape.Input(images)).ArgMax(-1).Equal(tape.Input(labels)).Sum()
	})
	if err != nil {
		return 0, err
	}
	return int(right.At()), nil
}
