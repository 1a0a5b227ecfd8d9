package trainjob

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/inputs"
)

// makePathsAbsolute lets the run be resumed from any folder.
func (j *job) makePathsAbsolute() (err error) {
	s := &j.settings
	j.inputs, j.valInputs = slices.Clone(s.Data), slices.Clone(s.ValData)
	paths := []*string{&s.Spill, &s.GPUSpill, &s.Reading.Scratch}
	for _, list := range [][]string{s.Data, s.ValData} {
		for i, path := range list {
			if inHome := strings.HasPrefix(filepath.ToSlash(path), "~/") && !disk.Exists(path); !inHome {
				paths = append(paths, &list[i])
			}
		}
	}
	for _, path := range paths {
		if *path != "" && *path != standardInput && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

// storedIn returns the settings as the run in dir keeps them.
func (s Settings) storedIn(dir string) Settings {
	s.WrittenBy, s.RelativePaths = cli.Version(), map[string]string{}
	dir, _ = filepath.Abs(dir) // If that fails, no relative paths are stored.
	for _, path := range slices.Concat(s.Data, s.ValData) {
		if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsAbs(path) {
			s.RelativePaths[path] = filepath.ToSlash(relative)
		}
	}
	return s
}

// followData finds the inputs of a resumed run that has moved along with them.
func (j *job) followData(ctx context.Context) error {
	if j.saved == nil {
		return nil
	}
	look := func(path string) error {
		_, _, err := inputs.Expand(ctx, path, func(string) {})
		return err
	}
	s := &j.settings
	for _, list := range []struct {
		flag   string
		paths  []string
		needed bool
	}{{"data", s.Data, true}, {"val-data", s.ValData, s.ValEvery > 0}} {
		for i, path := range list.paths {
			if j.given(list.flag) || path == standardInput {
				continue
			}
			err := look(path)
			if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
				continue
			}
			relative, known := j.saved.RelativePaths[path]
			if moved := filepath.Join(j.savedAs, "..", filepath.FromSlash(relative)); known && look(moved) == nil {
				list.paths[i] = moved
				j.notef("%s has moved with the run, to %s", cli.OneLine(path), cli.OneLine(moved))
			} else if list.needed {
				return fmt.Errorf("%w; if the run's data has moved, say where it is now with -%s", err, list.flag)
			}
		}
	}
	return nil
}
