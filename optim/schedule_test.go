package optim_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/optim"
)

// The rates are worked out from llm.c's formulas, for a peak of 10, a floor of 2, and 104 steps of which 4 warm up.
func TestScheduleRates(t *testing.T) {
	for decay, rates := range map[optim.Decay]map[int]float64{
		"":             {0: 2.5, 3: 10, 50: 10, 500: 10},
		optim.Constant: {0: 2.5, 3: 10, 50: 10, 500: 10},
		optim.Cosine:   {0: 2.5, 1: 5, 3: 10, 4: 10, 29: 6 + 2*math.Sqrt2, 54: 6, 79: 6 - 2*math.Sqrt2, 104: 2, 500: 2},
		optim.Linear:   {2: 7.5, 4: 10, 29: 8, 103: 2.08, 104: 2, 500: 2},
		optim.WSD:      {0: 2.5, 4: 10, 83: 10, 84: 10 - 8/math.Sqrt(21), 90: 10 - 8/math.Sqrt(3), 104: 2, 500: 2},
	} {
		s := optim.Schedule{Decay: decay, Peak: 10, Floor: 2, Warmup: 4, Steps: 104}
		for done, want := range rates {
			if got := s.Rate(done); !(math.Abs(got-want) < 1e-12) {
				t.Errorf("%q after %d steps: %v, want %v", decay, done, got, want)
			}
		}
	}
}

func TestSchedulesRiseAndThenFall(t *testing.T) {
	length := rapid.OneOf(rapid.IntRange(1, 30), rapid.IntRange(math.MaxInt-30, math.MaxInt))
	proptest.Check(t, func(t *rapid.T) {
		s := optim.Schedule{
			Decay: rapid.SampledFrom([]optim.Decay{optim.Constant, optim.Cosine, optim.Linear, optim.WSD}).Draw(t, "decay"),
			Peak:  1, Floor: 0.25, Warmup: rapid.IntRange(0, 30).Draw(t, "warm-up"), Steps: length.Draw(t, "steps"),
		}
		mt.OK(t, s.Validate())
		for done := range 40 {
			rate, next := s.Rate(done), s.Rate(done+1)
			rises, falls := rate > 0 && rate < next, s.Floor <= next && next <= rate
			if warming := done+1 < s.Warmup; rate > 1 || warming && !rises || !warming && !falls || s.Steps > 1<<30 && done >= s.Warmup && rate < 0.99 {
				t.Fatalf("the rate after %d steps is %v, and then %v", done, rate, next)
			}
		}
	})
}

func TestBadSchedulesAreRefused(t *testing.T) {
	mt.WantError(t, optim.Schedule{Decay: "step"}.Validate(), `"step"`, "cosine")
	mt.WantError(t, optim.Schedule{Decay: optim.Cosine, Peak: 1}.Validate(), "needs Steps")
	mt.WantError(t, optim.Schedule{Warmup: -1}.Validate(), "negative")
	mt.WantError(t, optim.Schedule{Peak: math.NaN()}.Validate(), "rate is NaN")
	mt.WantError(t, optim.Schedule{Floor: -1}.Validate(), "final rate is -1")
}

func TestABadScheduleFailsTheStep(t *testing.T) {
	for _, s := range []optim.Schedule{
		{Decay: optim.Cosine, Peak: 1},
		{Decay: optim.Linear, Peak: 1, Warmup: 5},
		{Decay: "step", Peak: 1, Warmup: 5},
		{Peak: 1, Warmup: -1},
		{Decay: optim.Cosine, Peak: 3e-4, Floor: 0.1, Steps: 10},
	} {
		layer := unit(t)
		opt := halfSteps(layer)
		backwardThrough(t, layer)
		opt.SetRate(s.Rate(0))
		mt.WantError(t, opt.Step(), "Schedule", "Validate")
		wantWeight(t, layer.Weight, 1)
	}
}

func TestAnEpsilonThatRoundsToZeroIsRefused(t *testing.T) {
	_, err := optim.NewAdamW(unit(t), optim.AdamWOptions{Epsilon: 1e-50})
	mt.WantError(t, err, "is 0 in float32")
}
