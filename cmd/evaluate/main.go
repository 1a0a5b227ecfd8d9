// Command evaluate measures a model's loss and perplexity on some data.
package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/forecast"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/cli/progress"
	"github.com/gradus-ml/gradus/internal/cli/trainjob"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/text/rowset"
	"github.com/gradus-ml/gradus/tensor"
)

const (
	usualPassTokens = 1 << 10
	mostPassTokens  = 1 << 14 // larger passes are no faster, and only risk the memory
)

func main() { cli.Main(command()) }

type settings struct {
	flags             *cli.Flags
	model, tokenizer  string
	inputs            []string
	data              dataflags.Settings
	batch, seq        int
	stride, maxTokens int
	device            deviceflag.Choice
}

func command() cli.Command {
	return cli.Command{
		Name:    "evaluate",
		Summary: "Measure a model's loss and perplexity on some data.",
		Usage:   "-ckpt MODEL [-data DATA...] [flags]",
		Details: "The data is cut into rows, and every token but the first is predicted once. " +
			"Bits per byte compare models whose tokenizers differ. " +
			"Of conversations, the tokens that train would train on are scored. " +
			"Of a folder with splits, the validation split is read, or else the test split.\n\n" + modelarg.Help,
		Examples: []string{
			"evaluate -ckpt runs/a/best",
			"evaluate -ckpt runs/a -data held-out.txt -seq 256 -stride 128",
			"evaluate -ckpt gpt2 -data val.bin -seq 64 -max-tokens 10000 -json",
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
	case len(s.inputs) == 0 && len(moreInputs) > 0:
		return cli.Usagef("unexpected argument %q: put the data after -data", moreInputs[0])
	}
	s.inputs = append(s.inputs, moreInputs...)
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
	var scored trainjob.HeldOut
	if len(s.inputs) == 0 {
		scored, err = s.openHeldOut(ctx, env, file)
	} else {
		scored, err = s.openRows(ctx, env, file)
	}
	if err != nil {
		return err
	}
	defer scored.Close()
	batch := max(1, min(cmp.Or(s.batch, usualPassTokens/scored.Seq), mostPassTokens/scored.Seq))
	if err := checkMemory(gpu, file, int(min(int64(batch), scored.Count)), scored.Seq); err != nil {
		return err
	}
	model, err := file.Model(ctx)
	if err != nil {
		return err
	}
	result, err := measure(ctx, env, runtime, model, scored, batch)
	if err != nil {
		return err
	}
	result.Stride, result.Device = s.stride, gpu.ID()
	if env.JSON {
		return env.Emit(result)
	}
	env.Printf("%v%s\n", result, where(gpu))
	return nil
}

func where(gpu *deviceflag.GPU) string {
	if gpu == nil {
		return ""
	}
	return ", on " + gpu.String()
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

type report struct {
	Loss        float64  `json:"loss"`
	Perplexity  float64  `json:"perplexity"`
	BitsPerByte *float64 `json:"bits_per_byte,omitempty"`
	Tokens      int64    `json:"tokens"`
	Bytes       int64    `json:"bytes,omitempty"`
	Seq         int      `json:"seq"`
	Stride      int      `json:"stride,omitempty"`
	Device      string   `json:"device"`
}

func (r report) String() string {
	text := fmt.Sprintf("loss %.4f, perplexity %.5g, over %d tokens in rows of %d", r.Loss, r.Perplexity, r.Tokens, r.Seq)
	if r.Stride > 0 {
		text += fmt.Sprintf(" at a stride of %d", r.Stride)
	}
	if r.BitsPerByte != nil {
		text += fmt.Sprintf("; %.4f bits per byte", *r.BitsPerByte)
	}
	return text
}

// measure weights each pass by its targets, since the last may have fewer.
func measure(ctx context.Context, env *cli.Env, runtime *tensor.Runtime, model arch.Model, scored trainjob.HeldOut, batch int) (report, error) {
	bar := progress.New(env.Stderr)
	defer bar.Clear()
	tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
	began := time.Now()
	r, text := report{Seq: scored.Seq}, newByteCounter(scored.Tokenizer)
	var (
		sum  float64
		done int64
	)
	for done < scored.Count {
		read, err := rowset.Read(scored.Rows, done, int(min(int64(batch), scored.Count-done)))
		if err != nil {
			return r, err
		}
		mean, err := tape.Predict(ctx, func() *autograd.Var { return model.BatchLoss(tape, read) })
		if err != nil {
			return r, err
		}
		loss, counted := float64(tensor.Values[float32](mean)[0]), read.Trained
		if math.IsNaN(loss) || math.IsInf(loss, 0) {
			return r, fmt.Errorf("the loss is %v after token %d: the model's weights are damaged or its training diverged", loss, r.Tokens)
		}
		sum += loss * float64(counted)
		r.Tokens += counted
		text.add(tensor.Values[int32](read.Targets))
		r.Loss = sum / float64(r.Tokens)
		done = min(done+int64(batch), scored.Count)
		bar.Update(progress.Status{Done: done, Total: scored.Count, Loss: r.Loss, TokensPerSecond: float64(r.Tokens) / time.Since(began).Seconds()})
	}
	r.Perplexity = math.Exp(r.Loss)
	if text.total > 0 {
		r.Bytes, r.BitsPerByte = text.total, new(sum/math.Ln2/float64(text.total))
	}
	return r, nil
}
