package weightio

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
)

const (
	moduleVersionKey = "gradus_module_version"
	moduleVersion    = "1"
)

// ModuleItems returns what a module's file holds: the values of its parameters.
func ModuleItems(module any) ([]Item, error) {
	tree, err := param.Walk(module)
	if err != nil {
		return nil, err
	}
	items := make([]Item, len(tree.Params))
	for i, p := range tree.Params {
		items[i] = Item{Name: p.Name, Aliases: p.Aliases, Param: p.Param, Slot: param.Values}
	}
	return items, nil
}

// ModuleMetadata returns the metadata of a module's file.
func ModuleMetadata() map[string]string {
	return map[string]string{"format": "pt", moduleVersionKey: moduleVersion}
}

// CheckModuleVersion refuses a module's file from a later release.
func CheckModuleVersion(header *safetensors.Header) error {
	if found, ours := header.Metadata[moduleVersionKey]; ours && found != moduleVersion {
		return fmt.Errorf("the file has format version %.20q, and this gradus reads %s: upgrade gradus", found, moduleVersion)
	}
	return nil
}
