package runstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// A Save is one open save. Its files stay readable until Close, even if the writer prunes it.
type Save struct {
	Dir  string // the save's own folder
	Step int

	// What [Contents] held, as JSON; nil for a field that was nil.
	Model, Settings, State json.RawMessage

	ValLoss *float64 // nil unless these are a run's best weights

	records []fileRecord
	files   []*os.File
}

// A DamagedError reports a save that is not as it was written.
type DamagedError struct {
	Dir     string // the save
	File    string // the file in it
	Cause   error
	Earlier string // the newest earlier save that passes every check, or ""; [Open] and [Resume] take it
}

func (e *DamagedError) Error() string {
	remedy := "there is no good earlier save, so restore it from a copy"
	if e.Earlier != "" {
		remedy = "the save before it is good, so use " + e.Earlier
	}
	return fmt.Sprintf("%s is damaged (%s: %v); %s", e.Dir, e.File, e.Cause, remedy)
}

func (e *DamagedError) Unwrap() error { return e.Cause }

// Open opens the newest save of the run at path, or the very save that path names. It checks the
// manifest and the files' sizes; their contents are checked by [Save.Reader] and [Save.Verify].
// It is safe beside a writer. Ranks that must agree should all open the Dir that one of them found.
func Open(path string) (*Save, error) {
	path = filepath.Clean(path)
	if IsSave(path) {
		s, err := openUnchanged(path)
		return s, withEarlierSave(err)
	}
	if err := checkMarker(path); err != nil {
		return nil, err
	}
	for {
		newest, err := newestSave(path)
		if err != nil {
			return nil, err
		}
		s, err := openSave(newest)
		if _, statErr := os.Lstat(newest); err == nil || !errors.Is(statErr, fs.ErrNotExist) {
			return s, withEarlierSave(err)
		}
		// A writer has just pruned it, so there is a newer one.
	}
}

func newestSave(dir string) (string, error) {
	saves, err := list(dir)
	if err != nil {
		return "", err
	}
	if best := filepath.Join(dir, BestFolder); len(saves) == 0 && IsSave(best) {
		return "", fmt.Errorf("%s: %w, only the weights in %s", dir, ErrNoSave, best)
	} else if len(saves) == 0 {
		return "", fmt.Errorf("%s: %w", dir, ErrNoSave)
	}
	return filepath.Join(dir, saves[0].String()), nil
}

// openUnchanged tries again if a writer has put new best weights in the folder's place meanwhile.
func openUnchanged(dir string) (*Save, error) {
	for {
		before, errBefore := os.Stat(dir)
		s, err := openSave(dir)
		after, errAfter := os.Stat(dir)
		if errBefore != nil || errAfter != nil || os.SameFile(before, after) {
			return s, err
		}
		if err == nil {
			s.Close()
		}
	}
}

func openSave(dir string) (*Save, error) {
	text, err := readSmall(filepath.Join(dir, manifestFile))
	if err != nil {
		return nil, damaged(dir, manifestFile, err)
	}
	m, err := decodeManifest(dir, text)
	if err != nil {
		return nil, damaged(dir, manifestFile, err)
	}
	s := &Save{Dir: dir, Step: m.Step, Model: m.Model, Settings: m.Settings, State: m.State, ValLoss: m.ValLoss, records: m.Files}
	for _, record := range m.Files {
		if err := s.openFile(record); err != nil {
			s.Close()
			return nil, damaged(dir, record.Name, err)
		}
	}
	return s, nil
}

func (s *Save) openFile(record fileRecord) error {
	f, err := openRegular(filepath.Join(s.Dir, record.Name))
	if errors.Is(err, fs.ErrNotExist) && record.Name == OptimizerFile && disk.Taken(s.Dir) {
		s.files = append(s.files, nil) // people delete it to share a model; only reading it fails
		return nil
	}
	if err != nil {
		return err
	}
	s.files = append(s.files, f)
	info, err := f.Stat()
	if err == nil && info.Size() != record.Size {
		return fmt.Errorf("it has %d bytes, not %d", info.Size(), record.Size)
	}
	return err
}

// damaged wraps err in a DamagedError, unless it is about permissions or a newer version.
func damaged(dir, file string, err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.As(err, new(*versionError)) {
		return err
	}
	return &DamagedError{Dir: dir, File: file, Cause: disk.Cause(err)}
}

// withEarlierSave sets the Earlier field if err is a DamagedError.
func withEarlierSave(err error) error {
	var d *DamagedError
	if !errors.As(err, &d) {
		return err
	}
	d.Earlier = Earlier(d.Dir)
	return d
}

// Earlier returns the newest save before the one in dir that passes every check, or "".
func Earlier(dir string) string {
	name, _ := parseName(filepath.Base(dir))
	saves, _ := list(filepath.Dir(dir))
	for _, earlier := range saves {
		if earlier.serial >= name.serial {
			continue
		}
		s, err := openSave(filepath.Join(filepath.Dir(dir), earlier.String()))
		if err != nil {
			continue
		}
		err = s.verify(context.Background(), nil)
		s.Close()
		if err == nil {
			return s.Dir
		}
	}
	return ""
}

// Has reports whether the save was written with a file of this name.
func (s *Save) Has(name string) bool { return s.index(name) >= 0 }

func (s *Save) index(name string) int {
	return slices.IndexFunc(s.records, func(r fileRecord) bool { return r.Name == name })
}

// Section gives random access to a file, and its size, without checking its contents.
func (s *Save) Section(name string) (*io.SectionReader, error) {
	section, err := s.section(name)
	return section, withEarlierSave(err)
}

func (s *Save) section(name string) (*io.SectionReader, error) {
	i := s.index(name)
	switch {
	case i < 0:
		return nil, fmt.Errorf("%s has no %s: %w", s.Dir, name, fs.ErrNotExist)
	case s.files[i] == nil:
		return nil, damaged(s.Dir, name, fs.ErrNotExist)
	}
	return io.NewSectionReader(s.files[i], 0, s.records[i].Size), nil
}

// Reader streams a file from its start. If the contents are wrong, the read that reaches the last
// byte fails with a [*DamagedError], so a caller that reads the whole file needs no Verify.
func (s *Save) Reader(name string) (io.Reader, error) {
	section, err := s.Section(name)
	if err != nil {
		return nil, err
	}
	return &checkedReader{section: section, dir: s.Dir, record: s.records[s.index(name)], annotate: withEarlierSave}, nil
}

// Verify reads the named files, or all if none is named, and returns a [*DamagedError] for a wrong one.
func (s *Save) Verify(ctx context.Context, names ...string) error {
	return withEarlierSave(s.verify(ctx, names))
}

func (s *Save) verify(ctx context.Context, names []string) error {
	if len(names) == 0 {
		for _, record := range s.records {
			names = append(names, record.Name)
		}
	}
	buffer := make([]byte, 256<<10)
	for _, name := range names {
		section, err := s.section(name)
		if err != nil {
			return err
		}
		r := checkedReader{section: section, dir: s.Dir, record: s.records[s.index(name)]}
		for err == nil {
			err = ctx.Err()
			if err == nil {
				_, err = r.Read(buffer)
			}
		}
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}

// Close releases the files.
func (s *Save) Close() {
	for _, f := range s.files {
		if f != nil {
			f.Close()
		}
	}
}

type checkedReader struct {
	section  *io.SectionReader
	dir      string
	record   fileRecord
	annotate func(error) error // optional; adds to the error

	read   int64
	sum    checksum
	failed error
}

func (r *checkedReader) Read(p []byte) (int, error) {
	if r.failed != nil {
		return 0, r.failed
	}
	n, err := r.section.Read(p)
	r.sum.add(p[:n])
	r.read += int64(n)
	switch {
	case r.read == r.record.Size && r.sum.String() != r.record.Checksum:
		err = errChecksum
	case err == nil || r.read == r.record.Size || errors.Is(err, os.ErrClosed):
		return n, err
	case errors.Is(err, io.EOF):
		err = errors.New("it was cut short")
	}
	r.failed = damaged(r.dir, r.record.Name, err)
	if r.annotate != nil {
		r.failed = r.annotate(r.failed)
	}
	return 0, r.failed // with n > 0, io.ReadFull would drop the error
}
