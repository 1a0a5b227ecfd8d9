package arch

import "github.com/gradus-ml/gradus/internal/format/gguf"

// GGUF is an architecture that llama.cpp has too.
type GGUF interface {
	Config
	// GGUFLayout fails if the model has a setting that llama.cpp would not reproduce.
	GGUFLayout() (GGUFLayout, error)
}

// GGUFLayout is a model as llama.cpp knows it.
type GGUFLayout struct {
	Architecture string        // llama.cpp's name for it
	Settings     gguf.Metadata // with keys that lack that name in front
	// Modules has an entry for each module with parameters, by our name. "%d" stands for a block's number.
	Modules map[string]GGUFModule
	Tables  []gguf.Tensor // that follow from the config, and are not parameters
}

// GGUFModule says how a module's weight and bias are stored.
type GGUFModule struct {
	Name       string
	Float32    bool // in a file of any type
	Interleave int  // if not 0, each group of so many rows goes through [gguf.Values.Interleaved]
}
