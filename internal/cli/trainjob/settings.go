package trainjob

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/optim"
)

// PresetLLMC follows llm.c's CPU trainer.
const PresetLLMC = "llmc"

// The values of -precision.
const (
	Mixed   = "mixed"
	Float32 = "float32"
)

// The values of -optimizer.
const (
	AdamW = "adamw"
	Muon  = "muon"
)

// Settings are what a run keeps in each save, and what resuming goes on with.
// A field's JSON name is its flag's, with _ for -.
//
// A number that decides the weights belongs here even if it has no flag, so that a later release may
// choose another for new runs. A new field needs omitempty, and a zero that means what runs did before.
type Settings struct {
	Data    []string           `json:"data"`
	ValData []string           `json:"val_data"`
	Reading dataflags.Settings `json:"reading"`

	ValShare *float64 `json:"val_share,omitempty"` // nil leaves it to the data

	Batch   int      `json:"batch"`
	Seq     int      `json:"seq"`
	Accum   int      `json:"accum"`
	Steps   int      `json:"steps"` // oneEpoch until the data is known
	MaxTime Duration `json:"max_time"`

	Patience int `json:"patience,omitempty"`

	Preset      string  `json:"preset"`
	Optimizer   string  `json:"optimizer,omitempty"` // empty means AdamW
	LR          float64 `json:"lr"`
	LRFloor     float64 `json:"lr_floor"`
	Schedule    string  `json:"schedule"`
	DecaySteps  int     `json:"decay_steps"`
	Warmup      int     `json:"warmup"`
	WeightDecay float64 `json:"weight_decay"`
	Clip        float64 `json:"clip"`
	Dropout     float64 `json:"dropout"`
	Seed        uint64  `json:"seed,string"` // many readers round a number above 2⁵³
	RegrowEvery int     `json:"regrow_every"`
	Precision   string  `json:"precision,omitempty"` // empty means Float32

	ValEvery     int      `json:"val_every"`
	ValBatches   int      `json:"val_batches"`
	SampleEvery  int      `json:"sample_every"`
	SampleTokens int      `json:"sample_tokens"`
	SaveEvery    int      `json:"save_every"`
	SaveInterval Duration `json:"save_interval"`
	Keep         *int     `json:"keep,omitempty"` // nil means 2

	Recompute bool   `json:"recompute"`
	Replicas  int    `json:"replicas"`
	Zero      int    `json:"zero"`
	ShardSize int    `json:"shard_size"`
	Memory    int64  `json:"memory"`
	Spill     string `json:"spill"`
	GPUMemory int64  `json:"gpu_memory,omitempty"` // -memory and -spill mean something else on a GPU
	GPUSpill  string `json:"gpu_spill,omitempty"`

	// The rest have no flag.
	Beta1           float64 `json:"beta1"`
	Beta2           float64 `json:"beta2"`
	Epsilon         float64 `json:"epsilon"`
	Momentum        float64 `json:"momentum,omitempty"`     // Muon's
	RegrowFraction  float64 `json:"regrow_fraction"`        // of the blocks, at first
	RegrowSpan      float64 `json:"regrow_span"`            // the share of the schedule in which blocks move
	World           int     `json:"world"`                  // the replicas, in one process or as ranks
	HeldOut         int64   `json:"held_out_tokens"`        // kept from training
	HeldOutSeq      int     `json:"held_out_seq,omitempty"` // the row length that their blocks were cut for; 0 for a tail
	HeldOutOf       int64   `json:"held_out_of,omitempty"`  // the tokens that the blocks are spread over
	HeldOutSum      string  `json:"held_out_sum,omitempty"` // shows whether changed data still has them
	Examples        int     `json:"examples,omitempty"`     // 0 for text
	HeldOutExamples int     `json:"held_out_examples,omitempty"`
	DataVersion     int     `json:"data_version,omitempty"`
	ShiftedRows     bool    `json:"shifted_rows,omitempty"`     // after the first epoch
	DefaultPatience bool    `json:"default_patience,omitempty"` // Patience came with a default length, and goes with it

	Fingerprint    string            `json:"fingerprint"`
	ValFingerprint string            `json:"val_fingerprint"`
	MendedFrom     string            `json:"mended_from,omitempty"`    // the fingerprints of a run whose data was misread, and which this one continues
	RelativePaths  map[string]string `json:"relative_paths,omitempty"` // the way to each input from the run's folder
	Origin         string            `json:"origin"`                   // the -ckpt that the run began from
	WrittenBy      string            `json:"written_by"`               // the release, in case one's saves need mending
}

// dataVersion numbers the rules for reading data and cutting it into rows. Runs of version 0
// leave out the tokens after the last whole row, and validate on the first rows.
const dataVersion = 1

// Duration is stored as its flag is written, such as "10m0s".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// parseSettings reads and checks a save's settings. One that it does not know is an error: the
// run would go on without it, and the next save would lose it.
func parseSettings(text []byte, model arch.Recipe) (s Settings, err error) {
	if len(text) == 0 {
		return s, errors.New("it has no settings")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return s, fmt.Errorf("its settings may be from a newer gradus, or from another program: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	// The library would replace a zero by its default, which a later release may change.
	if s.Beta2 <= 0 || s.Epsilon <= 0 || s.RegrowFraction <= 0 || s.RegrowSpan <= 0 || s.RegrowSpan > 1 || s.HeldOut < 0 {
		return s, errors.New("its beta2, epsilon, regrow_fraction, regrow_span or held_out_tokens is missing or impossible")
	}
	if s.DataVersion < 0 || s.DataVersion > dataVersion {
		return s, fmt.Errorf("its data_version of %d may be from a newer gradus", s.DataVersion)
	}
	if s.HeldOutSeq < 0 || s.HeldOutSeq > mostTokens || s.HeldOutSeq > 0 && (s.HeldOut%int64(s.HeldOutSeq) != 0 || s.HeldOut >= s.HeldOutOf) {
		return s, errors.New("its held_out_seq or held_out_of is impossible")
	}
	if s.Optimizer != "" && (s.Optimizer != Muon || !(s.Momentum > 0 && s.Momentum < 1)) {
		return s, fmt.Errorf("its optimizer %.20q, with a momentum of %v, may be from a newer gradus", s.Optimizer, s.Momentum)
	}
	if s.Precision != "" && s.Precision != Mixed && s.Precision != Float32 {
		return s, fmt.Errorf("its precision of %.20q may be from a newer gradus", s.Precision)
	}
	if s.HeldOutExamples < 0 || s.HeldOutExamples > s.Examples {
		return s, errors.New("its held_out_examples is impossible")
	}
	return s, s.check(model)
}

// Values of Settings.Steps that are no count.
const (
	oneEpoch = -1
	endless  = math.MaxInt32
)

// rows returns the rows of one update.
func (s Settings) rows() int { return s.Batch * s.Accum * s.World }

// keep returns Keep as package trainer takes it.
func (s Settings) keep() int {
	if s.Keep == nil {
		return 0
	}
	return cmp.Or(*s.Keep, -1)
}

func (s Settings) schedule() optim.Schedule {
	length := max(s.DecaySteps, 1) // A run of no steps has a schedule too.
	return optim.Schedule{Decay: optim.Decay(s.Schedule), Peak: s.LR, Floor: s.LR * s.LRFloor, Warmup: s.Warmup, Steps: length}
}

// highestRate returns the highest rate that the schedule has after that step.
func (s Settings) highestRate(step int) float64 {
	if step <= s.Warmup {
		return s.LR
	}
	return min(s.LR, s.schedule().Rate(step))
}

// regrowUntil returns the step from which a sparse model's blocks stay in place.
func (s Settings) regrowUntil() int {
	if s.DecaySteps == 0 {
		return endless
	}
	return int(min(math.Ceil(s.RegrowSpan*float64(s.DecaySteps)), endless))
}

// overlay returns base with the settings whose flags were given taken from flags.
func overlay(base, flags Settings, given []string) Settings {
	to, from := reflect.ValueOf(&base).Elem(), reflect.ValueOf(flags)
	for i := range to.NumField() {
		key, _, _ := strings.Cut(to.Type().Field(i).Tag.Get("json"), ",")
		if slices.Contains(given, strings.ReplaceAll(key, "_", "-")) {
			to.Field(i).Set(from.Field(i))
		}
	}
	return base
}

const (
	mostReplicas     = 1024    // in one process
	mostTokens       = 1 << 30 // in one update
	mostSampleTokens = 1 << 20
)

// check reports settings that make no run, whether flags or a save gave them.
func (s Settings) check(model arch.Recipe) error {
	for _, setting := range []struct {
		flag               string
		value, least, most float64
	}{
		{"batch", float64(s.Batch), 1, mostTokens},
		{"seq", float64(s.Seq), 1, mostTokens},
		{"accum", float64(s.Accum), 1, mostTokens},
		{"steps", float64(s.Steps), oneEpoch, endless},
		{"lr", s.LR, 0, math.MaxFloat64},
		{"lr-floor", s.LRFloor, 0, 1},
		{"weight-decay", s.WeightDecay, 0, math.MaxFloat64},
		{"clip", s.Clip, 0, math.MaxFloat64},
		{"regrow-every", float64(s.RegrowEvery), 0, endless},
		{"patience", float64(s.Patience), 0, endless},
		{"val-batches", float64(s.ValBatches), -1, endless},
		{"sample-tokens", float64(s.SampleTokens), 1, mostSampleTokens},
		{"replicas", float64(s.Replicas), 1, mostReplicas},
		{"replicas", float64(s.World), 1, mostTokens},
		{"zero", float64(s.Zero), 0, 3},
	} {
		if setting.value < setting.least || setting.value > setting.most {
			limits := fmt.Sprintf("from %.0f to %.0f", setting.least, setting.most)
			if setting.most == math.MaxFloat64 {
				limits = "0 or more"
			}
			return cli.Usagef("-%s is %v, and must be %s", setting.flag, setting.value, limits)
		}
	}
	limit := model.Config.RowLimit()
	switch tokens := float64(s.Batch) * float64(s.Seq) * float64(s.Accum) * float64(s.World); {
	case tokens > mostTokens:
		return cli.Usagef("an update of %.3g tokens is over the limit of %d: lower -batch, -seq or -accum", tokens, mostTokens)
	case !limit.Recurrent && s.Seq > limit.Longest:
		return cli.Usagef("-seq %d is longer than the model's context of %d: lower -seq, or give a new model a larger -context", s.Seq, limit.Longest)
	case s.ShardSize < 0 || s.ShardSize > 0 && s.World%s.ShardSize != 0:
		return cli.Usagef("-shard-size %d doesn't divide the %d replicas", s.ShardSize, s.World)
	case s.ValShare != nil && !(*s.ValShare >= 0 && *s.ValShare < 1):
		return cli.Usagef("-val-share is %v, and must be from 0 to below 1, such as 0.05 for 5%%", *s.ValShare)
	case s.ValBatches == 0:
		return cli.Usagef("-val-batches is 0: give a count, or -1 for all; -val-every 0 turns validation off")
	case s.Steps == endless && s.DecaySteps == 0 && s.Schedule != string(optim.Constant):
		return cli.Usagef("-schedule %s needs a length: give -steps or -decay-steps beside -max-time", s.Schedule)
	}
	return s.schedule().Validate()
}

// keepRows cuts the rows of a saved run's update for the present replicas, with passes no larger than before.
func (s *Settings) keepRows(saved Settings) error {
	rows := saved.rows()
	if rows%s.World != 0 {
		return fmt.Errorf("the run's global batch of %d rows can't be divided among %d replicas: "+
			"use a number that divides it, or change the batch with -batch and -accum", rows, s.World)
	}
	each := rows / s.World
	for s.Batch = min(saved.Batch, each); each%s.Batch != 0; {
		s.Batch--
	}
	s.Accum = each / s.Batch
	return nil
}

// setTokens chooses Accum for that many tokens an update.
func (s *Settings) setTokens(tokens int) error {
	pass := s.Batch * s.Seq * s.World
	if s.Examples > 0 { // The data chose the length of a row.
		tokens = max(1, (tokens+pass/2)/pass) * pass
	}
	if tokens%pass != 0 {
		return cli.Usagef("-batch-tokens %d is no multiple of the %d tokens in one pass of all replicas", tokens, pass)
	}
	s.Accum = tokens / pass
	return nil
}
