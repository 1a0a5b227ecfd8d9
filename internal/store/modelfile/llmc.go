package modelfile

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/model/gpt2"
)

// OpenLLMC opens an llm.c checkpoint that is not in a file of its own.
func OpenLLMC(name string, file *io.SectionReader) (*File, error) {
	f := &File{Name: name, Path: name}
	if err := f.readLLMC(file); err != nil {
		return nil, blame(name, err)
	}
	return f, nil
}

func (f *File) readLLMC(file *io.SectionReader) error {
	c, err := llmc.ReadCheckpoint(file, file.Size())
	if err != nil {
		return err
	}
	f.Format, f.Version = LLMC, c.Version
	if c.Version != llmc.VersionUnpadded {
		f.paddedVocab = c.PaddedVocab
	}
	f.Recipe = arch.OfGPT2(gpt2.Config{Layers: c.Layers, Heads: c.Heads, Width: c.Width, Vocab: c.Vocab, Context: c.Context})
	tensors := map[string]weightio.Stored{}
	for _, t := range c.Tensors() {
		tensors[t.Parameter] = weightio.Stored{File: file, Position: c.Position(t), Encoding: c.Encoding(), Shape: t.Shape}
	}
	f.setTensors(tensors)
	return f.Recipe.Validate()
}

// LLMCShape returns the model's sizes as llm.c has them, or says why llm.c's files cannot describe it.
func (f *File) LLMCShape() (llmc.Shape, error) {
	if f.Recipe.Kind != arch.GPT2 {
		return llmc.Shape{}, fmt.Errorf("%s: it is a %s model, and llm.c's files describe only GPT-2", f.Name, f.Recipe.Kind)
	}
	shape, err := llmcShape(f.Recipe.Config, f.paddedVocab)
	return shape, blame(f.Name, err)
}

// Departures lists where a model's maths is not that of OpenAI's GPT-2, with config.json's keys.
func Departures(c gpt2.Config) []string {
	var unusual []string
	for _, setting := range []struct {
		present bool
		name    string
	}{
		{c.MLPWidth != 0 && c.MLPWidth != 4*c.Width, fmt.Sprintf("an MLP width of %d (n_inner)", c.MLPWidth)},
		{c.Epsilon != 0 && c.Epsilon != defaultEpsilon, fmt.Sprintf("an epsilon of %g (layer_norm_epsilon)", c.Epsilon)},
		{c.ExactGELU, "the erf form of GELU (activation_function)"},
		{c.UnscaledAttention, "unscaled attention (scale_attn_weights)"},
		{c.ScaleByLayer, "attention scaled by layer (scale_attn_by_inverse_layer_idx)"},
		{c.UntiedHead, "an untied head (tie_word_embeddings)"},
	} {
		if setting.present {
			unusual = append(unusual, setting.name)
		}
	}
	return unusual
}

// llmcShape pads the vocabulary as llm.c does, unless paddedVocab says otherwise.
func llmcShape(c gpt2.Config, paddedVocab int) (llmc.Shape, error) {
	if unusual := Departures(c); len(unusual) > 0 {
		return llmc.Shape{}, fmt.Errorf("llm.c's format cannot describe %s; only a Hugging Face folder can", strings.Join(unusual, ", "))
	}
	shape := llmc.Shape{
		Context: c.Context, Vocab: c.Vocab, Layers: c.Layers, Heads: c.Heads, Width: c.Width,
		PaddedVocab: cmp.Or(paddedVocab, llmc.PadVocab(c.Vocab)),
	}
	return shape, shape.Check()
}

func writeLLMC(ctx context.Context, w io.Writer, c llmc.Checkpoint, sources map[string]weightio.Source) error {
	if err := c.WriteHeader(w); err != nil {
		return err
	}
	zeros := make([]byte, int64(c.Width)*c.Encoding().Size())
	for _, t := range c.Tensors() {
		if err := weightio.Write(ctx, w, c.Encoding(), sources[t.Parameter], false); err != nil {
			return err
		}
		for range t.Padding / int64(c.Width) {
			if _, err := w.Write(zeros); err != nil {
				return err
			}
		}
	}
	return nil
}
