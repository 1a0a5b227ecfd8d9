package optim

import (
	"fmt"
	"math"
)

// Decay is the shape in which a [Schedule] falls from its peak to its floor.
type Decay string

// The shapes. They are llm.c's, except that a warm-up comes before Constant too.
const (
	// Constant stays at the peak. It is also the zero value's meaning.
	Constant Decay = "constant"
	// Cosine falls along half a cosine.
	Cosine Decay = "cosine"
	// Linear falls along a straight line.
	Linear Decay = "linear"
	// WSD (warm-up, stable, decay) stays at the peak for 80% of the steps, and then falls as 1−√t.
	WSD Decay = "wsd"
)

// Schedule gives the learning rate of each step: a linear warm-up to the peak,
// a decay to the floor, and the floor from then on.
type Schedule struct {
	Decay       Decay
	Peak, Floor float64
	Warmup      int // steps
	Steps       int // the length of warm-up and decay together
}

// Validate reports a schedule that makes no sense.
func (s Schedule) Validate() error {
	switch s.Decay {
	case "", Constant, Cosine, Linear, WSD:
	default:
		return fmt.Errorf("there is no schedule %q: choose constant, cosine, linear or wsd", s.Decay)
	}
	if s.Warmup < 0 || s.Steps < 0 {
		return fmt.Errorf("a schedule of %d steps with a warm-up of %d: neither may be negative", s.Steps, s.Warmup)
	}
	if s.Steps == 0 && s.decays() {
		return fmt.Errorf("a %s schedule needs Steps, the length of its decay", s.Decay)
	}
	if err := nonNegative("rate", s.Peak); err != nil {
		return err
	}
	if err := nonNegative("final rate", s.Floor); err != nil {
		return err
	}
	if s.decays() && s.Floor > s.Peak {
		return fmt.Errorf("the schedule's Floor %v is above its Peak %v: both are rates, not shares", s.Floor, s.Peak)
	}
	return nil
}

func (s Schedule) decays() bool {
	return s.Decay != "" && s.Decay != Constant
}

// Rate returns the rate of the update that follows that many, as [Optimizer.Steps] counts them.
// It is NaN, which a step refuses, if done is negative or the schedule fails [Schedule.Validate].
func (s Schedule) Rate(done int) float64 {
	switch {
	case done < 0 || s.Validate() != nil:
		return math.NaN()
	case done < s.Warmup:
		return s.Peak * float64(done+1) / float64(s.Warmup)
	case !s.decays():
		return s.Peak
	case done >= s.Steps:
		return s.Floor
	}
	progress := float64(done-s.Warmup) / float64(s.Steps-s.Warmup)
	var left float64
	switch s.Decay {
	case Cosine:
		left = (1 + math.Cos(math.Pi*progress)) / 2
	case Linear:
		left = 1 - progress
	case WSD:
		stable := s.Steps/5*4 + s.Steps%5*4/5 // without overflowing
		left = 1 - math.Sqrt(float64(max(done-stable, 0))/float64(s.Steps-stable))
	}
	return s.Floor + (s.Peak-s.Floor)*left
}
