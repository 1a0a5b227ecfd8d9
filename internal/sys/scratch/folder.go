package scratch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// DefaultDir returns a folder in the user's cache folder: unlike /tmp, that is seldom kept in memory.
// Without a home it returns the system's folder for large temporary files.
func DefaultDir() string {
	if cache, err := os.UserCacheDir(); err == nil {
		return filepath.Join(cache, "gradus", "scratch")
	}
	if info, err := os.Stat("/var/tmp"); err == nil && info.IsDir() {
		return "/var/tmp"
	}
	return os.TempDir()
}

// Resolve returns dir as an absolute path, or DefaultDir for "".
func Resolve(dir string) (string, error) {
	if dir == "" {
		dir = DefaultDir()
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", fmt.Errorf("can't find the scratch folder %s: %w", dir, err)
	}
	return abs, nil
}

// InMemory reports whether dir is known to be kept in memory, as tmpfs is. Spilling there saves nothing.
// The folder need not exist yet, and "" means DefaultDir.
func InMemory(dir string) bool {
	dir, err := nearestExisting(dir)
	return err == nil && inMemory(dir)
}

// FreeSpace returns the bytes that this user may still write in dir. The folder need not exist yet, and "" means
// DefaultDir. Where the system can't tell, the error is errors.ErrUnsupported.
func FreeSpace(dir string) (int64, error) {
	dir, err := nearestExisting(dir)
	if err != nil {
		return 0, err
	}
	free, err := freeSpace(dir)
	if err != nil {
		return 0, fmt.Errorf("can't find the free space in %s: %w", dir, err)
	}
	return int64(min(free, 1<<63-1)), nil
}

// CheckSpace returns an error with the remedy if dir is known to have less than need bytes free.
func CheckSpace(dir string, need int64) error {
	dir, err := Resolve(dir)
	if err != nil {
		return err
	}
	free, err := FreeSpace(dir)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return nil
	case err != nil:
		return err
	case free < need:
		return fmt.Errorf("scratch folder %s has %d MiB free, but %d MiB are needed; free some space, or choose a folder on a larger disk",
			dir, free>>20, (need-1)>>20+1)
	}
	return nil
}

func nearestExisting(dir string) (string, error) {
	dir, err := Resolve(dir)
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(dir); err == nil || dir == filepath.Dir(dir) {
			return dir, nil
		}
		dir = filepath.Dir(dir)
	}
}

func uniquePath(dir, purpose string) string {
	return filepath.Join(dir, purpose+"-"+rand.Text()[:12]+".scratch")
}
