package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Exists reports whether path leads to something. A broken link does not.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Taken reports whether anything has that name, even a broken link.
func Taken(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Cause drops the path from an error, for messages that name it themselves.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// OpenRegular opens a file for random access, and returns its size. It refuses
// a pipe or device, which could block or never end.
func OpenRegular(path string) (*os.File, int64, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s: it is a folder, pipe or device, and a regular file is needed", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", path, Cause(err))
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, 0, fmt.Errorf("%s: %w", path, Cause(err))
	}
	return file, info.Size(), nil
}
