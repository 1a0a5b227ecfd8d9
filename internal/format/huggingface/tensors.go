package huggingface

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
)

// moduleKey is in the metadata of what nn.Save writes, whose matrices may lie the other way round.
const moduleKey = "gradus_module_version"

// A Tensor is where a shard has one, with its name and shape as they stand there.
type Tensor struct {
	Name     string
	Shard    string // the file's path
	File     io.ReaderAt
	Position int64
	Encoding numio.Encoding
	Shape    []int
}

// Tensors are those of a model's shards.
type Tensors []Tensor

// AddShard lists the tensors of a safetensors file. The caller adds its path to errors.
func (list *Tensors) AddShard(path string, file *io.SectionReader) error {
	header, err := safetensors.ReadHeader(io.NewSectionReader(file, 0, file.Size()), file.Size())
	if err != nil {
		return err
	}
	if _, ours := header.Metadata[moduleKey]; ours {
		return errors.New("it holds a module's bare parameters, not a Hugging Face model; name its run folder, or read it with nn.Load")
	}
	if len(*list)+len(header.Entries) > safetensors.MaxEntries {
		return fmt.Errorf("it takes the model over the limit of %d tensors", safetensors.MaxEntries)
	}
	for _, e := range header.Entries {
		*list = append(*list, Tensor{e.Name, path, file, header.DataStart + e.Begin, numio.Encoding(e.DType), e.Shape})
	}
	return nil
}

// ByName indexes the tensors by their names without a prefix, which transformers writes for a
// language model and leaves out for its body alone, and without the "_orig_mod." that torch.compile
// puts after each module that it wraps. Errors start with a shard's path.
func (list Tensors) ByName(prefix string) (map[string]Tensor, error) {
	named := map[string]Tensor{}
	for _, t := range list {
		name := strings.TrimPrefix(strings.ReplaceAll(t.Name, "_orig_mod.", ""), prefix)
		if _, twice := named[name]; twice {
			return nil, fmt.Errorf("%s: the model has %.80q twice", t.Shard, name)
		}
		named[name] = t
	}
	return named, nil
}

// WriteWeightsHeader starts a [WeightsFile]. The entries' values must follow, in order.
func WriteWeightsHeader(w io.Writer, entries []safetensors.Entry) error {
	return safetensors.WriteHeader(w, entries, map[string]string{"format": "pt"})
}
