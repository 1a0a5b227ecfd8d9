// Command verify checks GPT-2's logits, loss, gradients and training steps against a reference.
package main

import (
	"context"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/cmd/verify/internal/verify"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/forecast"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/model/gpt2"
)

func main() { cli.Main(command()) }

type settings struct {
	state, model, losses string
	tolerance            float64
	profile              bool
	device               deviceflag.Choice
}

func command() cli.Command {
	return cli.Command{
		Name:    "verify",
		Summary: "Check GPT-2's logits, loss, gradients and ten training steps against a reference.",
		Usage:   "[flags]",
		Details: "The reference is a debug state in llm.c's format. The exit status is 1 if any check fails.\n\n" + modelarg.Help,
		Examples: []string{
			"verify",
			"verify -state gpt2_124M_debug_state.bin",
			"verify -state reference/debug_state.bin -ckpt gpt2 -losses reference/losses.txt",
		},
		Setup: func(f *cli.Flags) cli.Action {
			var s settings
			f.Group("Reference")
			f.StringVar(&s.state, "state", "", "the debug state `FILE` (default: "+defaultState+" if it is here, else a small embedded one)")
			f.StringVar(&s.model, "ckpt", "", "the `MODEL` it was made for (default: "+defaultModel+" or "+oracleModel+
				" beside the state, else "+defaultModel+")")
			f.StringVar(&s.losses, "losses", "", "a `FILE` of ten losses, one a line (default: "+defaultLosses+
				" beside the state, else a published list that fits)")
			f.Group("Checks")
			f.Float64Var(&s.tolerance, "tol", verify.DefaultTolerance, "the relative L2 `ERROR` allowed in each layer of each gradient")
			f.BoolVar(&s.profile, "profile", false, "show the time of each operation, forward and backward")
			s.device.Declare(f)
			return s.run
		},
	}
}

func (s *settings) run(ctx context.Context, env *cli.Env, _ []string) error {
	if s.tolerance <= 0 {
		return cli.Usagef("-tol is %g, and must be above 0", s.tolerance)
	}
	runtime, gpu, err := s.device.Runtime(ctx, env, false)
	if err != nil {
		return err
	}
	var in inputs
	defer in.close()
	if err := in.open(ctx, env, *s); err != nil {
		return err
	}
	if err := checkMemory(gpu, &in, runtime.Threads()); err != nil {
		return err
	}
	model, err := in.model.Recipe.Resize(func(s *arch.Sizes) { s.Dropout = 0 }).Build() // The reference has no dropout.
	if err != nil {
		return err
	}
	if err := in.model.Load(ctx, model); err != nil {
		return err
	}

	report := newReport(env, &in, runtime, gpu)
	options := verify.Options{Runtime: runtime, Tolerance: s.tolerance, Losses: in.losses, Report: report.add, Rounded: report.noteRounding}
	if s.profile {
		options.Profile = autograd.NewProfile(autograd.ProfileOptions{})
	}
	if err := verify.Run(ctx, model.(*gpt2.Model), in.state, options); err != nil {
		return err
	}
	return report.finish(options.Profile)
}

// checkMemory allows for a training step, and for the whole logits and their gradient beside it.
func checkMemory(gpu *deviceflag.GPU, in *inputs, threads int) error {
	model, batch, seq := in.model.Recipe, in.state.Batch, in.state.Seq
	step, err := forecast.Make(forecast.Workload{Model: model, Batch: batch, Seq: seq, Accum: 1, Threads: threads, Replicas: 1, InProcess: 1, GPU: gpu != nil})
	if err != nil {
		return err
	}
	logits := 4 * float64(batch) * float64(seq) * float64(model.Sizes().Vocab)
	return gpu.CheckMemory("checking "+in.model.Name, float64(step.Budgeted())+3*logits, float64(step.Peak)+logits, "use a smaller reference")
}
