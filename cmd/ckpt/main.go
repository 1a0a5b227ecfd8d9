// Command ckpt describes stored models, and converts them between formats.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/format/gguf"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
)

func main() { cli.Main(command()) }

func command() cli.Command {
	return cli.Command{
		Name:     "ckpt",
		Summary:  "Describe a stored model, or convert it to another format.",
		Examples: []string{"ckpt info gpt2", "ckpt convert runs/mine my-model"},
		Subcommands: []cli.Command{{
			Name:     "info",
			Summary:  "Check a model's weights, and show its format, shape and parameter count.",
			Usage:    "[flags] MODEL",
			Details:  modelarg.Help,
			Examples: []string{"ckpt info gpt2_124M.bin", "ckpt info -json runs/mine"},
			MinArgs:  1, MaxArgs: 1,
			Setup: func(*cli.Flags) cli.Action { return info },
		}, {
			Name:    "convert",
			Summary: "Write a model as a Hugging Face folder, a GGUF file or an llm.c checkpoint.",
			Usage:   "[flags] MODEL OUT",
			Details: "If OUT ends in .gguf it is a file for llama.cpp and Ollama, if in .bin an llm.c checkpoint, " +
				"and otherwise a Hugging Face folder. Sparse layers are written dense, and an adapter is merged.\n\n" + modelarg.Help,
			Examples: []string{
				"ckpt convert runs/mine my-model",
				"ckpt convert -quantize q8_0 runs/mine mine.gguf",
				"ckpt convert -bf16 gpt2 gpt2_124M_bf16.bin",
			},
			MinArgs: 2, MaxArgs: 2,
			Setup: setUpConvert,
		}},
	}
}

// The line of info -json has the keys of a storageInfo, of the recipe, and of a weightsInfo.
type (
	storageInfo struct {
		Format  modelfile.Format `json:"format"`
		Version int              `json:"version,omitempty"`
		Path    string           `json:"path"`
		Step    *int             `json:"step,omitempty"`
	}
	weightsInfo struct {
		Params int64    `json:"params"`
		DTypes []string `json:"dtypes"`
	}
)

func info(ctx context.Context, env *cli.Env, args []string) error {
	file, err := modelarg.Open(ctx, env, args[0])
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Check(ctx); err != nil {
		return err
	}
	if env.JSON {
		storage := storageInfo{Format: file.Format, Version: file.Version, Path: file.Path}
		if file.Format == modelfile.Run {
			storage.Step = &file.Step
		}
		line, err := arch.JoinObjects(storage, file.Recipe, weightsInfo{file.Parameters(), file.Encodings()})
		if err != nil {
			return err
		}
		return env.Emit(line)
	}
	row := func(label, value string) { env.Printf("%-11s %s\n", label, cli.OneLine(value)) }
	row("path", file.Path)
	row("format", describeFormat(file))
	if file.ValLoss != nil {
		row("val loss", fmt.Sprintf("%.4f", *file.ValLoss))
	}
	row("model", file.Recipe.String())
	if base := file.Recipe.LoRA.Base; file.Recipe.HasAdapter() {
		row("base", cmp.Or(base.Path, base.Name+"@"+base.Revision))
	}
	if _, unusual := file.Recipe.Config.Describe(); len(unusual) > 0 {
		row("with", strings.Join(unusual, ", "))
	}
	row("parameters", fmt.Sprintf("%s (%s)", humanize.Comma(file.Parameters()), strings.Join(file.Encodings(), ", ")))
	if t, err := file.Tokenizer(); err == nil {
		row("tokenizer", t.Name())
	} else {
		row("tokenizer", "unknown: "+strings.TrimPrefix(err.Error(), file.Name+": "))
	}
	return nil
}

func describeFormat(file *modelfile.File) string {
	switch file.Format {
	case modelfile.LLMC:
		return fmt.Sprintf("llm.c checkpoint, version %d", file.Version)
	case modelfile.PEFT:
		return "PEFT adapter"
	case modelfile.Run:
		return fmt.Sprintf("run folder, version %d, at step %d", file.Version, file.Step)
	}
	return "Hugging Face safetensors"
}

type convertLine struct {
	Format modelfile.Format `json:"format"`
	Path   string           `json:"path"`
}

func setUpConvert(f *cli.Flags) cli.Action {
	var options modelfile.ExportOptions
	var adapter bool
	f.Group("Output")
	f.BoolVar(&options.BF16, "bf16", false, "round the weights to bfloat16 (llm.c's version 5) instead of writing float32 (version 3)")
	f.ChoiceVar(&options.Quantize, "quantize", gguf.F16.String(), gguf.TypeNames(), "how a GGUF file stores the matrices")
	f.BoolVar(&adapter, "adapter", false, "write a model's LoRA adapter alone, as a folder for PEFT, instead of merging it")
	f.BoolVar(&options.Overwrite, "force", false, "replace a model that is already at OUT, with its tokenizer and settings")
	return func(ctx context.Context, env *cli.Env, args []string) error {
		out := args[1]
		toGGUF := modelfile.FormatOf(out) == modelfile.GGUF
		switch {
		case adapter && (out == "" || modelfile.FormatOf(out) != modelfile.HuggingFace):
			return cli.Usagef("-adapter writes a folder, and %q is no name for one", out)
		case toGGUF && options.BF16:
			return cli.Usagef("-bf16 is not for a GGUF file; choose its type with -quantize")
		case !toGGUF && f.Given("quantize"):
			return cli.Usagef("-quantize is for a GGUF file, and %q does not end in .gguf", out)
		}
		file, err := modelarg.Open(ctx, env, args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		convert, format := file.Convert, modelfile.FormatOf(out)
		switch {
		case adapter && !file.Recipe.HasAdapter():
			return cli.Usagef("-adapter is for a model with LoRA, and %s has none", file.Name)
		case adapter:
			convert, format = file.ConvertAdapter, modelfile.PEFT
		case file.LoadsToConvert():
			if err := cli.CheckMemory(file.Name, file.WeightBytes(), "use a smaller model"); err != nil {
				return err
			}
		}
		if err := convert(ctx, out, options); errors.Is(err, modelfile.ErrModelExists) {
			return fmt.Errorf("%w; choose another name, or replace it with -force", err)
		} else if err != nil {
			return err
		}
		if env.JSON {
			return env.Emit(convertLine{format, out})
		}
		env.Printf("wrote %s\n", cli.OneLine(out))
		return nil
	}
}
