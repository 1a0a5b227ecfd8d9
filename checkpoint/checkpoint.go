// Package checkpoint reads and writes whole models.
//
// One call gives a pretrained GPT-2, and one exports it:
//
//	model, tok, err := checkpoint.LoadGPT2(ctx, "gpt2", checkpoint.Options{})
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
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/tokenizer"
)

// Options configures [Open] and [LoadGPT2]. The zero value suits most programs.
type Options struct {
	// Threads is the number of threads that read weights; 0 means all CPUs.
	Threads int
	// Progress, if set, is called as a file is downloaded. total is -1 if unknown.
	Progress func(file string, done, total int64)
	// Warn, if set, is told of what is ignored or guessed.
	Warn func(message string)
}

// LoadGPT2 returns the named GPT-2 with its weights. The tokenizer is nil if
// the model has none that package tokenizer knows; [Checkpoint.Tokenizer] says why.
func LoadGPT2(ctx context.Context, name string, options Options) (*gpt2.Model, *tokenizer.Tokenizer, error) {
	c, err := Open(ctx, name, options)
	if err != nil {
		return nil, nil, err
	}
	defer c.Close()
	built, err := c.file.Recipe.Build()
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	model, ok := built.(*gpt2.Model)
	if !ok {
		return nil, nil, fmt.Errorf("%s: it is a %s model, not a GPT-2; use checkpoint.Open", name, c.file.Recipe.Config.Kind())
	}
	if err := c.Load(ctx, model); err != nil {
		return nil, nil, err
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

// Model is what a checkpoint can hold: a *gpt2.Model, whose MLP matrices may be
// sparse, or a *gru.LanguageModel. Later releases may add kinds. Use a type switch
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

// Tokenizer returns the model's tokenizer. Where the files name none, the size
// of the vocabulary decides.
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
	// Tokenizer, if set, is written into a Hugging Face folder.
	Tokenizer *tokenizer.Tokenizer
	// BF16 rounds the weights to bfloat16, which halves their size.
	BF16 bool
	// Overwrite allows replacing a model, with all its tokenizer files and settings, but never
	// a run or a file of another kind. A path that is taken gives an error that matches fs.ErrExist.
	Overwrite bool
	// Discard reads the weights but writes nothing. Exporting a model that is placed
	// on replicas is collective: all of them call Export, and all but one set Discard.
	Discard bool
}

// Export writes a model as an llm.c checkpoint if path ends in ".bin", and
// otherwise as a Hugging Face folder. Sparse layers are written dense. It
// refuses a model that the format cannot describe, and leaves no file half written.
func Export(ctx context.Context, path string, model *gpt2.Model, options ExportOptions) error {
	return modelfile.Export(ctx, builtin.Table(), path, builtin.GPT2(model.Config()), model, modelfile.ExportOptions(options))
}
