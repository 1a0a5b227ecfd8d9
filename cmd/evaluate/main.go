// Command evaluate measures a model's loss on some data, or its accuracy in multiple choice.
package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/forecast"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
)

const (
	usualPassTokens = 1 << 10
	mostPassTokens  = 1 << 14 // larger passes are no faster, and only risk the memory
)

const damagedWeights = "the model's weights are damaged or its training diverged"

func main() { cli.Main(command()) }

type settings struct {
	flags             *cli.Flags
	model, tokenizer  string
	inputs, choices   []string
	data              dataflags.Settings
	batch, seq        int
	stride, maxTokens int
	device            deviceflag.Choice
}

func command() cli.Command {
	return cli.Command{
		Name:    "evaluate",
		Summary: "Measure a model's loss on some data, or its accuracy in multiple choice.",
		Usage:   "-ckpt MODEL [-data DATA... | -choices FILE] [flags]",
		Details: "The data is cut into rows, and every token but the first is predicted once. " +
			"Bits per byte compare models whose tokenizers differ. " +
			"Of conversations, the tokens that train would train on are scored. " +
			"Of a folder with splits, the validation split is read, or else the test split.\n\n" + modelarg.Help,
		Examples: []string{
			"evaluate -ckpt runs/a/best",
			"evaluate -ckpt runs/a -data held-out.txt -seq 256 -stride 128",
			"evaluate -ckpt gpt2 -data val.bin -seq 64 -max-tokens 10000 -json",
			"evaluate -ckpt gpt2 -choices hellaswag_val.jsonl",
		},
		MaxArgs: cli.Any, // the shell may have expanded a glob after -data
		Setup: func(f *cli.Flags) cli.Action {
			s := settings{flags: f}
			f.Group("Model")
			f.StringVar(&s.model, "ckpt", "", "read the weights from `MODEL`")
			f.StringVar(&s.tokenizer, "tokenizer", "", "use the tokenizer `NAME`, not the model's own: "+modelarg.TokenizerHelp)
			s.device.Declare(f)
			f.Group("Data")
			f.StringsVar(&s.inputs, "data", "the `DATA`: text, records, token files, a folder, a glob, or -; may be repeated (default: a run's held-out part)")
			f.StringsVar(&s.choices, "choices", "score the multiple choice in `FILE`, whose records have ctx, endings and label, as in HellaSwag; may be repeated")
			s.data.Declare(f)
			s.data.DeclareChat(f)
			f.Group("Rows")
			f.CountVar(&s.seq, "seq", 0, 1, "`N` tokens in a row (default: the model's context, or what conversations need)")
			f.CountVar(&s.stride, "stride", 0, 1, "start a row every `N` tokens, so that rows overlap and each token has more context (default: -seq)")
			f.CountVar(&s.batch, "batch", 0, 1, "at most `N` rows in a pass, which changes only speed and memory (default: 1,024 tokens' worth)")
			f.CountVar(&s.maxTokens, "max-tokens", 0, 1, "predict only the first `N` tokens")
			return s.run
		},
	}
}

func (s *settings) run(ctx context.Context, env *cli.Env, moreInputs []string) error {
	switch {
	case s.model == "":
		return cli.Usagef("name a model with -ckpt, such as a run folder or gpt2")
	case s.flags.Given("tokenizer") && s.tokenizer == "":
		return cli.Usagef("-tokenizer is empty")
	case len(s.choices) > 0:
		if err := s.checkChoicesFlags(); err != nil {
			return err
		}
		s.choices = append(s.choices, moreInputs...)
	case len(s.inputs) == 0 && len(moreInputs) > 0:
		return cli.Usagef("unexpected argument %q: put the data after -data", moreInputs[0])
	default:
		s.inputs = append(s.inputs, moreInputs...)
	}
	runtime, gpu, err := s.device.Runtime(ctx, env, false)
	if err != nil {
		return err
	}
	file, err := modelarg.Open(ctx, env, s.model)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := cmp.Or(s.checkSeq(file.Recipe), gpu.CheckMemory(s.model, file.WeightBytes(), file.WeightBytes(), "use a smaller model")); err != nil {
		return err
	}
	var result fmt.Stringer
	if len(s.choices) > 0 {
		result, err = s.scoreChoices(ctx, env, runtime, gpu, file)
	} else {
		result, err = s.scoreData(ctx, env, runtime, gpu, file)
	}
	if err != nil {
		return err
	}
	if env.JSON {
		return env.Emit(result)
	}
	where := ""
	if gpu != nil {
		where = ", on " + gpu.String()
	}
	env.Printf("%v%s\n", result, where)
	return nil
}

func (s *settings) rowsInPass(seq int) int {
	return max(1, min(cmp.Or(s.batch, usualPassTokens/seq), mostPassTokens/seq))
}

func (s *settings) checkSeq(model arch.Recipe) error {
	if longest := model.Config.RowLimit().Longest; s.seq > longest {
		return cli.Usagef("-seq is %d, and this model reads at most %d tokens at a time", s.seq, longest)
	}
	return nil
}

// checkMemory allows for the weights and for one pass.
func checkMemory(gpu *deviceflag.GPU, file *modelfile.File, batch, seq int) error {
	bytes := file.WeightBytes() + float64(forecast.ScoringBytes(file.Recipe, batch, seq))
	return gpu.CheckMemory(file.Name, bytes, file.WeightBytes(), "lower -seq or -batch")
}
