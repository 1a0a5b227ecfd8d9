// Package huggingface reads and writes the files of a Hugging Face model folder: config.json, and the
// safetensors shards and their index. What an architecture's keys and tensors mean is for its entry
// in package arch, and the tokenizer is for package hftokenizer.
package huggingface

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// The files of a folder, but for its tokenizer's.
const (
	ConfigFile        = "config.json"
	WeightsFile       = "model.safetensors"
	IndexFile         = "model.safetensors.index.json"
	PickleFile        = "pytorch_model.bin"
	AdapterConfigFile = "adapter_config.json"
	TemplatesDir      = "additional_chat_templates"
)

const maxShards = 512

var shardPattern = regexp.MustCompile(`^\w[\w.+-]{0,199}$`)

// ErrNoWeights is the error of [Shards] for a folder that has no weights in any form.
var ErrNoWeights = fmt.Errorf("it has no %s", WeightsFile)

// Shards returns the names of a folder's files of weights.
func Shards(dir string) ([]string, error) {
	switch index := filepath.Join(dir, IndexFile); {
	case disk.Taken(filepath.Join(dir, WeightsFile)):
		return []string{WeightsFile}, nil
	case disk.Taken(index):
		text, err := ReadJSON(index)
		if err != nil {
			return nil, err
		}
		shards, err := parseIndex(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", index, err)
		}
		return shards, nil
	case disk.Taken(filepath.Join(dir, PickleFile)):
		return nil, fmt.Errorf("%s: its weights are a PyTorch pickle, which is not read; save them as safetensors with transformers", dir)
	}
	return nil, fmt.Errorf("%s: %w", dir, ErrNoWeights)
}

func parseIndex(text []byte) ([]string, error) {
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	if err := ParseJSON(text, &index); err != nil {
		return nil, err
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	if len(shards) == 0 || len(shards) > maxShards {
		return nil, fmt.Errorf("its weight_map names %d files, and must name from 1 to %d", len(shards), maxShards)
	}
	for _, shard := range shards {
		if !shardPattern.MatchString(shard) || !filepath.IsLocal(shard) {
			return nil, fmt.Errorf("it names %.80q, which is not a plain file in its own folder", shard)
		}
	}
	return shards, nil
}

// The names under which transformers and PEFT look for a model's weights, and for the rest of it.
// A copy such as model-old.safetensors is the user's.
var (
	weightsPattern = regexp.MustCompile(`^(|pytorch_|tf_|flax_|rust_|adapter_)model(\.(fp16|bf16|fp32))?(-\d+-of-\d+)?\.(safetensors|bin|h5|msgpack|ot)(\.index\.json)?$`)
	settingsNames  = append(hftokenizer.Names(), ConfigFile, AdapterConfigFile)
)

// ModelFiles lists what in dir would be taken for part of a model. The weights come first, so that
// removing the files in order never leaves a model that loads without some of its settings.
func ModelFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	index, _ := ReadJSON(filepath.Join(dir, IndexFile)) // few models have one
	shards, _ := parseIndex(index)
	var weights, settings []string
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case name == "model.bin", name == "model.h5": // not transformers' names; the first is often llm.c's file
		case weightsPattern.MatchString(name), slices.Contains(shards, name) && filepath.Ext(name) == ".safetensors":
			weights = append(weights, filepath.Join(dir, name))
		case slices.Contains(settingsNames, name):
			settings = append(settings, filepath.Join(dir, name))
		case name == TemplatesDir && entry.IsDir():
			templates, _ := fs.Glob(os.DirFS(dir), TemplatesDir+"/*.jinja") // the pattern is valid
			for _, template := range templates {
				settings = append(settings, filepath.Join(dir, template))
			}
		}
	}
	return append(weights, settings...), nil
}
