// Package disk writes files and folders so that a crash, a full disk or
// an error leaves either the old contents or the whole of the new ones.
// It also has the small helpers of code that names files in its own errors.
package disk

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const tempSuffix = ".partial"

// Write calls write with a buffered temporary file beside path, syncs it and
// renames it to path. A symbolic link is followed, and a device or pipe is
// written in place. An error from write is returned as it is.
func Write(path string, write func(io.Writer) error) error {
	target := followLinks(path)
	old, err := os.Stat(target)
	if err == nil && !old.Mode().IsRegular() {
		return writeFile(path, target, os.O_WRONLY, false, write)
	}
	temp := tempName(target)
	defer os.Remove(temp)
	if err := writeFile(path, temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, true, write); err != nil {
		return err
	}
	if old != nil {
		_ = os.Chmod(temp, old.Mode().Perm()) // some file systems have no modes
	}
	return describe(path, publish(temp, target))
}

// WriteBytes is Write for contents that are already in memory.
func WriteBytes(path string, contents []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(contents)
		return err
	})
}

// WriteDir calls write with a temporary folder beside path, and renames that
// to path, which must not exist. write must sync the files it makes, as Write does.
func WriteDir(path string, write func(dir string) error) error {
	path = filepath.Clean(path)
	return stage(path, tempName(path), write, publish)
}

// WriteInto is WriteDir for a folder that may exist. The files then move into
// it one by one, but only once all are written.
func WriteInto(path string, write func(dir string) error) error {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return WriteDir(path, write)
	}
	return stage(path, tempName(filepath.Join(path, "new")), write, moveFiles)
}

func stage(path, temp string, write func(dir string) error, finish func(temp, path string) error) error {
	if err := os.Mkdir(temp, 0o777); err != nil {
		return describe(path, err)
	}
	defer os.RemoveAll(temp)
	if err := write(temp); err != nil {
		if failure, ok := errors.AsType[*fs.PathError](err); ok && filepath.Dir(failure.Path) == temp {
			failure.Path = filepath.Join(path, filepath.Base(failure.Path))
		}
		return err
	}
	return describe(path, finish(temp, path))
}

func moveFiles(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		move, target := os.Rename, filepath.Join(to, entry.Name())
		if entry.IsDir() && Exists(target) {
			move = moveFiles
		}
		if err := move(filepath.Join(from, entry.Name()), target); err != nil {
			return err
		}
	}
	return SyncDir(to)
}

// IsTemporary reports whether name is that of an unfinished write, which only
// a killed process leaves behind.
func IsTemporary(name string) bool {
	name = filepath.Base(name)
	return strings.HasPrefix(name, ".") && strings.HasSuffix(name, tempSuffix)
}

// SyncDir makes the creations, renames and removals in a folder durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // a folder cannot be opened for syncing there
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil // some network file systems do not sync folders
}

func followLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

func tempName(path string) string {
	dir, name := filepath.Split(path)
	return fmt.Sprintf("%s.%.50s.%.8s%s", dir, name, rand.Text(), tempSuffix)
}

// writeFile writes the file called name. Errors name path, the name the user knows.
func writeFile(path, name string, flags int, sync bool, write func(io.Writer) error) error {
	f, err := os.OpenFile(name, flags, 0o666)
	if err != nil {
		return describe(path, err)
	}
	defer f.Close()
	buffered := bufio.NewWriterSize(namedWriter{f, path}, 1<<16)
	if err := write(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	if sync {
		if err := f.Sync(); err != nil {
			return describe(path, err)
		}
	}
	return describe(path, f.Close())
}

func publish(temp, path string) error {
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

type namedWriter struct {
	file *os.File
	path string
}

func (w namedWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	return n, describe(w.path, err)
}

// describe replaces the temporary name in err by path.
func describe(path string, err error) error {
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}
