package trainer

import (
	"encoding/json"
	"time"

	"github.com/gradus-ml/gradus/internal/format/tensorboard"
)

// Kind says what an [Event] reports. More may be added.
type Kind string

// The kinds of event.
const (
	Stepped   Kind = "step"
	Validated Kind = "val"
	Saved     Kind = "save"
)

// Event is something that [Train] has done. Its numbers cover all replicas.
type Event struct {
	Kind Kind
	// Step is the number of updates made so far.
	Step int
	// Elapsed is the time that it took.
	Elapsed time.Duration

	// Loss is the mean over Targets targets. A step's is from before its update.
	Loss    float64
	Targets int64

	// Of a step: its learning rate, its gradient's norm before clipping, and the optimizer's part of Elapsed.
	Rate, GradNorm float64
	Optimizing     time.Duration
	// Epoch is the passes over the data once a step is made, or 0 without Options.EpochRows.
	Epoch float64

	// Best says that a validation's loss is the run's lowest so far.
	Best bool

	// Path is the folder of the run that was saved.
	Path string
}

// MarshalJSON gives the event's line in a run's metrics.jsonl. The line leaves out some fields,
// and is not for decoding into an Event.
func (e Event) MarshalJSON() ([]byte, error) {
	var line struct {
		Event     Kind     `json:"event"`
		Step      int      `json:"step"`
		Loss      *float64 `json:"loss,omitempty"`
		Rate      *float64 `json:"lr,omitempty"`
		GradNorm  *float64 `json:"grad_norm,omitempty"`
		Millis    *float64 `json:"ms,omitempty"`
		PerSecond *float64 `json:"tokens_per_s,omitempty"`
		Epoch     float64  `json:"epoch,omitempty"`
		Tokens    *int64   `json:"tokens,omitempty"`
		Path      string   `json:"path,omitempty"`
	}
	line.Event, line.Step, line.Path = e.Kind, e.Step, e.Path
	if e.Kind != Saved {
		line.Loss = &e.Loss
	}
	if e.Kind == Stepped {
		millis := float64(max(e.Elapsed.Microseconds(), 1)) / 1000
		perSecond := float64(int64(1e4*float64(e.Targets)/millis)) / 10
		line.Rate, line.GradNorm, line.Millis, line.PerSecond = &e.Rate, &e.GradNorm, &millis, &perSecond
		line.Epoch, line.Tokens = e.Epoch, &e.Targets
	}
	return json.Marshal(line)
}

// scalars returns the event's points on TensorBoard's curves.
func (e Event) scalars() []tensorboard.Scalar {
	switch e.Kind {
	case Stepped:
		return []tensorboard.Scalar{
			{Tag: "train/loss", Value: e.Loss},
			{Tag: "train/lr", Value: e.Rate},
			{Tag: "train/grad_norm", Value: e.GradNorm},
			{Tag: "train/tokens_per_s", Value: float64(e.Targets) / max(e.Elapsed, time.Microsecond).Seconds()},
		}
	case Validated:
		return []tensorboard.Scalar{{Tag: "val/loss", Value: e.Loss}}
	default:
		return nil
	}
}
