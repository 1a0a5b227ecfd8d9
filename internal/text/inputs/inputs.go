// Package inputs expands the name of a file, a folder or a glob into files. It also knows how data sets
// are laid out: which files describe the data, which split a file belongs to, and which folders hold
// runs and models instead.
package inputs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// A Listing is what a name stands for.
type Listing struct {
	Files   []string // in an order that is the same on every system
	Root    string   // the folder that was searched; "" if the name is itself a file or a pipe
	Skipped []Skip
}

// A Skip is a path that could not be followed, or that leads to a folder a second time.
type Skip struct {
	Path, What string
	Repeat     bool
}

// Expand is [List] for a caller that needs only the files. named is true if name is itself one.
func Expand(ctx context.Context, name string, warn func(string)) (files []string, named bool, err error) {
	listing, err := List(ctx, name)
	for _, s := range listing.Skipped {
		warn(fmt.Sprintf("skipped %s: %s", s.Path, s.What))
	}
	return listing.Files, err == nil && listing.Root == "", err
}

// List finds the files that name stands for. Folders are searched to any depth and links are
// followed. Hidden files and folders are left out, unless a glob spells out the dot.
func List(ctx context.Context, name string) (Listing, error) {
	info, err := os.Stat(name)
	if rest, ok := strings.CutPrefix(filepath.ToSlash(name), "~/"); ok && err != nil { // quoting a glob keeps the ~ too
		if home, homeErr := os.UserHomeDir(); homeErr == nil {
			name = filepath.Join(home, rest)
			info, err = os.Stat(name)
		}
	}
	w := walker{ctx: ctx, seen: map[string]bool{}, searched: map[search]string{}}
	switch {
	case err == nil && !info.IsDir():
		return Listing{Files: []string{name}}, nil
	case err == nil:
		w.Root = filepath.Clean(name)
		err = w.walk(name, []string{"**"}, nil)
		if err == nil && len(w.Files) == 0 {
			err = fmt.Errorf("%s: the folder has no files, or only hidden ones", name)
		}
	case isGlob(name):
		err = w.glob(name)
		if err == nil && len(w.Files) == 0 {
			err = fmt.Errorf("%s: no file matches; check the pattern: %w", name, fs.ErrNotExist)
		}
	default:
		err = fmt.Errorf("%s: %w; check the path", name, disk.Cause(err))
	}
	return w.Listing, err
}

func isGlob(name string) bool { return strings.ContainsAny(name, "*?[") }

// A walker finds the files that match a pattern. doublestar can't replace it: that follows a link in
// circles, and gives the files in another order than the one that saved runs rely on.
type walker struct {
	Listing
	ctx  context.Context
	seen map[string]bool // two ** can reach a file in several ways

	// Links can reach a folder in exponentially many ways. This has the first for each.
	searched map[search]string
}

// A search is a folder's real path, and how many parts of the pattern are left for it.
type search struct {
	folder string
	parts  int
}

// alreadySearched reports whether the folder at path has been searched for the same parts before.
func (w *walker) alreadySearched(path string, parts []string) bool {
	folder, err := filepath.Abs(path)
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err != nil {
		folder = path
	}
	first, again := w.searched[search{folder, len(parts)}]
	if !again {
		w.searched[search{folder, len(parts)}] = path
	} else if first != path {
		w.Skipped = append(w.Skipped, Skip{path, "the same folder as " + first, true})
	}
	return again
}

func (w *walker) glob(pattern string) error {
	root, parts := filepath.Clean(pattern), []string{"**"} // a folder that matches is read whole
	for isGlob(root) && root != filepath.Dir(root) {
		if _, err := os.Stat(root); err == nil {
			break // the brackets are part of a folder's name
		}
		if _, err := filepath.Match(filepath.Base(root), ""); err != nil {
			return fmt.Errorf("%s: no such file, and %w", pattern, err)
		}
		root, parts = filepath.Dir(root), slices.Insert(parts, 0, filepath.Base(root))
	}
	if _, err := os.Stat(root); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	w.Root = root
	return w.walk(root, parts, nil)
}

// walk adds the files at or under path that match parts, where "**" is any number of folders.
func (w *walker) walk(path string, parts []string, parents []fs.FileInfo) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		if !slices.ContainsFunc(parts, func(part string) bool { return part != "**" }) {
			w.add(path, info, err)
		}
		return nil
	}
	if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }) {
		w.Skipped = append(w.Skipped, Skip{path, "a link to a folder that holds it", true})
		return nil
	}
	if w.alreadySearched(path, parts) {
		return nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return fmt.Errorf("%s: %w; make the folder readable, or name the files", path, disk.Cause(err))
	}
	for _, entry := range entries {
		for _, rest := range remainders(parts, entry.Name()) {
			if err := w.walk(filepath.Join(path, entry.Name()), rest, append(parents, info)); err != nil {
				return err
			}
		}
	}
	return nil
}

// remainders returns what is left of parts for each way that they can take name.
func remainders(parts []string, name string) (rests [][]string) {
	for i, part := range parts {
		if ok, _ := filepath.Match(part, name); ok && (name[0] != '.' || part[0] == '.') {
			if part == "**" {
				rests = append(rests, parts[i:])
			} else {
				rests = append(rests, parts[i+1:])
			}
		}
		if part != "**" {
			break
		}
	}
	return rests
}

func (w *walker) add(path string, info fs.FileInfo, err error) {
	if w.seen[path] {
		return
	}
	w.seen[path] = true
	switch {
	case err != nil:
		w.Skipped = append(w.Skipped, Skip{path, disk.Cause(err).Error(), false})
	case !info.Mode().IsRegular():
		w.Skipped = append(w.Skipped, Skip{path, "not a regular file", false})
	default:
		w.Files = append(w.Files, path)
	}
}
