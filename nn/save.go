package nn

import (
	"io"

	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/weightio"
)

// Save writes a module's parameters as safetensors, under their dotted names.
// A tied parameter is written once, under its first name.
// For a module placed on replicas every replica calls it, and all but one pass io.Discard.
func Save(w io.Writer, module any) error {
	items, err := weightio.ModuleItems(module)
	if err != nil {
		return err
	}
	return weightio.WriteState(w, items, weightio.ModuleMetadata())
}

// Load reads a module's parameters from safetensors written by [Save] or by
// PyTorch, in any float type, or as integers that the parameter holds exactly. If a name is
// missing, extra or of the wrong shape, the error lists them and the module is unchanged. So it
// is after any other fault of the file, if r can seek; a stream may leave it partly loaded.
// Package safetensors loads a file with other names, or a part of one.
//
// A tied parameter may be there under any of its names, or with equal values under several.
func Load(r io.Reader, module any) error {
	items, err := weightio.ModuleItems(module)
	if err != nil {
		return err
	}
	header, err := safetensors.ReadHeader(r, -1)
	if err != nil {
		return err
	}
	if err := weightio.CheckModuleVersion(header); err != nil {
		return err
	}
	return weightio.ReadState(r, header, items)
}
