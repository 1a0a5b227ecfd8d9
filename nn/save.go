package nn

import (
	"fmt"
	"io"

	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/weightio"
)

const (
	versionKey = "gradus_module_version"
	version    = "1"
)

// Save writes a module's parameters as safetensors, under their dotted names.
// A tied parameter is written once, under its first name.
// For a module placed on replicas every replica calls it, and all but one pass io.Discard.
func Save(w io.Writer, module any) error {
	items, err := stateItems(module)
	if err != nil {
		return err
	}
	return weightio.WriteState(w, items, map[string]string{"format": "pt", versionKey: version})
}

// Load reads a module's parameters from safetensors written by [Save] or by
// PyTorch, in any float type. If a name is missing, extra or of the wrong shape,
// the error lists them and the module is unchanged; so it is if r can seek and is
// cut short. After any other failure the module may be partly loaded.
//
// A tied parameter may be there under any of its names, or with equal values under several.
func Load(r io.Reader, module any) error {
	items, err := stateItems(module)
	if err != nil {
		return err
	}
	header, err := safetensors.ReadHeader(r, -1)
	if err != nil {
		return err
	}
	if found, ours := header.Metadata[versionKey]; ours && found != version {
		return fmt.Errorf("the file has format version %q, and this gradus reads %s: upgrade gradus", found, version)
	}
	return weightio.ReadState(r, header, items)
}

func stateItems(module any) ([]weightio.Item, error) {
	tree, err := param.Walk(module)
	if err != nil {
		return nil, err
	}
	items := make([]weightio.Item, len(tree.Params))
	for i, p := range tree.Params {
		items[i] = weightio.Item{Name: p.Name, Aliases: p.Aliases, Param: p.Param, Slot: param.Values}
	}
	return items, nil
}
