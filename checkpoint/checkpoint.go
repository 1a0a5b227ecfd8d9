// Package checkpoint reads and writes whole models.
//
// One call gives a pretrained model, and one exports it:
//
//	model, tok, err := checkpoint.LoadGPT2(ctx, "gpt2", checkpoint.Options{}) // or LoadLlama
//	...
//	err = checkpoint.Export(ctx, "my-model", model, checkpoint.ExportOptions{Tokenizer: tok})
//
// A model's name is the path of an llm.c checkpoint (version 1, 3 or 5), of a
// Hugging Face folder or safetensors file, or of a run folder that the train
// command wrote. If there is no such path, it is a name on the Hugging Face hub,
// which may end in @REVISION: a branch, a tag or a commit.
// Downloads go to the cache that Python's huggingface_hub uses, and honour
// HF_HOME, HF_ENDPOINT, HF_HUB_OFFLINE and HF_TOKEN. A cached model is checked for a
// newer commit, and is used as it is if the hub does not answer.
//
// [Open] separates finding a model from reading its weights. Use it for a run
// of any kind of model, or to place a model on replicas or on disk before it
// has values. Loading never holds a second copy of the weights.
//
// To save and load a module of your own, use nn.Save and nn.Load.
package checkpoint

import (
	"context"
	"fmt"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/tokenizer"
)

// Options configures [Open], [LoadGPT2] and [LoadLlama]. The zero value suits most programs.
type Options struct {
	// Threads is the number of threads that read weights; 0 means all CPUs.
	Threads int
	// Progress, if set, is called as a file is downloaded. total is -1 if unknown.
	Progress func(file string, done, total int64)
	// Warn, if set, is told of what is ignored or guessed.
	Warn func(message string)
}

// LoadGPT2 returns the named GPT-2 with its weights. The tokenizer is nil if
// the model has none that package tokenizer can use; [Checkpoint.Tokenizer] says why.
func LoadGPT2(ctx context.Context, name string, options Options) (*gpt2.Model, *tokenizer.Tokenizer, error) {
	return load[*gpt2.Model](ctx, name, "GPT-2", options)
}

// LoadLlama is [LoadGPT2] for a Llama, Qwen2 or Qwen3, such as "HuggingFaceTB/SmolLM2-135M".
func LoadLlama(ctx context.Context, name string, options Options) (*llama.Model, *tokenizer.Tokenizer, error) {
	return load[*llama.Model](ctx, name, "Llama", options)
}

func load[M Model](ctx context.Context, name, title string, options Options) (none M, _ *tokenizer.Tokenizer, _ error) {
	c, err := Open(ctx, name, options)
	if err != nil {
		return none, nil, err
	}
	defer c.Close()
	built, err := c.NewModel()
	if err != nil {
		return none, nil, fmt.Errorf("%s: %w", name, err)
	}
	model, ok := built.(M)
	if !ok {
		return none, nil, fmt.Errorf("%s: it is a %s model, not a %s; use checkpoint.Open", name, c.file.Recipe.Config.Kind(), title)
	}
	if err := c.Load(ctx, model); err != nil {
		return none, nil, err
	}
	t, _ := c.Tokenizer()
	return model, t, nil
}

// Checkpoint is a stored model that is open for reading. It is safe for concurrent use.
type Checkpoint struct{ file *modelfile.File }

// Open finds the named model, downloading it if need be, and checks its
// headers. It does not load the weights.
func Open(ctx context.Context, name string, options Options) (*Checkpoint, error) {
	file, err := modelfile.Open(ctx, builtin.Table(), name, modelfile.Options(options))
	if err != nil {
		return nil, err
	}
	return &Checkpoint{file}, nil
}

// Model is what a checkpoint can hold: a *gpt2.Model or a *llama.Model, whose MLP
// matrices may be sparse, or a *gru.LanguageModel. Later releases may add kinds. Use a type switch
// for the rest of a kind's methods, such as NewDecoder.
type Model interface {
	// Forward maps int32 ids [rows, length] to the logits of each next token.
	Forward(ids *autograd.Var) *autograd.Var
	// Loss returns the mean cross-entropy of the targets.
	Loss(ids, targets *autograd.Var) *autograd.Var
}

// NewModel returns a model of the checkpoint's kind and sizes. It has no
// weights until [Checkpoint.Load].
func (c *Checkpoint) NewModel() (Model, error) { return c.file.Recipe.Build() }

// Load reads the weights into a model, whose parameters must have the
// checkpoint's names and shapes. If the model is sharded, each replica calls
// Load and keeps its own share. A failure may leave the model partly loaded.
func (c *Checkpoint) Load(ctx context.Context, model Model) error { return c.file.Load(ctx, model) }

// Tokenizer returns the model's tokenizer, which carries its template, special tokens and
// generation settings. Where the files name none, a vocabulary of 256 means bytes, and for a
// GPT-2 one of 50,257 to 50,304 means GPT-2's.
func (c *Checkpoint) Tokenizer() (*tokenizer.Tokenizer, error) { return c.file.Tokenizer() }

// String describes the model's kind and sizes.
func (c *Checkpoint) String() string { return c.file.Recipe.String() }

// Close releases the files, which a loaded model does not need. It returns nil.
func (c *Checkpoint) Close() error {
	c.file.Close()
	return nil
}

// ExportOptions configures [Export].
type ExportOptions struct {
	// Tokenizer, if set, is written with the files that it came with: template, special tokens
	// and generation settings. llm.c's format has no place for it.
	Tokenizer *tokenizer.Tokenizer
	// TokenizerFrom, if set in place of Tokenizer, is a checkpoint whose tokenizer and files are written,
	// even if they are of a kind that package tokenizer can't use. It may have been closed.
	TokenizerFrom *Checkpoint
	// BF16 rounds the weights to bfloat16, which halves their size.
	BF16 bool
	// Quantize is how a GGUF file stores the matrices: "f32", "f16" or "q8_0". Empty means "f16".
	Quantize string
	// Overwrite allows replacing a model, with all its tokenizer files and settings, but never
	// a run or a file of another kind. A path that is taken gives an error that matches fs.ErrExist.
	Overwrite bool
	// Discard reads the weights but writes nothing. Exporting a model that is placed
	// on replicas is collective: all of them call Export, and all but one set Discard.
	Discard bool
}

// Export writes a *gpt2.Model or a *llama.Model: as GGUF if path ends in ".gguf", as an llm.c checkpoint
// if it ends in ".bin", and otherwise as a Hugging Face folder. Sparse layers are written dense. It
// refuses a model that the format cannot describe, and leaves no file half written.
func Export(ctx context.Context, path string, model Model, options ExportOptions) error {
	config, ok := builtin.ConfigOf(model)
	module, isModule := model.(arch.Model)
	if !ok || !isModule {
		return fmt.Errorf("%s: only a *gpt2.Model or a *llama.Model can be exported, and this is nil or a %T; save it with nn.Save", path, model)
	}
	how := modelfile.ExportOptions{
		Tokenizer: options.Tokenizer, BF16: options.BF16, Quantize: options.Quantize, Overwrite: options.Overwrite, Discard: options.Discard,
	}
	if options.Quantize != "" && modelfile.FormatOf(path) != modelfile.GGUF {
		return fmt.Errorf("%s: Quantize is for a GGUF file, whose name ends in .gguf", path)
	}
	if options.TokenizerFrom != nil {
		if options.Tokenizer != nil {
			return fmt.Errorf("%s: set Tokenizer or TokenizerFrom, not both", path)
		}
		how.Bundle = &options.TokenizerFrom.file.Bundle
	}
	return modelfile.Export(ctx, builtin.Table(), path, config, module, how)
}
