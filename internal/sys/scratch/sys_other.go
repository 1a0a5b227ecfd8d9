//go:build !linux && !darwin && !windows

package scratch

import (
	"errors"
	"os"
)

func createAnonymous(dir, purpose string) (*os.File, error) {
	return createUnlinked(uniquePath(dir, purpose))
}

func inMemory(string) bool { return false }

func freeSpace(string) (uint64, error) { return 0, errors.ErrUnsupported }

func dropCache(*os.File) error { return nil }
