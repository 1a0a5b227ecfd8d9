package runstore

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// A pin is an empty file in a save, whose name is this and then the checksum of the weights.
const pinPrefix = ".base-"

// Pin marks a save as an adapter's base. Where its run would delete it, it moves to [PinnedPath] instead.
func Pin(save, checksum string) error {
	return disk.WriteBytes(filepath.Join(save, pinPrefix+checksum), nil)
}

// PinnedPath returns where a pinned save is once its run has gone on.
func PinnedPath(save, checksum string) string {
	return filepath.Join(filepath.Dir(save), pinPrefix[1:]+checksum)
}

// pinnedName returns the name under which a save is to be kept, or "".
func pinnedName(save string) string {
	entries, _ := os.ReadDir(save)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, pinPrefix) && !disk.IsTemporary(name) {
			return name[1:]
		}
	}
	return ""
}
