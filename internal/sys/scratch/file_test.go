package scratch

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func create(t *testing.T) *File {
	t.Helper()
	f, err := Create(t.TempDir(), "test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestBehavesAsEndlessZeroedMemory(t *testing.T) {
	f := create(t)
	proptest.Check(t, func(t *rapid.T) {
		if err := f.Truncate(0); err != nil {
			t.Fatal(err)
		}
		model := make([]byte, 300)
		for range 10 {
			offset := rapid.IntRange(0, 200).Draw(t, "offset")
			data := rapid.SliceOfN(rapid.Byte(), 0, 100).Draw(t, "data")
			var err error
			switch rapid.IntRange(0, 3).Draw(t, "action") {
			case 0:
				err = f.Truncate(int64(offset))
				clear(model[offset:])
			case 1:
				_, err = f.WriteAt(data, int64(offset))
				copy(model[offset:], data)
			default:
				_, err = f.ReadAt(data, int64(offset))
				if want := model[offset:][:len(data)]; !bytes.Equal(data, want) {
					t.Fatalf("read %v, want %v", data, want)
				}
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestEvictKeepsTheContents(t *testing.T) {
	f, got := create(t), make([]byte, 4)
	_, errWrite := f.WriteAt([]byte("abc"), 1)
	errEvict := f.Evict()
	_, errRead := f.ReadAt(got, 0)
	if err := errors.Join(errWrite, errEvict, errRead); err != nil || string(got) != "\x00abc" {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestShortReadNamesTheFile(t *testing.T) {
	f := create(t)
	_, errWrite := f.WriteAt(make([]byte, 100), 0)
	if err := errors.Join(errWrite, f.file.Truncate(40)); err != nil {
		t.Fatal(err)
	}
	_, err := f.ReadAt(make([]byte, 100), 0)
	wantError(t, err, f.Name(), "short read, 40 of 100", "check the disk")
}

func TestFullDiskNamesTheFile(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("this system has no /dev/full")
	}
	f := &File{file: full}
	defer f.Close()
	_, err = f.WriteAt([]byte{1}, 0)
	wantError(t, err, "/dev/full", "free some space")
}

func TestFolderErrors(t *testing.T) {
	blocker := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(blocker, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Create(blocker, "test")
	wantError(t, err, blocker, "choose a writable folder")

	absent := filepath.Join(t.TempDir(), "not", "yet")
	if err := CheckSpace(absent, 1); err != nil {
		t.Error(err)
	}
	wantError(t, CheckSpace(absent, 1<<63-1), absent, "larger disk")
}

func TestInMemoryAgreesWithTheMountTable(t *testing.T) {
	mounts, _ := os.ReadFile("/proc/mounts")
	if !bytes.Contains(mounts, []byte(" /dev/shm tmpfs ")) {
		t.Skip("/dev/shm is not a tmpfs here")
	}
	if !InMemory("/dev/shm/not/made/yet") || InMemory("/proc") {
		t.Error("want /dev/shm in memory, and /proc not")
	}
}

func TestKilledProcessLeavesNothing(t *testing.T) {
	const variable = "SCRATCH_TEST_DIR"
	if dir := os.Getenv(variable); dir != "" {
		f, err := Create(dir, "test")
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		_, _ = f.WriteAt([]byte("data"), 0)
		_, _ = os.Stdout.WriteString("ready\n")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	if runtime.GOARCH == "wasm" {
		t.Skip("no processes")
	}
	dir := t.TempDir()
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+dir)
	_, errIn := child.StdinPipe()
	out, errOut := child.StdoutPipe()
	if err := errors.Join(errIn, errOut, child.Start()); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	_ = child.Process.Kill()
	_ = child.Wait()
	if left, err := os.ReadDir(dir); line != "ready\n" || err != nil || len(left) > 0 {
		t.Errorf("the child said %q and left %v (%v)", line, left, err)
	}
}
