package modelfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// ErrModelExists is the [fs.ErrExist] that ExportOptions.Overwrite lifts.
var ErrModelExists = fmt.Errorf("%w", fs.ErrExist)

// refusal is for a path that is never written over.
type refusal struct{ path, reason string }

func (r refusal) Error() string        { return r.path + ": " + r.reason }
func (r refusal) Is(target error) bool { return target == fs.ErrExist }

const (
	isInput       = "it is what is being converted, and is never written over; choose another name"
	adapterConfig = "adapter_config.json"
	templatesDir  = "additional_chat_templates"
)

// The names under which transformers and PEFT look for a model's weights, and for the rest of it.
// A copy such as model-old.safetensors is the user's.
var (
	weightsPattern = regexp.MustCompile(`^(|pytorch_|tf_|flax_|rust_|adapter_)model(\.(fp16|bf16|fp32))?(-\d+-of-\d+)?\.(safetensors|bin|h5|msgpack|ot)(\.index\.json)?$`)
	settingsNames  = []string{
		configFile, "generation_config.json", adapterConfig,
		hftokenizer.TokenizerFile, hftokenizer.ConfigFile, hftokenizer.VocabFile, hftokenizer.MergesFile,
		"added_tokens.json", "special_tokens_map.json", "chat_template.jinja", "chat_template.json",
		"spiece.model", "tokenizer.model", "sentencepiece.bpe.model",
	}
)

// checkPlace refuses a path inside a save, which goes whole when its run prunes it.
func checkPlace(path string) error {
	dir, err := filepath.Abs(path)
	for err == nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		if runstore.IsSave(dir) {
			return fmt.Errorf("%s: it is inside a run's save, which training may delete; choose another place", path)
		}
	}
	return err
}

// checkFile allows a new file, a device or pipe and, if asked, another llm.c checkpoint.
func (e export) checkFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return refusal{path, "it is a folder, and a name that ends in .bin is for llm.c's file; choose another name"}
	case err != nil || !info.Mode().IsRegular() || info.Size() == 0:
		return nil //nolint:nilerr // writing reports what is wrong with the path
	case e.reads(info):
		return refusal{path, isInput}
	}
	kind, err := kindOf(path)
	switch {
	case err != nil:
		return err
	case kind != filekind.Checkpoint:
		return refusal{path, fmt.Sprintf("it already exists and is %s, not an llm.c checkpoint; choose another name, or remove it", kind)}
	case !e.Overwrite:
		return blame(path, ErrModelExists)
	}
	return nil
}

// checkFolder returns the files of the model that is to be replaced in dir, if there is one.
func (e export) checkFolder(dir string) ([]string, error) {
	info, err := os.Stat(dir)
	switch {
	case err != nil && filepath.Ext(dir) == ".safetensors":
		return nil, fmt.Errorf("%s: a Hugging Face model is a folder, with its %s inside; name the folder", dir, weightsFile)
	case err != nil:
		return nil, nil //nolint:nilerr // writing reports what is wrong with the path
	case !info.IsDir():
		return nil, refusal{dir, "it is a file; name a folder, or a .bin file for llm.c's format"}
	case runstore.IsRun(dir):
		return nil, refusal{dir, "it holds a run, which is never written over; name another folder"}
	case e.reads(info):
		return nil, refusal{dir, isInput}
	}
	old, err := modelFiles(dir)
	if err != nil {
		return nil, err
	}
	occupied := ""
	for _, path := range old {
		info, err := os.Lstat(path)
		switch {
		case err != nil:
			return nil, err
		case info.IsDir():
			return nil, refusal{path, "it is a folder, where a model has a file; name another folder"}
		case e.reads(info):
			return nil, refusal{path, isInput}
		case occupied == "" && info.Size() > 0:
			occupied = path
		}
	}
	switch {
	case occupied == "":
	case !holdsModel(dir):
		return nil, refusal{occupied, "it already exists, and the folder holds no model to replace; name another folder, or move the file"}
	case !e.Overwrite:
		return nil, blame(occupied, ErrModelExists)
	case e.dropsTokenizer(dir):
		return nil, refusal{dir, "its tokenizer is not one that gradus can write again, and replacing the model would delete it; name another folder"}
	}
	return old, nil
}

func (e export) reads(info fs.FileInfo) bool {
	return slices.ContainsFunc(e.inputs, func(input string) bool {
		other, err := os.Stat(input)
		return err == nil && os.SameFile(info, other)
	})
}

// dropsTokenizer guards a program that writes a model back to the folder that it came from.
func (e export) dropsTokenizer(dir string) bool {
	if e.inputs != nil || e.Tokenizer != nil {
		return false
	}
	old, err := readConfig(dir)
	if err != nil || old.Vocab != e.config.Vocab {
		return false
	}
	_, err = hftokenizer.Recognise(os.DirFS(dir))
	return errors.Is(err, hftokenizer.ErrForeign)
}

// modelFiles lists what in dir would be taken for part of a model. The weights come first, so that
// removing the files in order never leaves a model that loads without some of its settings.
func modelFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	index, _ := readJSONFile(filepath.Join(dir, indexFile)) // few models have one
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
		case name == templatesDir && entry.IsDir():
			templates, _ := fs.Glob(os.DirFS(dir), templatesDir+"/*.jinja") // the pattern is valid
			for _, template := range templates {
				settings = append(settings, filepath.Join(dir, template))
			}
		}
	}
	return append(weights, settings...), nil
}

// holdsModel tells a model, even a damaged one, from other files that have a model's names.
func holdsModel(dir string) bool {
	text, _ := readJSONFile(filepath.Join(dir, configFile)) // without one the weights decide
	var keys map[string]json.RawMessage
	if parseJSON(text, &keys) == nil {
		return keys["model_type"] != nil || keys["architectures"] != nil || keys["n_layer"] != nil
	}
	if kind := filekind.Of(text); kind != filekind.Empty && kind != filekind.JSON {
		return false
	}
	file, size, err := OpenRegular(filepath.Join(dir, weightsFile))
	if err != nil {
		return slices.ContainsFunc([]string{indexFile, adapterConfig}, func(name string) bool { return disk.Exists(filepath.Join(dir, name)) })
	}
	defer file.Close()
	found := hfTensors{}
	err = found.read(io.NewSectionReader(file, 0, size))
	return err == nil && (found[embeddingName].File != nil || found[headName].File != nil)
}

func kindOf(path string) (filekind.Kind, error) {
	file, _, err := OpenRegular(path)
	if err != nil {
		return filekind.Unknown, err
	}
	defer file.Close()
	kind, err := filekind.Sniff(file)
	return kind, blame(path, err)
}

// removeModel leaves config.json for the new one to replace, so that the folder counts as a model's throughout.
func removeModel(files []string) error {
	for _, path := range files {
		if filepath.Base(path) == configFile {
			continue
		}
		if err := os.Remove(path); err != nil {
			return err
		}
		if strings.HasSuffix(filepath.Dir(path), templatesDir) {
			_ = os.Remove(filepath.Dir(path)) // once it is empty
		}
	}
	return nil
}
