package modelfile

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/nn"
)

func isHuggingFace(at location) bool { return at.isDir || at.kind == filekind.Safetensors }

// hfReader reads a folder, or a safetensors file that was named instead of its folder.
type hfReader struct {
	*File
	at     location
	dir    string
	shards []string // of a folder

	config arch.HuggingFace
	list   huggingface.Tensors
	found  map[string]huggingface.Tensor // by their names without the prefix
}

func openHuggingFace(f *File, at location) (reader, error) {
	if !at.isDir {
		r := &hfReader{File: f, at: at, dir: filepath.Dir(at.path)}
		return r, r.addShard(at.path)
	}
	shards, err := huggingface.Shards(at.path)
	if errors.Is(err, huggingface.ErrNoWeights) {
		return nil, fmt.Errorf("%s: it is neither a run nor a Hugging Face folder, which has a %s; to use an llm.c checkpoint, name the file",
			at.path, huggingface.WeightsFile)
	}
	return &hfReader{File: f, at: at, dir: at.path, shards: shards}, err
}

func (r *hfReader) addShard(path string) error {
	file, err := r.openFile(path)
	if err != nil {
		return err
	}
	return withPath(path, r.list.AddShard(path, file))
}

func (r *hfReader) recipe(context.Context) (arch.Recipe, error) {
	for _, step := range []func() error{r.readConfig, r.listTensors, r.untieHead} {
		if err := step(); err != nil {
			return arch.Recipe{}, err
		}
	}
	r.Bundle = r.bundle()
	return arch.Recipe{Config: r.config, Tokenizer: r.Bundle.Name()}, nil
}

func (r *hfReader) readConfig() (err error) {
	r.config, err = readConfig(r.table, r.dir)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		r.folder = r.dir
		return err
	case r.at.isDir:
		return fmt.Errorf("%s: it has no %s; copy the model's beside its weights", r.dir, huggingface.ConfigFile)
	}
	return r.guessConfig(err)
}

func readConfig(table arch.Table, dir string) (arch.HuggingFace, error) {
	path := filepath.Join(dir, huggingface.ConfigFile)
	text, err := huggingface.ReadJSON(path)
	if err != nil {
		return nil, err
	}
	config, err := table.FromConfigJSON(text)
	return config, withPath(path, err)
}

// guessConfig returns the first entry's reason if none knows the weights, or missing if none tries.
func (r *hfReader) guessConfig(missing error) error {
	var reason error
	for _, entry := range arch.Having[arch.Guesser](r.table) {
		found, err := r.list.ByName(entry.TensorNames().Prefix)
		if err != nil {
			return err
		}
		config, assumed, err := entry.Guess(found)
		if err == nil {
			r.config = config
			r.warnf("there is no %s beside it, so it is taken to have %s", huggingface.ConfigFile, assumed)
			return nil
		}
		reason = cmp.Or(reason, withPath(r.Name, err))
	}
	return cmp.Or(reason, missing)
}

func (r *hfReader) listTensors() (err error) {
	for _, shard := range r.shards {
		if err := r.addShard(filepath.Join(r.dir, shard)); err != nil {
			return err
		}
	}
	r.found, err = r.list.ByName(r.config.TensorNames().Prefix)
	return err
}

// untieHead follows transformers, which keeps a head that differs from the embedding whatever config.json says.
func (r *hfReader) untieHead() error {
	names := r.config.TensorNames()
	head, embedding := r.found[names.Head], r.found[names.Embedding]
	if r.config == r.config.Untied() || !head.Encoding.IsFloat() || !embedding.Encoding.IsFloat() { // as when one is missing
		return nil
	}
	var sums [2][]byte
	for i, t := range []huggingface.Tensor{head, embedding} {
		hash := sha256.New()
		if err := weightio.Write(context.Background(), hash, numio.F32, storedAs(t, t.Shape, false).Source(), false); err != nil {
			return withPath(r.Name, err)
		}
		sums[i] = hash.Sum(nil)
	}
	if !bytes.Equal(sums[0], sums[1]) {
		r.config = r.config.Untied()
		r.warnf("tie_word_embeddings is true, but %s differs from %s, so they stay apart", names.Head, names.Embedding)
	}
	return nil
}

func (r *hfReader) tensors() (map[string]weightio.Stored, error) {
	tensors, err := r.match()
	if err == nil {
		err = r.checkUnused(tensors)
	}
	return tensors, withPath(r.Name, err)
}

// match picks out the parameters that the config calls for.
func (r *hfReader) match() (map[string]weightio.Stored, error) {
	params, err := hfParamsOf(r.config)
	if err != nil {
		return nil, err
	}
	names, tensors := r.config.TensorNames(), map[string]weightio.Stored{}
	var missing []string
	for _, p := range params {
		t, ok := r.found[p.name]
		if !ok && p.name == names.Embedding && r.config != r.config.Untied() {
			t, ok = r.found[names.Head] // a tied pair may be saved under either name
		}
		switch {
		case !ok:
			missing = append(missing, p.name)
		case !slices.Equal(t.Shape, p.storedShape()):
			return nil, fmt.Errorf("%s has the shape %v, and %s calls for %v", p.name, t.Shape, huggingface.ConfigFile, p.storedShape())
		case !t.Encoding.IsFloat():
			return nil, fmt.Errorf("%s is of type %s, and weights must be F32, F16, BF16 or F64", p.name, t.Encoding)
		}
		tensors[p.name] = storedAs(t, p.shape, p.transposed)
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("it lacks the tensor %s that %s calls for", firstOf(missing), huggingface.ConfigFile)
	}
	return tensors, nil
}

// checkUnused refuses a tensor left over in the blocks, and warns of one outside them.
func (r *hfReader) checkUnused(tensors map[string]weightio.Stored) error {
	names := r.config.TensorNames()
	var surplus, ignored []string
	for name := range r.found {
		isBuffer := slices.ContainsFunc(names.Buffers, func(ending string) bool { return strings.HasSuffix(name, ending) })
		switch _, used := tensors[name]; {
		case used, isBuffer, name == names.Head:
		case strings.HasPrefix(name, names.Blocks):
			surplus = append(surplus, name)
		default:
			ignored = append(ignored, name)
		}
	}
	if len(surplus) > 0 {
		return fmt.Errorf("it has the tensor %s, which the %d blocks of %s have no place for", firstOf(surplus), r.config.Sizes().Layers, huggingface.ConfigFile)
	}
	if len(ignored) > 0 {
		r.warnf("ignoring what is no part of a %s language model: %s", r.config.Title(), firstOf(ignored))
	}
	return nil
}

func storedAs(t huggingface.Tensor, shape []int, transposed bool) weightio.Stored {
	return weightio.Stored{File: t.File, Position: t.Position, Encoding: t.Encoding, Shape: shape, Transposed: transposed}
}

// hfParam is a parameter of a dense model, and how transformers stores it.
type hfParam struct {
	name       string
	shape      []int // as in memory
	transposed bool
}

func hfParamsOf(config arch.HuggingFace) ([]hfParam, error) {
	model, err := config.Build()
	if err != nil {
		return nil, err
	}
	names := config.TensorNames()
	var params []hfParam
	for _, p := range nn.Parameters(model) {
		isBlockMatrix := len(p.Shape()) == 2 && strings.HasPrefix(p.Name, names.Blocks)
		params = append(params, hfParam{p.Name, p.Shape(), names.Transposed && isBlockMatrix})
	}
	return params, nil
}

func (p hfParam) storedShape() []int {
	if p.transposed {
		return []int{p.shape[1], p.shape[0]}
	}
	return p.shape
}
