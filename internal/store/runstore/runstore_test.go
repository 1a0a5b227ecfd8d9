package runstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/sys/filelock"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// payload differs for each file and step, and is larger than the write buffer.
func payload(name string, step int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "%.5s %8d\n", name, step), 5000+step%100)
}

func contents(step int) Contents {
	c := Contents{Step: step, Model: map[string]string{"kind": "<gpt2>"}, State: []int{step}}
	for _, name := range []string{ModelFile, OptimizerFile} {
		c.Files = append(c.Files, File{name, func(w io.Writer) error {
			_, err := w.Write(payload(name, step))
			return err
		}})
	}
	return c
}

// readBack compares an open save with what contents wrote.
func readBack(s *Save) error {
	if want := fmt.Sprintf("[%d]", s.Step); string(s.State) != want || s.Settings != nil {
		return fmt.Errorf("state %s and settings %s, want %s and none", s.State, s.Settings, want)
	}
	for _, name := range []string{ModelFile, OptimizerFile} {
		r, err := s.Reader(name)
		if err != nil {
			return err
		}
		got := make([]byte, len(payload(name, s.Step)))
		if _, err := io.ReadFull(r, got); err != nil {
			return err
		}
		if !bytes.Equal(got, payload(name, s.Step)) {
			return fmt.Errorf("%s of step %d has other contents", name, s.Step)
		}
	}
	return nil
}

func expectStep(t *testing.T, path string, step int) {
	t.Helper()
	s := must(Open(path))
	defer s.Close()
	if err := readBack(s); err != nil || s.Step != step {
		t.Fatalf("step %d (%v), want %d", s.Step, err, step)
	}
}

func newRun(t testing.TB, steps ...int) (dir string, saves []string) {
	w := must(Create(filepath.Join(t.TempDir(), "runs", "a"), Options{}))
	defer w.Close()
	for _, step := range steps {
		saves = append(saves, must(w.Save(contents(step))))
	}
	return w.Dir(), saves
}

func expectNames(t *testing.T, dir string, saves ...string) {
	t.Helper()
	var got []string
	for _, entry := range must(os.ReadDir(dir)) {
		if !strings.HasPrefix(entry.Name(), lockFile) {
			got = append(got, entry.Name())
		}
	}
	if want := slices.Sorted(slices.Values(append(saves, markerFile))); !slices.Equal(got, want) {
		t.Fatalf("the folder holds %q, want %q", got, want)
	}
}

func TestOldSavesArePruned(t *testing.T) {
	dir, saves := newRun(t, 0, 10, 20, 20)
	expectNames(t, dir, "save-0003-step-20", "save-0004-step-20")
	expectStep(t, dir+"/", 20)
	if !IsRun(dir) || !IsRun(saves[3]) || IsRun(filepath.Dir(dir)) || IsRun(filepath.Join(dir, markerFile)) {
		t.Error("IsRun is wrong")
	}
}

func TestChecksumIsCRC32C(t *testing.T) {
	var sum checksum
	sum.add([]byte("1234"))
	sum.add([]byte("56789"))
	if sum.String() != "e3069283" { // the algorithm's published check value
		t.Errorf("got %v", sum)
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	dir, saves := newRun(t, 5)
	for _, path := range []string{dir, saves[0]} {
		if _, err := Create(path, Options{}); !errors.Is(err, ErrExists) {
			t.Errorf("%s: got %v", path, err)
		}
	}
	expectStep(t, dir, 5)
	for _, name := range []string{markerFile, MetricsFile, "config.json"} {
		other := t.TempDir()
		check(t, os.WriteFile(filepath.Join(other, name), []byte("{}"), 0o666))
		if _, err := Create(other, Options{}); err == nil || len(must(os.ReadDir(other))) != 1 {
			t.Errorf("a folder with a foreign %s was used: %v", name, err)
		}
	}
}

func TestRunWithoutSaveStartsAfresh(t *testing.T) {
	dir, _ := newRun(t)
	if _, _, err := Resume(t.Context(), dir, Options{}); !errors.Is(err, ErrNoSave) {
		t.Errorf("got %v", err)
	}
	check(t, os.WriteFile(filepath.Join(dir, MetricsFile), []byte("{}\n"), 0o666))
	must(Create(dir, Options{})).Close()
	expectNames(t, dir)
}

func TestOneWriterAtATime(t *testing.T) {
	parent := t.TempDir()
	w, other := must(CreateIn(parent, Options{})), must(CreateIn(parent, Options{}))
	defer other.Close()
	must(w.Save(contents(1)))
	_, errCreate := Create(w.Dir(), Options{})
	_, _, errResume := Resume(t.Context(), w.Dir(), Options{})
	if !errors.Is(errCreate, ErrLocked) || !errors.Is(errResume, ErrLocked) || other.Dir() == w.Dir() {
		t.Errorf("got %v and %v", errCreate, errResume)
	}
	expectStep(t, w.Dir(), 1)
	w.Close()
	w, s, err := Resume(t.Context(), w.Dir(), Options{})
	check(t, err)
	s.Close()
	w.Close()
}

func TestWrongFolders(t *testing.T) {
	dir, saves := newRun(t, 1)
	for _, path := range []string{t.TempDir(), filepath.Join(dir, "missing"), filepath.Join(dir, markerFile)} {
		if _, err := Open(path); !errors.Is(err, ErrNotRun) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
	for _, file := range []string{filepath.Join(saves[0], manifestFile), filepath.Join(dir, markerFile)} {
		format := map[string]string{manifestFile: saveFormat, markerFile: runFormat}[filepath.Base(file)]
		check(t, os.WriteFile(file, must(json.Marshal(formatHeader{format, 2})), 0o666))
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "use a newer gradus") {
			t.Errorf("%s: got %v", file, err)
		}
	}
}

func TestSaveCanBeTakenElsewhere(t *testing.T) {
	_, saves := newRun(t, 7)
	moved := filepath.Join(t.TempDir(), "best")
	check(t, os.Rename(saves[0], moved))
	expectStep(t, moved, 7)
	if _, _, err := Resume(t.Context(), moved, Options{}); err == nil || IsLatest(moved) || BranchName(moved, 7) != moved+"-from-7" {
		t.Fatalf("a copy goes on in its own folder: %v", err)
	}
	advised := filepath.Join(filepath.Dir(moved), "save-0001-step-0")
	check(t, os.Rename(moved, advised))
	w, s, err := Resume(t.Context(), filepath.Dir(moved), Options{})
	check(t, err)
	s.Close()
	w.Close()

	check(t, os.Remove(filepath.Join(advised, OptimizerFile)))
	s = must(Open(advised))
	defer s.Close()
	check(t, s.Verify(t.Context(), ModelFile))
	if err := s.Verify(t.Context()); !errors.As(err, new(*DamagedError)) {
		t.Errorf("got %v", err)
	}
}

func TestAnyDamageOffersTheSaveBefore(t *testing.T) {
	dir, saves := newRun(t, 10, 20)
	proptest.Check(t, func(rt *rapid.T) {
		name := rapid.SampledFrom([]string{ModelFile, OptimizerFile, manifestFile}).Draw(rt, "file")
		path := filepath.Join(saves[1], name)
		good := must(os.ReadFile(path))
		defer func() { check(t, os.WriteFile(path, good, 0o666)) }()
		bad := slices.Clone(good)
		at := rapid.IntRange(0, len(good)-2).Draw(rt, "offset")
		switch rapid.IntRange(0, 3).Draw(rt, "damage") {
		case 0:
			bad[at] ^= 0x40
			check(t, os.WriteFile(path, bad, 0o666))
		case 1:
			check(t, os.Truncate(path, int64(at)))
		case 2:
			check(t, os.WriteFile(path, append(bad, 0), 0o666))
		case 3:
			check(t, os.Remove(path))
		}
		_, _, errResume := Resume(t.Context(), dir, Options{})
		s, errRead := Open(dir)
		if errRead == nil {
			errRead = readBack(s)
			s.Close()
		}
		for _, err := range []error{errResume, errRead} {
			var d *DamagedError
			if !errors.As(err, &d) || d.File != name || d.Earlier != saves[0] {
				rt.Fatalf("got %v", err)
			}
		}
	})
}

func TestOnlyTheNewestSaveGoesOnInPlace(t *testing.T) {
	dir, saves := newRun(t, 10, 20)
	if _, _, err := Resume(t.Context(), saves[0], Options{}); err == nil || IsLatest(saves[0]) || !IsLatest(saves[1]+"/") || !IsLatest(dir) {
		t.Errorf("got %v", err)
	}
	for _, want := range []string{dir + "-from-10", dir + "-from-10-2"} {
		w := must(CreateNew(BranchName(saves[0], 10), Options{}))
		w.Close()
		if w.Dir() != want {
			t.Errorf("the branch is %s, want %s", w.Dir(), want)
		}
	}
	expectNames(t, dir, "save-0001-step-10", "save-0002-step-20")
}

func TestKeep(t *testing.T) {
	for keep, want := range map[int]int{-1: 4, 0: 2, 1: 1, 3: 3} {
		w := must(Create(t.TempDir(), Options{Keep: keep}))
		for step := range 4 {
			must(w.Save(contents(step)))
		}
		w.Close()
		if saves := must(list(w.Dir())); len(saves) != want || saves[0].step != 3 {
			t.Errorf("keeping %d left %v", keep, saves)
		}
	}
}

func TestAnUntestedSaveNeverStandsAlone(t *testing.T) {
	w := must(Create(t.TempDir(), Options{Keep: 1}))
	defer w.Close()
	must(w.Save(contents(1)))
	untested := contents(2)
	untested.Untested = true
	must(w.Save(untested))
	check(t, w.Withdraw())
	expectNames(t, w.Dir(), "save-0001-step-1", "diverged-step-2")
	must(w.Save(untested))
	w.Prune()
	expectNames(t, w.Dir(), "save-0002-step-2", "diverged-step-2")
}

func TestAWriterThatLostItsLockSavesNothing(t *testing.T) {
	w := must(Create(t.TempDir(), Options{}))
	defer w.Close()
	for _, entry := range must(os.ReadDir(w.Dir())) {
		if strings.HasPrefix(entry.Name(), lockFile) {
			check(t, os.RemoveAll(filepath.Join(w.Dir(), entry.Name())))
		}
	}
	other := must(Create(w.Dir(), Options{}))
	defer other.Close()
	if _, err := w.Save(contents(1)); !errors.Is(err, filelock.ErrLost) {
		t.Errorf("got %v", err)
	}
	expectNames(t, w.Dir())
}

func TestFailedSaveLeavesTheLastGood(t *testing.T) {
	w := must(Create(t.TempDir(), Options{Keep: 1}))
	defer w.Close()
	last := must(w.Save(contents(1)))
	failing := func(file, after int) Contents {
		c := contents(2)
		c.Files[file].Write = func(w io.Writer) error {
			_, _ = w.Write(make([]byte, after))
			return syscall.ENOSPC
		}
		return c
	}
	named := func(name string) Contents {
		c := contents(2)
		c.Files[1].Name = name
		return c
	}
	for i, c := range []Contents{
		failing(0, 0), failing(0, 100_000), failing(1, 1), failing(1, 100_000),
		named("../escape"), named(""), named("a/b"), named(ModelFile), named(manifestFile),
		{Step: -1}, {State: math.NaN()}, {Settings: strings.Repeat("x", maxManifestSize)},
		{State: json.RawMessage(strings.Repeat("[", 70) + strings.Repeat("]", 70))},
	} {
		if _, err := w.Save(c); err == nil || !strings.Contains(err.Error(), last) {
			t.Errorf("case %d: got %v", i, err)
		}
		expectNames(t, w.Dir(), "save-0001-step-1")
		expectStep(t, w.Dir(), 1)
	}
	must(w.Save(contents(2)))
	expectNames(t, w.Dir(), "save-0002-step-2")
}

func TestReadersBesideAWriter(t *testing.T) {
	w := must(Create(t.TempDir(), Options{Keep: 1}))
	defer w.Close()
	must(w.Save(contents(0)))
	early := must(Open(w.Dir()))
	defer early.Close()
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for step := range 25 {
			must(w.Save(contents(step + 1)))
		}
	}()
	for step := 0; step < 25; {
		s, err := Open(w.Dir())
		check(t, err)
		if err := readBack(s); err != nil || s.Step < step {
			t.Fatalf("step %d after %d: %v", s.Step, step, err)
		}
		step = s.Step
		s.Close()
	}
	check(t, readBack(early))
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte(`{"step":1,"state":[1],"files":[{"name":"model.safetensors","size":0,"crc32c":"00000000"}]}`))
	f.Add([]byte(`{"step":1,"val_loss":2.5,"files":[{"name":"model.safetensors","size":0,"crc32c":"00000000"},{"name":"tokenizer.json","size":1,"crc32c":"00000000"}]}`))
	f.Add([]byte(`{"step":1,"files":[{"name":"../run.json","size":-1}]}`))
	f.Add([]byte(`{"format":"gradus-save","version":1,"crc32c":"297bd0aa","save":{}}`))
	dir := filepath.Join(f.TempDir(), "save-0001-step-1")
	check(f, errors.Join(os.Mkdir(dir, 0o777), os.WriteFile(filepath.Join(dir, ModelFile), nil, 0o666)))
	f.Fuzz(func(t *testing.T, text []byte) {
		var sum checksum
		sum.add(text)
		sealed := fmt.Appendf(nil, `{"format":%q,"version":1,"crc32c":"%v","save":%s}`, saveFormat, sum, text)
		for _, text := range [][]byte{text, sealed} {
			if _, err := decodeManifest(dir, text); err != nil {
				continue // the disk would slow the search a hundredfold
			}
			check(t, os.WriteFile(filepath.Join(dir, manifestFile), text, 0o666))
			s, err := Open(dir)
			if err != nil {
				continue
			}
			for _, record := range s.records {
				if s.Step < 0 || record.Name != ModelFile && record.Name != OptimizerFile {
					t.Errorf("accepted step %d with the file %q", s.Step, record.Name)
				}
			}
			_ = s.Verify(t.Context())
			s.Close()
		}
	})
}
