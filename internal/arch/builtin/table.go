// Package builtin is the table of gradus's architectures, with an entry for each package in model/.
// Nothing else in the commands or under internal/ imports those packages.
package builtin

import (
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/model/llama"
)

// Table returns the architectures.
func Table() arch.Table { return arch.Table{gpt2Entry{}, gruEntry{}, llamaEntry{}} }

// AnyConfigOf is [ConfigOf] for a model of any kind.
func AnyConfigOf(model any) (arch.Config, bool) {
	if m, ok := model.(*gru.LanguageModel); ok && m != nil {
		c := m.Config()
		return gruEntry{Layers: c.Layers, Width: c.Width, Vocab: c.Vocab, Context: maxGRURow, Dropout: c.Dropout}, true
	}
	return ConfigOf(model)
}

// ConfigOf returns the config of a model that a user's program made, if it is of a kind that can be exported.
func ConfigOf(model any) (arch.Config, bool) {
	switch m := model.(type) {
	case *gpt2.Model:
		if m != nil {
			return GPT2(m.Config()), true
		}
	case *llama.Model:
		if m != nil {
			return Llama(m.Config()), true
		}
	}
	return nil, false
}
