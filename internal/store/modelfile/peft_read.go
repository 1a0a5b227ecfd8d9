package modelfile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/peft"
	"github.com/gradus-ml/gradus/internal/store/hub"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// isPEFT follows transformers, for which a whole model in the same folder comes first.
func isPEFT(at location) bool {
	if !at.isDir {
		return filepath.Base(at.path) == peft.WeightsFile
	}
	_, err := huggingface.Shards(at.path)
	return disk.Taken(filepath.Join(at.path, huggingface.AdapterConfigFile)) && errors.Is(err, huggingface.ErrNoWeights)
}

type peftReader struct {
	*File
	config peft.Config
	found  map[string]huggingface.Tensor // by the model's names
}

func openPEFT(f *File, at location) (reader, error) {
	if f.isBase {
		return nil, withPath(f.Name, errNestedAdapter)
	}
	f.folder = at.path
	if !at.isDir {
		f.folder = filepath.Dir(at.path)
	}
	path := filepath.Join(f.folder, huggingface.AdapterConfigFile)
	text, err := huggingface.ReadJSON(path)
	if err != nil {
		return nil, err
	}
	config, err := peft.Parse(text)
	return &peftReader{File: f, config: config}, withPath(path, err)
}

func (r *peftReader) recipe(ctx context.Context) (recipe arch.Recipe, err error) {
	path := filepath.Join(r.folder, peft.WeightsFile)
	if !disk.Taken(path) {
		return recipe, fmt.Errorf("%s: it has no %s, and PyTorch pickles are not read; save it as safetensors with PEFT", r.folder, peft.WeightsFile)
	}
	file, err := r.openFile(path)
	if err != nil {
		return recipe, err
	}
	var list huggingface.Tensors
	if err := list.AddShard(path, file); err != nil {
		return recipe, withPath(path, err)
	}
	name := *r.config.Base
	if revision := r.config.Revision; revision != nil && !disk.Exists(name) && hub.IsModelName(name) {
		name += "@" + *revision
	}
	var id arch.Base
	r.base, id, err = openAsBase(ctx, r.table, name, r.options)
	if err != nil {
		return recipe, fmt.Errorf("%s: %w; base_model_name_or_path in its %s names that", r.Name, err, huggingface.AdapterConfigFile)
	}
	recipe = r.base.Recipe
	recipe.LoRA = arch.LoRA{Rank: r.config.Rank, Alpha: r.config.Alpha, Base: id}
	if err := recipe.Validate(); err != nil {
		return recipe, withPath(r.Name, err)
	}
	r.found, err = list.ByName(peft.Prefix + recipe.Config.(arch.HuggingFace).TensorNames().Prefix)
	if err != nil {
		return recipe, err
	}
	recipe.LoRA.Targets, err = r.targets(recipe)

	r.Bundle = r.base.Bundle
	if own := readBundle(r.folder, ""); own.Files.HasTokenizer() {
		r.Bundle = r.Bundle.Replace(own).fitted(recipe.Sizes().Vocab)
	}
	recipe.Tokenizer = r.Bundle.Name()
	return recipe, withPath(r.Name, err)
}

// targets names the layers that the tensors are for, in as few words as will do.
func (r *peftReader) targets(recipe arch.Recipe) (string, error) {
	all, err := adapterShapes(recipe)
	if err != nil {
		return "", err
	}
	for _, name := range slices.Sorted(maps.Keys(r.found)) {
		if all[name] == nil {
			return "", fmt.Errorf("its tensor %.120q is no adapter of a block's linear layer in its base; merge it with PEFT's merge_and_unload", r.found[name].Name)
		}
	}
	switch len(r.found) {
	case 0:
		return "", errors.New("it has no tensors")
	case len(all):
		return "", nil
	}
	layers := layersOf(r.found)
	recipe.LoRA.Targets = strings.Join(endingsOf(layers), ",")
	if short, err := adapterShapes(recipe); err == nil && len(short) == len(r.found) {
		return recipe.LoRA.Targets, nil
	}
	return strings.Join(layers, ","), nil
}

// layersOf returns the names of the layers that an adapter's tensors belong to.
func layersOf[T any](tensors map[string]T) (layers []string) {
	for name := range tensors {
		layer, _, _ := strings.Cut(name, ".lora_")
		layers = append(layers, layer)
	}
	slices.Sort(layers)
	return slices.Compact(layers)
}

func endingsOf(layers []string) (endings []string) {
	for _, layer := range layers {
		endings = append(endings, layer[strings.LastIndex(layer, ".")+1:])
	}
	slices.Sort(endings)
	return slices.Compact(endings)
}

func adapterShapes(recipe arch.Recipe) (map[string][]int, error) {
	model, err := recipe.Build()
	if err != nil {
		return nil, err
	}
	adapter, _ := arch.SplitAdapter(model)
	shapes := map[string][]int{}
	for name, p := range adapter {
		shapes[name] = p.Shape()
	}
	return shapes, nil
}

func (r *peftReader) tensors() (map[string]weightio.Stored, error) {
	shapes, err := adapterShapes(r.Recipe)
	if err != nil {
		return nil, withPath(r.Name, err)
	}
	tensors := map[string]weightio.Stored{}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		t := r.found[name]
		if !slices.Equal(t.Shape, shapes[name]) || !t.Encoding.IsFloat() {
			return nil, fmt.Errorf("%s: its %s is %s%v, and its rank and its base call for floats of shape %v", r.Name, name, t.Encoding, t.Shape, shapes[name])
		}
		tensors[name] = storedAs(t, t.Shape, false)
	}
	return tensors, nil
}
