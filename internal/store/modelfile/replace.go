package modelfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/tokenizer"
)

// ErrModelExists is the [fs.ErrExist] that ExportOptions.Overwrite lifts.
var ErrModelExists = fmt.Errorf("%w", fs.ErrExist)

// refusal is for a path that is never written over.
type refusal struct{ path, reason string }

func (r refusal) Error() string        { return r.path + ": " + r.reason }
func (r refusal) Is(target error) bool { return target == fs.ErrExist }

const isInput = "it is what is being converted, and is never written over; choose another name"

// checkFile allows a new file, a device or pipe and, if asked, another of the kind that is written.
func (e export) checkFile(path string, written filekind.Kind) error {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return refusal{path, fmt.Sprintf("it is a folder, and a name that ends in %s is for %s; choose another name", filepath.Ext(path), written)}
	case err != nil || !info.Mode().IsRegular() || info.Size() == 0:
		return nil //nolint:nilerr // writing reports what is wrong with the path
	case e.reads(info):
		return refusal{path, isInput}
	}
	kind, err := kindOf(path)
	switch {
	case err != nil:
		return err
	case kind != written:
		return refusal{path, fmt.Sprintf("it already exists and is %s, not %s; choose another name, or remove it", kind, written)}
	case !e.Overwrite:
		return withPath(path, ErrModelExists)
	}
	return nil
}

// checkFolder returns the files of the model that is to be replaced in dir, if there is one.
func (e export) checkFolder(dir string) ([]string, error) {
	info, err := os.Stat(dir)
	switch {
	case err != nil && filepath.Ext(dir) == ".safetensors":
		return nil, fmt.Errorf("%s: a Hugging Face model is a folder, with its %s inside; name the folder", dir, huggingface.WeightsFile)
	case err != nil:
		return nil, nil //nolint:nilerr // writing reports what is wrong with the path
	case !info.IsDir():
		return nil, refusal{dir, "it is a file; name a folder, or a .bin file for llm.c's format"}
	case runstore.IsRun(dir):
		return nil, refusal{dir, "it holds a run, which is never written over; name another folder"}
	case e.reads(info):
		return nil, refusal{dir, isInput}
	}
	old, err := huggingface.ModelFiles(dir)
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
	case !e.holdsModel(dir):
		return nil, refusal{occupied, "it already exists, and the folder holds no model to replace; name another folder, or move the file"}
	case !e.Overwrite:
		return nil, withPath(occupied, ErrModelExists)
	case e.dropsTokenizer(dir):
		return nil, refusal{dir, "it has a tokenizer of its own, and replacing the model would delete it; export with that tokenizer, or name another folder"}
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
	if e.Bundle != nil || e.Tokenizer != nil {
		return false
	}
	old, err := readConfig(e.table, dir)
	if err != nil || old.Sizes().Vocab != e.config.Sizes().Vocab {
		return false
	}
	b := readBundle(dir, "")
	_, err = tokenizer.ByName(b.Name())
	return b.Files.HasTokenizer() && err != nil
}

// holdsModel tells a model, even a damaged one, from other files that have a model's names.
func (e export) holdsModel(dir string) bool {
	text, _ := huggingface.ReadJSON(filepath.Join(dir, huggingface.ConfigFile)) // without one the weights decide
	if isModel, known := huggingface.IsModelConfig(text); known {
		return isModel
	}
	file, size, err := disk.OpenRegular(filepath.Join(dir, huggingface.WeightsFile))
	if err != nil {
		return disk.Exists(filepath.Join(dir, huggingface.IndexFile)) || disk.Exists(filepath.Join(dir, huggingface.AdapterConfigFile))
	}
	defer file.Close()
	var list huggingface.Tensors
	if list.AddShard(file.Name(), io.NewSectionReader(file, 0, size)) != nil {
		return false
	}
	return slices.ContainsFunc(arch.Having[arch.HuggingFace](e.table), func(entry arch.HuggingFace) bool {
		names := entry.TensorNames()
		found, _ := list.ByName(names.Prefix) // nil for a file that is no model's
		return found[names.Embedding].File != nil || found[names.Head].File != nil
	})
}

func kindOf(path string) (filekind.Kind, error) {
	file, _, err := disk.OpenRegular(path)
	if err != nil {
		return filekind.Unknown, err
	}
	defer file.Close()
	kind, err := filekind.Sniff(file)
	return kind, withPath(path, err)
}

// removeModel leaves config.json for the new one to replace, so that the folder counts as a model's throughout.
func removeModel(files []string, written map[string][]byte) error {
	for _, path := range files {
		if name := filepath.Base(path); name == huggingface.ConfigFile && written[name] != nil {
			continue
		}
		if err := os.Remove(path); err != nil {
			return err
		}
		if strings.HasSuffix(filepath.Dir(path), huggingface.TemplatesDir) {
			_ = os.Remove(filepath.Dir(path)) // once it is empty
		}
	}
	return nil
}
