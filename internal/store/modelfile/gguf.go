package modelfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/gguf"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/nn"
)

func isGGUF(at location) bool { return at.kind == filekind.GGUF }

func openGGUF(f *File, _ location) (reader, error) {
	return nil, fmt.Errorf("%s: it is a GGUF file, which gradus writes but does not read; use the run or the Hugging Face model that it was made from", f.Name)
}

func (e export) writeGGUF(ctx context.Context, path string) error {
	metadata, tensors, err := e.ggufContents(ctx, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	if err != nil {
		return withPath(path, err)
	}
	write := func(w io.Writer) error {
		err := gguf.Write(w, metadata, tensors)
		if _, ok := errors.AsType[*gguf.ValueError](err); ok {
			return withPath(path, err)
		}
		return err
	}
	if e.Discard {
		return write(io.Discard)
	}
	if err := e.checkFile(path, filekind.GGUF); err != nil {
		return err
	}
	if err := makeParent(path); err != nil {
		return err
	}
	return disk.Write(path, write)
}

// ggufContents makes every refusal that does not depend on the weights' values.
func (e export) ggufContents(ctx context.Context, name string) (gguf.Metadata, []gguf.Tensor, error) {
	config, ok := e.config.(arch.GGUF)
	switch {
	case !ok:
		return nil, nil, fmt.Errorf("it is a %s model, and GGUF files are written only for %s", e.config.Kind(), arch.Titles[arch.GGUF](e.table))
	case e.BF16:
		return nil, nil, errors.New("GGUF files are not written in bfloat16")
	}
	fileType, err := gguf.ParseType(cmp.Or(e.Quantize, gguf.F16.String()))
	if err != nil {
		return nil, nil, err
	}
	layout, err := config.GGUFLayout()
	if err != nil {
		return nil, nil, err
	}
	t, err := e.bundle.Tokenizer()
	if err != nil {
		return nil, nil, fmt.Errorf("a GGUF file holds the model's tokenizer, and %w", err)
	}
	vocabulary, err := ggufTokenizer(t, config.Sizes().Vocab)
	if err != nil {
		return nil, nil, err
	}
	model, err := config.Build()
	if err != nil {
		return nil, nil, err
	}
	tensors := layout.Tables
	for _, p := range nn.Parameters(model) {
		tensor, err := ggufTensor(ctx, layout, fileType, p.Name, e.sources[p.Name])
		if err != nil {
			return nil, nil, err
		}
		tensors = append(tensors, tensor)
	}
	metadata := gguf.ModelMetadata(layout.Architecture, strings.ToValidUTF8(name, "?"), fileType, layout.Settings)
	return append(metadata, vocabulary...), tensors, nil
}

var blockNumber = regexp.MustCompile(`\.\d+\.`)

func ggufTensor(ctx context.Context, layout arch.GGUFLayout, fileType gguf.Type, name string, source weightio.Source) (gguf.Tensor, error) {
	last := strings.LastIndexByte(name, '.')
	module, found := layout.Modules[blockNumber.ReplaceAllLiteralString(name[:max(last, 0)], ".%d.")]
	if !found {
		return gguf.Tensor{}, fmt.Errorf("llama.cpp's %s has no place for %s", layout.Architecture, name)
	}
	t := gguf.Tensor{
		Name:   strings.Replace(module.Name, ".%d.", blockNumber.FindString(name), 1) + name[last:],
		Shape:  source.Shape,
		Type:   fileType.For(source.Shape),
		Values: ggufValues(ctx, source),
	}
	if module.Float32 {
		t.Type = gguf.F32
	}
	if module.Interleave > 0 {
		t.Values = t.Values.Interleaved(module.Interleave, array.Size(source.Shape[1:]))
	}
	return t, nil
}

func ggufValues(ctx context.Context, source weightio.Source) gguf.Values {
	return func(visit func([]float32) error) error {
		return source.Scan(func(_ int, piece array.Buffer) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if piece.DType() != array.Float32 {
				wide := array.Wrap(make([]float32, piece.Len()))
				array.Convert(wide, piece)
				piece = wide
			}
			return visit(array.Elements[float32](piece))
		})
	}
}
