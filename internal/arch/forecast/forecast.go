// Package forecast tells how much memory and time a training run will take, without allocating any of it.
package forecast

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
	"github.com/gradus-ml/gradus/nn"
)

// Workload is a run, as one process sees it.
type Workload struct {
	Model             arch.Recipe
	Batch, Seq, Accum int
	Recompute, Muon   bool
	Threads           int   // of each replica
	Tokenizes         bool  // it reads or writes text
	TokenizerFiles    int64 // the bytes of the files that the model carries; 0 if its tokenizer is built in
	Regrows           bool  // a sparse model's patterns change

	Replicas, InProcess int // in the whole job, and in this process
	Stage, ShardSize    int

	GPU          bool // each replica has one
	Mixed        bool // on the GPU
	Resumes      bool // it loads the optimizer's state
	SpillsToDisk bool // from the GPU, and not to the host's memory

	// Budget, unless 0, is the most resident memory for the process, or for each GPU. What doesn't fit is spilled.
	Budget int64
	// PrunedFrom, if set, is a model of another density that is loaded whole at the start.
	PrunedFrom *arch.Recipe
}

// Memory is a forecast, in bytes.
type Memory struct {
	Peak, Disk int64 // of the process
	Offloaded  int64 // the part of Peak that is spilled from GPUs

	// Of each replica:
	GPU         int64
	SentPerStep int64
	Activations int64 // that blocks save for backward
	StateBudget int64 // for device.PlaceOptions.Memory; 0 if nothing has to be spilled
}

// Budgeted returns the figure that a budget limits.
func (m Memory) Budgeted() int64 { return cmp.Or(m.GPU, m.Peak) }

// TooSmallError says that no spilling meets a budget.
type TooSmallError struct{ Least int64 }

func (e *TooSmallError) Error() string {
	return fmt.Sprintf("the run needs a budget of at least %d bytes", e.Least)
}

const (
	mebibyte   = 1 << 20
	floatBytes = 4

	programBytes = 20 * mebibyte // code, the Go runtime and its garbage
	tokenBytes   = 160           // a token's share of a tokenizer's tables
	mpiBytes     = 16 * mebibyte
	threadBytes  = mebibyte // packed panels and a stack

	// A budget is a promise, so under one the estimate of all that can't be spilled counts this much more.
	caution = 1.15
)

// Make returns the forecast, or a *TooSmallError.
func Make(w Workload) (Memory, error) {
	model, err := w.Model.Build()
	if err != nil {
		return Memory{}, err
	}
	start, err := startBytes(w, model)
	if err != nil {
		return Memory{}, err
	}
	if w.GPU {
		return makeOnGPU(w, model, start)
	}
	working := bytesOf(passOf(w).working) + int64(w.Threads)*threadBytes
	return space{int64(max(w.InProcess, 1)), processBytes(w), working, start}.fit(w, model)
}

// A space is the memory that a budget is for, and what is in it besides the state and saved activations.
type space struct {
	replicas, shared int64
	working, start   int64 // of each replica
}

func (s space) fit(w Workload, model arch.Model) (Memory, error) {
	options := placeplan.Options{Replicas: w.Replicas, Stage: w.Stage, ShardSize: w.ShardSize, Activations: bytesOf(passOf(w).saved)}
	plan, err := placeplan.Make(model, options)
	if err != nil {
		return Memory{}, err
	}
	replicas, shared, working, start := s.replicas, s.shared, s.working, s.shared+s.replicas*s.start
	m := Memory{Peak: max(start, shared+replicas*(plan.Resident+working)), SentPerStep: plan.SentPerStep, Activations: options.Activations}

	reserved := int64(caution*float64(shared+replicas*working)) + w.Budget/100
	if w.Budget == 0 || max(start, reserved+replicas*plan.Resident) <= w.Budget {
		return m, nil
	}
	options.Memory = max((w.Budget-reserved)/replicas, 1)
	plan, err = placeplan.Make(model, options)
	if small, ok := errors.AsType[*placeplan.TooSmallError](err); ok || start > w.Budget {
		least := start
		if ok {
			least = max(least, (reserved-w.Budget/100+replicas*small.Least)/99*100+100)
		}
		return m, &TooSmallError{least}
	} else if err != nil {
		return m, err
	}
	m.Peak, m.Disk = max(start, shared+replicas*(plan.Resident+working)), replicas*plan.Disk
	m.StateBudget = options.Memory
	return m, nil
}

func processBytes(w Workload) int64 {
	bytes := int64(programBytes)
	if w.Model.Tokenizer != "" && (w.Tokenizes || w.TokenizerFiles > 0) { // Only a built-in one waits until it is used.
		bytes += tokenBytes * int64(w.Model.Sizes().Vocab)
	}
	bytes += w.TokenizerFiles
	if w.Replicas > w.InProcess {
		bytes += mpiBytes
	}
	return bytes
}

// startBytes is what pruning takes: the stored weights, or the new ones while they move into place.
func startBytes(w Workload, model arch.Model) (int64, error) {
	if w.PrunedFrom == nil {
		return 0, nil
	}
	stored, err := w.PrunedFrom.Build()
	if err != nil {
		return 0, err
	}
	return floatBytes * (nn.Count(stored) + nn.Count(model)), nil
}

// bytesOf stops far above any machine's memory, so that sums can't overflow.
func bytesOf(floats float64) int64 { return int64(min(floats*floatBytes, 1<<50)) }
