package modelfile

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

func (e export) writeHuggingFace(ctx context.Context, dir string) error {
	config, ok := e.config.(arch.HuggingFace)
	if !ok {
		return fmt.Errorf("%s: it is a %s model, and Hugging Face's files describe only %s", dir, e.config.Kind(), arch.Titles[arch.HuggingFace](e.table))
	}
	encoding := e.encoding()
	weights := func(w io.Writer) error { return writeSafetensors(ctx, w, config, encoding, e.sources) }
	if e.Discard {
		return weights(io.Discard)
	}
	files, err := e.smallFiles(config, encoding)
	if err != nil {
		return withPath(dir, err)
	}
	return e.writeFolder(dir, files, huggingface.WeightsFile, weights)
}

func (e export) encoding() numio.Encoding {
	if e.BF16 {
		return numio.BF16
	}
	return numio.F32
}

// writeFolder writes the small files and one of weights, in place of any model that may be replaced.
func (e export) writeFolder(dir string, files map[string][]byte, weightsFile string, weights func(io.Writer) error) error {
	dir = filepath.Clean(dir)
	old, err := e.checkFolder(dir)
	if err != nil {
		return err
	}
	if err := makeParent(dir); err != nil {
		return err
	}
	return disk.WriteInto(dir, func(temp string) error {
		for name, data := range files {
			path := filepath.Join(temp, pathInFolder(name))
			if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
				return err
			}
			if err := disk.WriteBytes(path, data); err != nil {
				return err
			}
		}
		if err := disk.Write(filepath.Join(temp, weightsFile), weights); err != nil {
			return err
		}
		return removeModel(old, files)
	})
}

func writeSafetensors(ctx context.Context, w io.Writer, config arch.HuggingFace, encoding numio.Encoding, sources map[string]weightio.Source) error {
	params, err := hfParamsOf(config)
	if err != nil {
		return err
	}
	names, entries := config.TensorNames(), make([]safetensors.Entry, len(params))
	for i, p := range params {
		entries[i] = safetensors.Entry{Name: names.Prefix + p.name, DType: string(encoding), Shape: p.storedShape()}
		if p.name == names.Head {
			entries[i].Name = p.name
		}
	}
	if err := huggingface.WriteWeightsHeader(w, entries); err != nil {
		return err
	}
	for _, p := range params {
		if err := weightio.Write(ctx, w, encoding, sources[p.name], p.transposed); err != nil {
			return err
		}
	}
	return nil
}
