// Package trainjob is the train command without its flags and printing. It turns a request into a
// model, data and settings, sees that they fit in memory, and runs package trainer on each replica.
package trainjob

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/forecast"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/tokenizer"
	"github.com/gradus-ml/gradus/trainer"
)

// Request is a command line.
type Request struct {
	Flags *cli.Flags
	Given Settings // only those whose flags were given count

	Checkpoint, New               string
	Layers, Heads, Width, Context int // 0 keeps the kind's
	Tokenizer                     string
	Density                       float64
	Block                         int
	LoRA                          arch.LoRA
	BatchTokens                   int
	Epochs                        float64
	Device                        deviceflag.Choice

	Out, Resume                   string
	NoSave, ResumeIfSaved, DryRun bool

	// Draw, if set, draws a run's metrics as its loss curve.
	Draw func(imagePath, metricsPath string) error
	// CheckOutputs is given the files that are read as data, and may refuse the run.
	CheckOutputs func(inputs []string) error
	// NewProfile, if set, gives the profile for replica 0's passes.
	NewProfile func(module any) *autograd.Profile
}

// Plan is what a run is about to do.
type Plan struct {
	Settings
	Kernel    string
	GPU       *deviceflag.GPU // replica 0's, or nil
	Mixed     bool            // mixed precision is in use
	Int16     string          // the CPU's kernels for it
	Threads   int             // of this process
	Ranks     int
	Model     arch.Recipe
	Params    int64
	Trainable int64
	Advice    string // on the choice of the model

	DataPlan

	FirstStep  int     // the updates made before
	Endless    bool    // only a time limit or a signal ends it
	Epochs     float64 // made by the last step
	EpochSteps float64
	Rate       float64 // the highest that is still to come
	Dir        string

	Forecast forecast.Memory
	StepTime time.Duration // in a dry run
}

// DataPlan is what a run has read, and how it is divided.
type DataPlan struct {
	Training, Validation   Input // Validation is empty if its tokens are held out of Training's
	TrainTokens, ValTokens int64
	Blocks                 int          // that the held-out tokens are spread in; 0 for a tail
	ScoredTokens           int64        // in each validation
	Chats                  *ExamplePlan // nil but for conversations, whose counts of tokens are those that are trained
}

// Input is data, and phrases for what was read of it and skipped.
type Input struct {
	Inputs        []string
	Read, Skipped string
}

// Outcome is how far a run came.
type Outcome struct {
	Step          int
	Dir           string        // "" if nothing was kept
	Stopped       bool          // by a signal, after saving
	Best          *trainer.Best // nil without validation
	OutOfPatience bool
}

// A Listener is told what happens. Under MPI only rank 0's is.
type Listener interface {
	Start(Plan)
	Event(trainer.Event)
	Sample(step int, prompt, continuation string)
	Warn(message string)
	// End follows a run that finished or was stopped. Its error fails the run.
	End(Outcome) error
}

// job is one process's part of a run. One that only reads the data has no flags, rank or listener.
type job struct {
	Request
	env      *cli.Env
	listener Listener
	rank     *device.Replica // this process among those of MPI; the only one without
	ranks    int

	model      arch.Recipe
	params     int64
	trainable  int64
	base       *modelfile.File  // under the adapter of a resumed run
	bundle     modelfile.Bundle // what goes into saves beside the weights
	source     *modelfile.File  // the weights to start from, or nil
	settings   Settings
	saved      *Settings // of the run that is resumed, or nil
	savedAs    string    // the folder of its save
	firstStep  int
	firstRow   int64
	wasMisread bool // the run's data was misread, so it goes on in a new folder

	inputs, valInputs []string // as the user wrote them
	tokenizer         *tokenizer.Tokenizer
	training          dataflags.Data // with what is held out
	corpora           []dataflags.Data
	read              DataPlan
	rows, valRows     rows
	scoredRows        int64 // of valRows
	prompt            []int32

	gpus     []*deviceflag.GPU
	runtimes []*tensor.Runtime // one for each replica in this process
	memory   forecast.Memory

	// Replica 0 writes these.
	outcome Outcome
	drawnAt time.Time
}

// Run does what the request asks, as one rank of a job. After a stop it returns a cli.Stop.
func Run(ctx context.Context, env *cli.Env, rank *device.Replica, request Request, listener Listener) error {
	j := &job{Request: request, env: env, listener: listener, rank: rank, ranks: rank.Count()}
	defer j.close()
	for _, stage := range []func(context.Context) error{
		j.checkFlags, j.openGPUs, j.resolve, j.openGPUs, j.makeRuntimes, j.planMemory, j.openData, j.compareData, j.checkOutputs,
	} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	if j.DryRun {
		return j.dryRun()
	}
	err := j.train(ctx)
	if !j.isRankZero() {
		return cmp.Or(err, j.stop(ctx))
	}
	j.drawCurve()
	if err != nil {
		return j.explain(err)
	}
	return cmp.Or(listener.End(j.outcome), j.stop(ctx))
}

func (j *job) checkOutputs(context.Context) error {
	var inputs []string
	for _, corpus := range j.corpora {
		inputs = append(inputs, corpus.Files()...)
	}
	return j.CheckOutputs(inputs)
}

func (j *job) isRankZero() bool { return j.rank == nil || j.rank.Index() == 0 }

func (j *job) warn(message string) {
	if j.isRankZero() && j.listener != nil {
		j.listener.Warn(message)
	}
}

func (j *job) warnf(format string, args ...any) { j.warn(fmt.Sprintf(format, args...)) }

func (j *job) notef(format string, args ...any) {
	if j.isRankZero() {
		j.env.Notef(format, args...)
	}
}

func (j *job) close() {
	if j.source != nil {
		j.source.Close()
	}
	if j.base != nil {
		j.base.Close()
	}
	for _, corpus := range j.corpora {
		_ = corpus.Close() // It was only read.
	}
}

// makeRuntimes divides the threads among this process's replicas.
func (j *job) makeRuntimes(context.Context) error {
	threads := cmp.Or(j.env.Threads, runtime.GOMAXPROCS(0))
	if j.ranks > 1 {
		threads = cmp.Or(j.env.Threads, j.rank.Threads())
	}
	for i := range j.settings.Replicas {
		options := cpu.Options{Threads: max(1, threads/j.settings.Replicas), Mixed: j.settings.Precision == Mixed, Warn: func(string) {}}
		if i == 0 {
			options.Warn = j.env.Warn
		}
		own, err := j.gpu(i).Runtime(options)
		if err != nil {
			return err
		}
		j.runtimes = append(j.runtimes, own)
	}
	return nil
}

func (j *job) engine() *cpu.Engine { return (*compute.Runtime)(j.runtimes[0]).CPU() }

func (j *job) plan() Plan {
	return Plan{
		Settings: j.settings, Kernel: j.engine().Name(), Int16: j.engine().Mixed(), Threads: j.engine().Threads() * len(j.runtimes), Ranks: j.ranks,
		GPU: j.gpu(0), Mixed: j.runtimes[0].MixedPrecision(),
		Model: j.model, Params: j.params, Trainable: j.trainable, FirstStep: j.firstStep, Endless: j.settings.Steps == endless,
		DataPlan: j.read, Epochs: j.epochs(), EpochSteps: float64(j.rows.Len()) / float64(j.settings.rows()),
		Rate: j.settings.highestRate(j.firstStep), Dir: j.outcome.Dir, Forecast: j.memory, Advice: j.advice(),
	}
}

func (j *job) dryRun() (err error) {
	if !j.isRankZero() {
		return nil
	}
	plan := j.plan()
	plan.StepTime, err = forecast.StepTime(j.workload(), j.memory, (*compute.Runtime)(j.runtimes[0]))
	if err == nil {
		j.listener.Start(plan)
	}
	return err
}

// train runs this process's replicas. A stop is not an error here, since an error would cancel the replicas that are still saving.
func (j *job) train(ctx context.Context) error {
	if j.settings.Replicas == 1 {
		return j.trainReplica(ctx, j.rank, j.runtimes[0], &j.outcome)
	}
	return j.runReplicas(ctx, func(ctx context.Context, r *device.Replica) error {
		outcome := new(Outcome)
		if r.Index() == 0 {
			outcome = &j.outcome
		}
		return j.trainReplica(ctx, r, j.runtimes[r.Index()], outcome)
	})
}

// stop returns the exit of a run that was stopped, here or on another rank.
func (j *job) stop(ctx context.Context) error {
	if !j.outcome.Stopped {
		return nil
	}
	return cmp.Or(context.Cause(ctx), error(cli.Terminated))
}
