package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func expect(t *testing.T, path, contents string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != contents {
		t.Fatalf("%s holds %.20q (%v), want %q", path, got, err, contents)
	}
}

func expectEntries(t *testing.T, dir string, n int) []os.DirEntry {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) != n {
		t.Fatalf("the folder holds %v (%v), want %d entries", entries, err, n)
	}
	return entries
}

func TestOldContentsStayUntilTheWriteSucceeds(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "model.bin")
	if err := WriteBytes(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	failure := errors.New("failure")
	err := Write(path, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		expect(t, path, "old")
		if entries := expectEntries(t, dir, 2); !IsTemporary(entries[0].Name()) || IsTemporary(path) {
			t.Errorf("IsTemporary is wrong about %v", entries)
		}
		return failure
	})
	if !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	expect(t, path, "old")
	expectEntries(t, dir, 1)
	if err := WriteBytes(path, []byte("new")); err != nil {
		t.Fatal(err)
	}
	expect(t, path, "new")
	expectEntries(t, dir, 1)
}

func TestErrorsNameTheFinalPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "model.bin")
	err := WriteBytes(path, nil)
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path+":") {
		t.Errorf("got %v", err)
	}
	if err := WriteBytes(t.TempDir(), nil); err == nil {
		t.Error("a folder was replaced by a file")
	}
}

func TestLinksAndModesAreKept(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links need a privilege")
	}
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(file, nil, 0o600), os.Symlink(file, link), WriteBytes(link, []byte("new"))); err != nil {
		t.Fatal(err)
	}
	expect(t, file, "new")
	if info, _ := os.Stat(file); info.Mode().Perm() != 0o600 {
		t.Errorf("the mode became %v", info.Mode())
	}
}

func TestFolderAppearsWholeOrNotAtAll(t *testing.T) {
	parent := t.TempDir()
	path := filepath.Join(parent, "out")
	write := func(failure error) error {
		return WriteInto(path+"/", func(dir string) error {
			return errors.Join(WriteBytes(filepath.Join(dir, "a"), []byte("a")), failure)
		})
	}
	if write(io.ErrShortWrite) == nil {
		t.Fatal("the failure was lost")
	}
	expectEntries(t, parent, 0)
	if err := write(nil); err != nil {
		t.Fatal(err)
	}
	if WriteDir(path, func(string) error { return nil }) == nil {
		t.Error("an existing folder was replaced")
	}
	for _, name := range []string{"a", "b"} {
		if err := WriteBytes(filepath.Join(path, name), []byte("old")); err != nil {
			t.Fatal(err)
		}
	}
	_ = write(io.ErrShortWrite)
	expect(t, filepath.Join(path, "a"), "old")
	if err := write(nil); err != nil {
		t.Fatal(err)
	}
	expect(t, filepath.Join(path, "a"), "a")
	expect(t, filepath.Join(path, "b"), "old")
	expectEntries(t, path, 2)
	expectEntries(t, parent, 1)
}
