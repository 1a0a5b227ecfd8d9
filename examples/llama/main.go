// Llama trains a Llama-style model (RMSNorm, rotary positions, SwiGLU) on the
// bytes of a times table, through the same loop as GPT-2. The model, in
// model.go, uses only exported calls; reference.py is the same in PyTorch.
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

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/trainer"
)

type options struct {
	config               Config
	batch, steps, warmup int
	json                 bool
}

func main() {
	o := options{config: Config{Layers: 4, Heads: 4, Width: 128, MLPWidth: 352, Vocab: 256, Context: 64}, batch: 12}
	flag.IntVar(&o.steps, "steps", 60, "the number of timed updates")
	flag.IntVar(&o.warmup, "warmup", 5, "the number of updates before those")
	flag.BoolVar(&o.json, "json", false, `print only {"step_ms": the median time of an update}`)
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, o options) error {
	if o.steps < 1 || o.warmup < 0 {
		return errors.New("-steps must be 1 or more, and -warmup 0 or more")
	}
	model := NewLlama(o.config)
	if err := nn.Init(model, 1); err != nil {
		return err
	}
	opt, err := optim.NewAdamW(model, optim.AdamWOptions{
		Rate: 3e-3, WeightDecay: 0.1, MaxNorm: 1, Groups: []optim.Group{optim.NoDecayOnVectors()},
	})
	if err != nil {
		return err
	}
	rows, err := data.FromTokens(timesTable()).Shuffled(o.config.Context, 1)
	if err != nil {
		return err
	}

	var times []float64
	report := func(e trainer.Event) {
		times = append(times, e.Elapsed.Seconds()*1000)
		if !o.json && (e.Step == 1 || e.Step%10 == 0) {
			fmt.Fprintf(out, "step %d: loss %.3f\n", e.Step, e.Loss)
		}
	}
	err = trainer.Train(ctx, model, model.Loss, opt, trainer.Options{Rows: rows, Batch: o.batch, Steps: o.warmup + o.steps, Report: report})
	if err != nil {
		return err
	}
	if o.json {
		return json.NewEncoder(out).Encode(map[string]float64{"step_ms": median(times[o.warmup:])})
	}
	_, err = fmt.Fprintf(out, "%.1f ms a step\n", median(times[o.warmup:]))
	return err
}

func timesTable() (ids []int32) {
	for i := range 400 {
		a, b := 1+i/20, 1+i%20
		ids = append(ids, []rune(fmt.Sprintf("%d times %d makes %d.\n", a, b, a*b))...)
	}
	return ids
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
