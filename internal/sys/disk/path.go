package disk

import (
	"errors"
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
