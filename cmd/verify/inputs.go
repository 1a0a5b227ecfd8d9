package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gradus-ml/gradus/cmd/verify/internal/verify"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/model/gpt2"
)

const (
	defaultState  = "gpt2_124M_debug_state.bin"
	defaultModel  = "gpt2_124M.bin"
	oracleModel   = "model.bin"
	defaultLosses = "losses.txt"
	embeddedName  = "the embedded reference"
)

// inputs are the state, the model and the losses, each checked against the others.
type inputs struct {
	state     *llmc.State
	stateName string
	stateFile *os.File // nil for the embedded one

	model *modelfile.File

	losses     []float64
	lossesName string
}

// open takes the state and the losses first, so that a bad one is refused before any download.
func (in *inputs) open(ctx context.Context, env *cli.Env, s settings) error {
	if s.state == "" && disk.Exists(defaultState) {
		s.state = defaultState
	}
	if err := in.openState(s.state); err != nil {
		return err
	}
	if err := in.readLosses(s.losses); err != nil {
		return err
	}
	if err := in.openModel(ctx, env, s.model); err != nil {
		return err
	}
	if in.model.Recipe.Sparse() {
		return fmt.Errorf("%s: it is sparse, and a debug state has dense gradients; write it dense with ckpt convert", in.model.Name)
	}
	shape, err := in.model.LLMCShape()
	if err != nil {
		return err
	}
	if err := in.state.Match(shape); err != nil {
		return fmt.Errorf("%s: %w; give a -state and -ckpt (now %s) that belong together", in.stateName, err, in.model.Name)
	}
	if in.losses == nil {
		if losses, source := verify.Published(float64(in.state.Loss)); losses != nil {
			in.losses, in.lossesName = losses, "those published by "+source
		}
	}
	return nil
}

func (in *inputs) openState(path string) (err error) {
	_, file, _ := verify.Embedded()
	in.stateName = embeddedName
	if path != "" {
		var size int64
		in.stateFile, size, err = disk.OpenRegular(path)
		if err != nil {
			return err
		}
		file, in.stateName = io.NewSectionReader(in.stateFile, 0, size), path
	}
	in.state, err = llmc.ReadState(file, file.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", in.stateName, err)
	}
	return nil
}

func (in *inputs) readLosses(path string) (err error) {
	if path == "" && in.stateFile == nil {
		_, _, file := verify.Embedded()
		in.lossesName = embeddedName
		in.losses, err = verify.ReadLosses(file)
		return err
	}
	if path == "" {
		path = in.besideState(defaultLosses)
		if path == "" {
			return nil
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	in.lossesName = path
	in.losses, err = verify.ReadLosses(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (in *inputs) openModel(ctx context.Context, env *cli.Env, name string) (err error) {
	if name == "" && in.stateFile == nil {
		file, _, _ := verify.Embedded()
		in.model, err = modelfile.OpenLLMC(builtin.Table(), embeddedName, file)
		return err
	}
	if name == "" {
		name = in.besideState(defaultModel, oracleModel)
	}
	if name == "" {
		name = defaultModel
		// Don't fetch 500 MB only to find that the state is for something else.
		c := gpt2.Small()
		shape := llmc.Shape{
			Context: c.Context, Vocab: c.Vocab, Layers: c.Layers, Heads: c.Heads, Width: c.Width, PaddedVocab: llmc.PadVocab(c.Vocab),
		}
		if err := in.state.Match(shape); err != nil && !disk.Exists(name) {
			return fmt.Errorf("%s: %w; name its model with -ckpt (now %s)", in.stateName, err, name)
		}
	}
	in.model, err = modelarg.Open(ctx, env, name)
	return err
}

// besideState returns the path of the first of the names that is in the state's folder, or "".
func (in *inputs) besideState(names ...string) string {
	for _, name := range names {
		if path := filepath.Join(filepath.Dir(in.stateName), name); disk.Exists(path) {
			return path
		}
	}
	return ""
}

func (in *inputs) close() {
	if in.stateFile != nil {
		in.stateFile.Close()
	}
	if in.model != nil {
		in.model.Close()
	}
}
