package modelfile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
)

// Our parameters have Hugging Face's names, but for the prefix that GPT2LMHeadModel gives all but its head.
const (
	bodyPrefix    = "transformer."
	embeddingName = "wte.weight"
	headName      = "lm_head.weight"
)

// ownLayoutKey is in the metadata of what nn.Save writes, whose matrices are not transposed.
const ownLayoutKey = "gradus_module_version"

// slot is one parameter of a dense GPT-2.
type slot struct {
	name  string
	shape []int // as in memory
}

func slotsOf(config gpt2.Config) ([]slot, error) {
	model, err := gpt2.New(config)
	if err != nil {
		return nil, err
	}
	var slots []slot
	for _, p := range nn.Parameters(model) {
		slots = append(slots, slot{p.Name, p.Shape()})
	}
	return slots, nil
}

// transposed reports whether Hugging Face stores it as [in, out], as it does the blocks' matrices.
func (s slot) transposed() bool { return len(s.shape) == 2 && strings.HasPrefix(s.name, "h.") }

func (s slot) hfShape() []int {
	if s.transposed() {
		return []int{s.shape[1], s.shape[0]}
	}
	return s.shape
}

// hfTensors are the tensors of a model's safetensors files, by their names
// without the prefix, and with their shapes as the files have them.
type hfTensors map[string]weightio.Stored

func (found hfTensors) read(file *io.SectionReader) error {
	header, err := safetensors.ReadHeader(io.NewSectionReader(file, 0, file.Size()), file.Size())
	if err != nil {
		return err
	}
	if _, ours := header.Metadata[ownLayoutKey]; ours {
		return errors.New("it holds a module's bare parameters, not a Hugging Face model; name its run folder, or read it with nn.Load")
	}
	if len(found)+len(header.Entries) > safetensors.MaxEntries {
		return fmt.Errorf("it takes the model over the limit of %d tensors", safetensors.MaxEntries)
	}
	for _, e := range header.Entries {
		name := strings.TrimPrefix(e.Name, bodyPrefix)
		if _, twice := found[name]; twice {
			return fmt.Errorf("the model has %.80q twice", name)
		}
		found[name] = weightio.Stored{File: file, Position: header.DataStart + e.Begin, Encoding: numio.Encoding(e.DType), Shape: e.Shape}
	}
	return nil
}

// match picks out the parameters that config calls for, and lists the other tensors.
func (found hfTensors) match(config gpt2.Config) (tensors map[string]weightio.Stored, ignored []string, err error) {
	slots, err := slotsOf(config)
	if err != nil {
		return nil, nil, err
	}
	tensors = map[string]weightio.Stored{}
	var missing []string
	for _, s := range slots {
		t, ok := found[s.name]
		if !ok && s.name == embeddingName && !config.UntiedHead {
			t, ok = found[headName] // a tied pair may be saved under either name
		}
		switch {
		case !ok:
			missing = append(missing, s.name)
		case !slices.Equal(t.Shape, s.hfShape()):
			return nil, nil, fmt.Errorf("%s has the shape %v, and %s calls for %v", s.name, t.Shape, configFile, s.hfShape())
		case !t.Encoding.IsFloat():
			return nil, nil, fmt.Errorf("%s is of type %s, and weights must be F32, F16, BF16 or F64", s.name, t.Encoding)
		}
		t.Shape, t.Transposed = s.shape, s.transposed()
		tensors[s.name] = t
	}
	if len(missing) > 0 {
		return nil, nil, fmt.Errorf("it lacks the tensor %s that %s calls for", firstOf(missing), configFile)
	}
	var surplus []string
	for name := range found {
		switch _, used := tensors[name]; {
		case used, name == headName, strings.HasSuffix(name, ".attn.bias"), strings.HasSuffix(name, ".attn.masked_bias"):
		case strings.HasPrefix(name, "h."):
			surplus = append(surplus, name)
		default:
			ignored = append(ignored, name)
		}
	}
	if len(surplus) > 0 {
		return nil, nil, fmt.Errorf("it has the tensor %s, which the %d blocks of %s have no place for", firstOf(surplus), config.Layers, configFile)
	}
	return tensors, ignored, nil
}

// headDiffers reports whether there are both a head and an embedding, with
// different values. transformers then leaves them apart, whatever config.json says.
func (found hfTensors) headDiffers() (bool, error) {
	if !found[headName].Encoding.IsFloat() || !found[embeddingName].Encoding.IsFloat() { // as when one is missing
		return false, nil
	}
	var sums [2][]byte
	for i, name := range []string{headName, embeddingName} {
		hash := sha256.New()
		if err := weightio.Write(context.Background(), hash, numio.F32, found[name].Source(), false); err != nil {
			return false, err
		}
		sums[i] = hash.Sum(nil)
	}
	return !bytes.Equal(sums[0], sums[1]), nil
}

// guessConfig recognises OpenAI's models and DistilGPT2 by all their sizes. No shape tells the number of heads.
func (found hfTensors) guessConfig() (gpt2.Config, error) {
	tokens, positions := found[embeddingName].Shape, found["wpe.weight"].Shape
	if len(tokens) != 2 || len(positions) != 2 {
		return gpt2.Config{}, fmt.Errorf("it has no matrices %s and wpe.weight, so it is not a GPT-2", embeddingName)
	}
	layers := 0
	for found[fmt.Sprintf("h.%d.ln_1.weight", layers)].File != nil {
		layers++
	}
	distilled := gpt2.Small()
	distilled.Layers = 6
	for _, config := range []gpt2.Config{distilled, gpt2.Small(), gpt2.Medium(), gpt2.Large(), gpt2.XL()} {
		if config.Width == tokens[1] && config.Vocab == tokens[0] && config.Context == positions[0] && config.Layers == layers {
			return config, nil
		}
	}
	return gpt2.Config{}, fmt.Errorf("the weights alone do not tell the number of heads; put the model's %s beside them", configFile)
}

func writeSafetensors(ctx context.Context, w io.Writer, slots []slot, encoding numio.Encoding, sources map[string]weightio.Source) error {
	entries := make([]safetensors.Entry, len(slots))
	for i, s := range slots {
		entries[i] = safetensors.Entry{Name: bodyPrefix + s.name, DType: string(encoding), Shape: s.hfShape()}
		if s.name == headName {
			entries[i].Name = headName
		}
	}
	if err := safetensors.WriteHeader(w, entries, map[string]string{"format": "pt"}); err != nil {
		return err
	}
	for _, s := range slots {
		if err := weightio.Write(ctx, w, encoding, sources[s.name], s.transposed()); err != nil {
			return err
		}
	}
	return nil
}
