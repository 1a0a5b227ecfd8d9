package sparsebench

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// Profile is a CPU profile in pprof's format.
type Profile []byte

// Record profiles the process while fn runs.
func Record(fn func() error) (Profile, error) {
	var recorded bytes.Buffer
	if err := pprof.StartCPUProfile(&recorded); err != nil {
		return nil, err
	}
	err := fn()
	pprof.StopCPUProfile()
	return recorded.Bytes(), err
}

const (
	cpuFile  = "cpu.pprof"
	heapFile = "heap.pprof"
)

// CheckProfileDir refuses a folder in which [Profile.Save] would replace anything but a profile.
func CheckProfileDir(dir string) error {
	for _, name := range []string{cpuFile, heapFile} {
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		if err == nil && info.Size() > 0 && !isProfile(path) {
			return fmt.Errorf("%s is not a profile, and would be replaced; name another folder", path)
		}
	}
	return nil
}

func isProfile(path string) bool {
	const largest = 16 << 20
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return false
	}
	_, err = profile.Parse(io.LimitReader(unpacked, largest))
	return err == nil
}

// Save writes the profile to cpu.pprof in a folder, and the heap's to heap.pprof.
func (p Profile) Save(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	err := disk.Write(filepath.Join(dir, cpuFile), func(w io.Writer) error {
		_, err := w.Write(p)
		return err
	})
	if err != nil {
		return err
	}
	return disk.Write(filepath.Join(dir, heapFile), pprof.WriteHeapProfile)
}

// Share is a function's part of the processor time, apart from the functions that it calls.
type Share struct {
	Function string  `json:"function"`
	Percent  float64 `json:"percent"`
}

// Top returns the n functions that took the most time.
func (p Profile) Top(n int) ([]Share, error) {
	parsed, err := profile.ParseData(p)
	if err != nil {
		return nil, fmt.Errorf("reading the profile: %w", err)
	}
	samples, total := map[string]int64{}, int64(0)
	for _, s := range parsed.Sample {
		name := "unknown"
		if len(s.Location) > 0 && len(s.Location[0].Line) > 0 {
			name = s.Location[0].Line[0].Function.Name
		}
		samples[name[strings.LastIndexByte(name, '/')+1:]] += s.Value[0]
		total += s.Value[0]
	}
	var shares []Share
	for name, count := range samples {
		shares = append(shares, Share{name, 100 * float64(count) / float64(total)})
	}
	slices.SortFunc(shares, func(a, b Share) int {
		return cmp.Or(cmp.Compare(b.Percent, a.Percent), cmp.Compare(a.Function, b.Function))
	})
	return shares[:min(n, len(shares))], nil
}
