package sparsebench

import (
	"context"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/sparse"
)

// Times has the duration of each pass, which is zero if the pass isn't planned.
type Times struct{ Forward, InputGradient, WeightGradient time.Duration }

// Total is the time of all passes.
func (t Times) Total() time.Duration { return t.Forward + t.InputGradient + t.WeightGradient }

// Layer is a case's weights with data to run them on.
type Layer interface {
	// Run runs each planned pass once.
	Run() (Times, error)
	// Validate compares the last run's results with float64 products.
	Validate() Validation
}

// Build stores the weights in the data's format, and draws the activations.
func (c *Case) Build() (Layer, error) {
	if c.config.Data == sparse.Float16 {
		return build(c, sparse.ToHalf, sparse.Half.Float32)
	}
	same := func(v float32) float32 { return v }
	return build(c, same, same)
}

type layer[T sparse.Value] struct {
	*Case
	weights          *sparse.Weights[T]
	x, dy, y, dx, dw []T
	widen            func(T) float32
}

func build[T sparse.Value](c *Case, narrow func(float32) T, widen func(T) float32) (Layer, error) {
	weights, err := sparse.NewWeights[T](c.Plan, c.Matrices...)
	if err != nil {
		return nil, err
	}
	rows, s := c.config.Batch*c.config.Groups, c.config.Pattern.Shape
	return &layer[T]{
		Case: c, weights: weights, widen: widen,
		x: convert(c.draw(rows*s.Inputs, 3), narrow), dy: convert(c.draw(rows*s.Outputs, 3), narrow),
		y: make([]T, rows*s.Outputs), dx: make([]T, rows*s.Inputs), dw: make([]T, len(weights.Values())),
	}, nil
}

func convert[From, To any](values []From, fn func(From) To) []To {
	converted := make([]To, len(values))
	for i, v := range values {
		converted[i] = fn(v)
	}
	return converted
}

func (l *layer[T]) Run() (times Times, err error) {
	start := time.Now()
	pass, err := l.weights.Forward(l.y, l.x)
	times.Forward = time.Since(start)
	if err == nil && l.config.Options.InputGradient {
		start = time.Now()
		err = pass.InputGradient(l.dx, l.dy)
		times.InputGradient = time.Since(start)
	}
	if err == nil && l.config.Options.WeightGradient {
		start = time.Now()
		err = pass.WeightGradient(l.dw, l.dy)
		times.WeightGradient = time.Since(start)
	}
	return times, err
}

// Measure warms the layer up, runs it for about the duration but at least five times, and returns each pass's median.
func Measure(ctx context.Context, l Layer, duration time.Duration) (Times, error) {
	const warmUps, fewest, most = 2, 5, 1 << 16
	var runs []Times
	for start := time.Now(); len(runs) < warmUps+fewest || len(runs) < most && time.Since(start) < duration; {
		if err := ctx.Err(); err != nil {
			return Times{}, err
		}
		times, err := l.Run()
		if err != nil {
			return Times{}, err
		}
		runs = append(runs, times)
	}
	return medians(runs[warmUps:]), nil
}

func medians(runs []Times) Times {
	median := func(of func(Times) time.Duration) time.Duration {
		sorted := convert(runs, of)
		slices.Sort(sorted)
		return sorted[len(sorted)/2]
	}
	return Times{
		median(func(t Times) time.Duration { return t.Forward }),
		median(func(t Times) time.Duration { return t.InputGradient }),
		median(func(t Times) time.Duration { return t.WeightGradient }),
	}
}
