package trainjob

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch/forecast"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/sys/scratch"
	"github.com/gradus-ml/gradus/internal/sys/sysmem"
)

func (j *job) workload() forecast.Workload {
	s := j.budgeted()
	w := forecast.Workload{
		Model: j.model, Batch: s.Batch, Seq: s.Seq, Accum: s.Accum, Recompute: s.Recompute, Muon: s.Optimizer == Muon, Threads: j.engine().Threads(),
		Replicas: s.World, InProcess: s.Replicas, Stage: s.Zero, ShardSize: s.ShardSize,
		GPU: j.Device.CUDA, Mixed: j.runtimes[0].MixedPrecision(), Resumes: j.saved != nil, SpillsToDisk: s.Spill != "",
	}
	w.Tokenizes = s.SampleEvery > 0 || len(s.Data) == 0 || slices.ContainsFunc(slices.Concat(s.Data, s.ValData), mayBeText)
	for _, file := range j.bundle.Files {
		w.TokenizerFiles += int64(len(file))
	}
	w.Regrows = s.RegrowEvery > 0 && (s.Steps >= s.RegrowEvery || s.Steps == oneEpoch)
	if j.prunes() {
		w.PrunedFrom = &j.source.Recipe
	}
	return w
}

// mayBeText guesses from a name, since memory is planned before the data is read.
func mayBeText(path string) bool {
	return !strings.Contains(path, ".bin") && !strings.Contains(path, ".npy")
}

// planMemory forecasts the run, and refuses one that can't fit.
func (j *job) planMemory(ctx context.Context) error {
	_, neighbours, err := j.neighbours(ctx)
	if err != nil {
		return err
	}
	free := freeMemory{bytes: math.MaxInt64}
	system, err := sysmem.ReadShare(neighbours)
	if err == nil {
		free = freeMemory{bytes: system.Available, container: system.Limited, sharedBy: neighbours, ulimit: system.Ulimit}
	}
	s, budgeted := j.budgeted(), free
	if j.Device.CUDA {
		if budgeted, err = j.fullestGPU(); err != nil {
			return err
		}
	}
	j.memory, err = fit(j.workload(), s, budgeted)
	if err != nil {
		return err
	}
	if j.memory.Peak > free.bytes && j.Device.CUDA {
		remedy := "free some, or train a smaller model"
		if j.memory.Offloaded > 0 {
			remedy = "give -spill a folder on a disk"
		}
		return fmt.Errorf("beside the GPU's, the run needs about %s of the host's memory, and %v: %s", cli.FormatSize(j.memory.Peak), free, remedy)
	}
	if j.memory.Disk > 0 {
		// Files in memory don't count against a ulimit.
		if free.ulimit == "" && scratch.InMemory(s.Spill) && j.memory.Peak+j.memory.Disk > free.bytes {
			return fmt.Errorf("the folder to spill to is kept in memory, so the run needs about %s, and %v: give -spill a folder on a disk",
				cli.FormatSize(j.memory.Peak+j.memory.Disk), free)
		}
		if err := scratch.CheckSpace(s.Spill, j.memory.Disk*int64(neighbours)); err != nil {
			return fmt.Errorf("%w; -spill names the folder, and a larger -memory needs less disk", err)
		}
	}
	return nil
}

// freeMemory is the memory that the system has for this process, or that a GPU has.
type freeMemory struct {
	bytes     int64
	container bool
	sharedBy  int
	ulimit    string // the command, if that is what limits it
	gpu       string // its name
}

// budget leaves some of it to the page cache and to other programs.
func (r freeMemory) budget() int64 { return r.bytes / 10 * 9 }

func (r freeMemory) String() string {
	if r.gpu != "" {
		return r.gpu + " has " + cli.FormatSize(r.bytes) + " free"
	}
	if r.ulimit != "" {
		return r.ulimit + " leaves " + cli.FormatSize(r.bytes)
	}
	text := "this machine has " + cli.FormatSize(r.bytes) + " free"
	if r.container {
		text = "the limit on this container or job leaves " + cli.FormatSize(r.bytes)
	}
	if r.sharedBy > 1 {
		text += fmt.Sprintf(" for each of its %d ranks", r.sharedBy)
	}
	return text
}

// fit returns the forecast of a run within its budget, or says what would fit.
func fit(w forecast.Workload, s Settings, free freeMemory) (forecast.Memory, error) {
	limit, against := free.bytes, free.String()
	if s.Memory > 0 || s.Spill != "" {
		limit = free.budget()
		if s.Memory > 0 && s.Memory <= free.bytes {
			limit, against = s.Memory, "-memory is "+cli.FormatSize(s.Memory)
		}
		w.Budget = max(limit, 1)
	}
	memory, err := forecast.Make(w)
	need := "the run needs about " + cli.FormatSize(memory.Budgeted()) + " of memory"
	tooSmall, over := errors.AsType[*forecast.TooSmallError](err)
	if over {
		need = "even with all that can be " + spilledTo(w) + " there, the run needs " + cli.FormatSize(tooSmall.Least) + " of memory"
	} else if err != nil || memory.Budgeted() <= limit {
		return memory, err
	}

	var ways []string
	if flags := lighter(w, limit); flags != "" {
		ways = append(ways, flags)
	}
	if over && tooSmall.Least <= free.bytes {
		ways = append(ways, fmt.Sprintf("-memory %dMiB", tooSmall.Least>>20+1))
	} else if !over {
		if way := spilling(w, free.budget()); way != "" {
			ways = append(ways, way)
		}
	}
	if len(ways) == 0 && free.ulimit != "" && limit != s.Memory {
		return memory, fmt.Errorf("%s, and %s: raise that limit, or train a smaller model", need, against)
	}
	if len(ways) == 0 {
		return memory, fmt.Errorf("%s, and %s: lower -seq, or train a smaller model", need, against)
	}
	return memory, fmt.Errorf("%s, and %s; it would fit with %s", need, against, strings.Join(ways, ", or with "))
}

func spilledTo(w forecast.Workload) string {
	if w.GPU && !w.SpillsToDisk {
		return "in the host's memory"
	}
	return "on disk"
}

// spilling returns flags that fit the workload into a budget by spilling, or "".
func spilling(w forecast.Workload, budget int64) string {
	const unit = 16 << 20
	w.Budget = budget / unit * unit
	if w.Budget == 0 {
		return ""
	}
	way := fmt.Sprintf("-memory %dMiB", w.Budget>>20)
	if memory, err := forecast.Make(w); err == nil {
		return fmt.Sprintf("%s, which keeps %s %s", way, cli.FormatSize(memory.Disk+memory.Offloaded), spilledTo(w))
	}
	if flags := lighter(w, w.Budget); flags != "" {
		return way + " " + flags
	}
	return ""
}

// lighter returns flags that make the same updates within limit, the fastest first, or "".
func lighter(w forecast.Workload, limit int64) string {
	const mostCuts = 64 // smaller batches to try, each with a forecast
	var batches []int
	for batch := w.Batch; batch >= 1 && len(batches) < mostCuts; batch = smallerDivisor(w.Batch, batch) {
		batches = append(batches, batch)
	}
	lastStage := 3
	if w.Replicas == 1 {
		lastStage = w.Stage
	}
	for _, recompute := range []bool{w.Recompute, true} {
		for stage := w.Stage; stage <= lastStage; stage++ {
			for _, batch := range batches {
				other := w
				other.Recompute, other.Stage, other.Batch, other.Accum = recompute, stage, batch, w.Accum*(w.Batch/batch)
				if memory, err := forecast.Make(other); err == nil && memory.Budgeted() <= limit {
					return changedFlags(w, other)
				}
			}
		}
	}
	return ""
}

// smallerDivisor returns the largest divisor of n that is at most half of below, or 0.
func smallerDivisor(n, below int) int {
	best := 0
	for small := 1; small*small <= n; small++ {
		for _, divisor := range [2]int{small, n / small} {
			if n%small == 0 && divisor <= below/2 {
				best = max(best, divisor)
			}
		}
	}
	return best
}

func changedFlags(from, to forecast.Workload) string {
	var flags []string
	if to.Batch != from.Batch {
		flags = append(flags, fmt.Sprintf("-batch %d -accum %d", to.Batch, to.Accum))
	}
	if to.Stage != from.Stage {
		flags = append(flags, fmt.Sprint("-zero ", to.Stage))
	}
	if to.Recompute != from.Recompute {
		flags = append(flags, "-recompute")
	}
	return strings.Join(flags, " ")
}
