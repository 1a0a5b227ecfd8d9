package modelfile

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/peft"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/weightio"
)

// ConvertAdapter writes a model's adapter alone, with its tokenizer, as a folder that PEFT loads.
func (f *File) ConvertAdapter(ctx context.Context, dir string, options ExportOptions) error {
	if f.base == nil {
		return fmt.Errorf("%s: it has no adapter", f.Name)
	}
	if f.save != nil {
		if err := f.save.Verify(ctx); err != nil {
			return err
		}
	}
	e, lora, config := f.export(options), f.Recipe.LoRA, f.Recipe.Config.(arch.HuggingFace)
	e.bundle = f.Bundle
	files, err := e.smallFiles(config, e.encoding())
	if err != nil {
		return withPath(dir, err)
	}
	if lora.Base.Path != "" { // It may have moved with the run.
		lora.Base.Path, err = filepath.Abs(f.base.Path)
		if err != nil {
			return err
		}
	}
	settings := peft.Config{
		Type: "LORA", Task: new("CAUSAL_LM"), Base: new(cmp.Or(lora.Base.Path, lora.Base.Name)),
		Rank: lora.Rank, Alpha: lora.Alpha, Transposed: config.TensorNames().Transposed, Targets: lora.TargetList(),
	}
	if lora.Base.Revision != "" {
		settings.Revision = &lora.Base.Revision
	}
	if len(settings.Targets) == 0 {
		settings.Targets = endingsOf(layersOf(f.tensors))
	}
	delete(files, huggingface.ConfigFile)
	files[huggingface.AdapterConfigFile], err = huggingface.EncodeConfig(settings)
	if err != nil {
		return err
	}
	if f.base.Format != HuggingFace {
		f.warnf("PEFT can't read its base %s: convert that to a Hugging Face folder too", f.base.Name)
	}
	return e.writeFolder(dir, files, peft.WeightsFile, func(w io.Writer) error {
		names := slices.Sorted(maps.Keys(f.tensors))
		entries := make([]safetensors.Entry, len(names))
		for i, name := range names {
			entries[i] = safetensors.Entry{Name: peft.Prefix + config.TensorNames().Prefix + name, DType: string(e.encoding()), Shape: f.tensors[name].Shape}
		}
		if err := huggingface.WriteWeightsHeader(w, entries); err != nil {
			return err
		}
		for _, name := range names {
			if err := weightio.Write(ctx, w, e.encoding(), f.tensors[name].Source(), false); err != nil {
				return err
			}
		}
		return nil
	})
}
