package modelfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/store/hub"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/model/gpt2"
)

// The files of a Hugging Face folder.
const (
	configFile  = "config.json"
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"
	pickleFile  = "pytorch_model.bin"
)

const maxShards = 512

func (f *File) openFolder(dir string) error {
	if err := f.openFolderWeights(dir); err != nil {
		return err
	}
	f.readTokenizer(dir)
	return nil
}

func (f *File) openFolderWeights(dir string) error {
	shards, err := listShards(dir)
	if err != nil {
		return err
	}
	config, err := readConfig(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: it has no %s; copy the model's beside its weights", dir, configFile)
	}
	if err != nil {
		return err
	}
	f.folder = dir
	found := hfTensors{}
	for _, shard := range shards {
		path := filepath.Join(dir, shard)
		file, err := f.openFile(path)
		if err != nil {
			return err
		}
		if err := found.read(file); err != nil {
			return blame(path, err)
		}
	}
	return blame(f.Name, f.adopt(found, config))
}

// openLoneWeights opens a safetensors file that was named instead of its folder.
func (f *File) openLoneWeights(file *io.SectionReader) error {
	found := hfTensors{}
	if err := found.read(file); err != nil {
		return blame(f.Name, err)
	}
	dir := filepath.Dir(f.Name)
	config, err := readConfig(dir)
	if err == nil {
		f.folder = dir
	}
	if errors.Is(err, fs.ErrNotExist) {
		if config, err = found.guessConfig(); err != nil {
			return blame(f.Name, err)
		}
		f.warnf("there is no %s beside it, so it is taken to have OpenAI's %d heads and settings", configFile, config.Heads)
	}
	if err != nil {
		return err
	}
	if err := f.adopt(found, config); err != nil {
		return blame(f.Name, err)
	}
	f.readTokenizer(dir)
	return nil
}

func (f *File) adopt(found hfTensors, config gpt2.Config) error {
	if !config.UntiedHead {
		var err error
		if config.UntiedHead, err = found.headDiffers(); err != nil {
			return err
		}
		if config.UntiedHead {
			f.warnf("tie_word_embeddings is true, but %s differs from %s, so they stay apart", headName, embeddingName)
		}
	}
	tensors, ignored, err := found.match(config)
	if err != nil {
		return err
	}
	if len(ignored) > 0 {
		f.warnf("ignoring what is no part of a GPT-2 language model: %s", firstOf(ignored))
	}
	f.Format, f.Recipe = HuggingFace, arch.OfGPT2(config)
	f.setTensors(tensors)
	return nil
}

func readConfig(dir string) (gpt2.Config, error) {
	path := filepath.Join(dir, configFile)
	text, err := readJSONFile(path)
	if err != nil {
		return gpt2.Config{}, err
	}
	config, err := parseConfig(text)
	return config, blame(path, err)
}

// readTokenizer replaces the recipe's guess by what the folder says. A model
// whose tokenizer we cannot use is still good for token files and converting.
func (f *File) readTokenizer(dir string) {
	t, err := hftokenizer.Recognise(os.DirFS(dir))
	if t != nil && t.VocabSize() > f.Recipe.Vocab {
		err = fmt.Errorf("it has %d tokens, and the model only %d", t.VocabSize(), f.Recipe.Vocab)
	}
	if err != nil {
		f.Recipe.Tokenizer, f.noTokenizer = "", err
	} else if t != nil {
		f.Recipe.Tokenizer = t.Name()
	}
}

// listShards returns the names of the folder's files of weights.
func listShards(dir string) ([]string, error) {
	switch index := filepath.Join(dir, indexFile); {
	case disk.Taken(filepath.Join(dir, weightsFile)):
		return []string{weightsFile}, nil
	case disk.Taken(index):
		text, err := readJSONFile(index)
		if err != nil {
			return nil, err
		}
		shards, err := parseIndex(text)
		return shards, blame(index, err)
	case disk.Taken(filepath.Join(dir, pickleFile)):
		return nil, fmt.Errorf("%s: its weights are a PyTorch pickle, which is not read; save them as safetensors with transformers", dir)
	}
	return nil, fmt.Errorf("%s: it is neither a run nor a Hugging Face folder, which has a %s; to use an llm.c checkpoint, name the file",
		dir, weightsFile)
}

func parseIndex(text []byte) ([]string, error) {
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	if err := parseJSON(text, &index); err != nil {
		return nil, err
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	if len(shards) == 0 || len(shards) > maxShards {
		return nil, fmt.Errorf("its weight_map names %d files, and must name from 1 to %d", len(shards), maxShards)
	}
	for _, shard := range shards {
		if !hub.IsFileName(shard) {
			return nil, fmt.Errorf("it names %.80q, which is not a plain file in its own folder", shard)
		}
	}
	return shards, nil
}
