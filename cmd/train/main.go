// Command train trains or fine-tunes a language model.
package main

import (
	"context"
	"errors"

	"github.com/gradus-ml/gradus/device/mpi"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/cli/trainjob"
	"github.com/gradus-ml/gradus/internal/store/metrics/curve"
)

func main() { cli.Main(command()) }

func command() cli.Command { return commandWith(curve.Write) }

// commandWith lets tests do without the loss curve, which takes longer than their runs.
func commandWith(draw func(imagePath, metricsPath string) error) cli.Command {
	return cli.Command{
		Name:    "train",
		Summary: "Train a new language model, or fine-tune one.",
		Usage:   "[flags]",
		Details: "With no flags it trains a tiny GPT-2 on built-in stories. " +
			"The length of the run and the optimizer's settings default to what suits the model. " +
			"The weights that validate best are kept in the run's folder, as RUN/best. " +
			"Ctrl-C saves the run, and prints the command to resume it.\n\n" + modelarg.Help,
		Examples: []string{
			"train",
			"train -ckpt gpt2 -data books/ -out runs/books",
			"train -resume runs/books -epochs 3 -device cuda",
			"train -new gru -data play.txt -max-time 5m",
			"train -new gpt2-xl -data 'shards/*.bin' -memory 4GiB -dry-run",
			"mpirun -n 4 --bind-to none train -new gpt2 -data 'shards/*.bin' -zero 3",
		},
		Setup: func(f *cli.Flags) cli.Action {
			o := &options{Request: trainjob.Request{Flags: f, Draw: draw}}
			o.declare(f)
			return o.run
		},
	}
}

func (o *options) run(ctx context.Context, env *cli.Env, _ []string) error {
	o.ResumeIfSaved = o.resumeIfSaved == "1"
	o.CheckOutputs = func(inputs []string) error { return checkTrace(o.trace, inputs) }
	out := newPrinter(env, o, newTimings(o))
	defer out.bar.Clear()
	rank, err := mpi.Start(ctx, mpi.Options{Timeout: o.timeout, Warn: env.Warn})
	if err != nil {
		return err
	}
	err = trainjob.Run(ctx, env, rank, o.Request, out)
	if err != nil && !errors.As(err, new(cli.Stop)) {
		rank.Abort(err)
		return err
	}
	if closeErr := rank.Close(); err == nil {
		return closeErr
	}
	return err
}
