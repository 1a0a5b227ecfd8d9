// Package safetensors opens other people's weights: it lists and reads a file's tensors, and loads
// a module from it with other names, or in part.
//
//	file, err := safetensors.Open("model.safetensors")
//	...
//	defer file.Close()
//	report, err := file.Load(encoder, safetensors.LoadOptions{
//		Rename:      func(name string) string { return strings.TrimPrefix(name, "bert.") },
//		AllowUnused: true,
//	})
//
// For a file that matches a module, nn.Load is enough, and nn.Save writes one. Package checkpoint opens whole language models.
package safetensors

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/format/numio"
	format "github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/tensor"
)

// File is a safetensors file that is open for reading. It is safe for concurrent use.
type File struct {
	file   *os.File
	size   int64
	header *format.Header
	byName map[string]format.Entry
}

// Open reads a file's header, and checks it against the file's length. It reads no values.
func Open(path string) (*File, error) {
	file, size, err := disk.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, size: size, byName: map[string]format.Entry{}}
	if f.header, err = format.ReadHeader(file, size); err != nil {
		file.Close()
		return nil, f.fail(err)
	}
	for _, e := range f.header.Entries {
		f.byName[e.Name] = e
	}
	return f, nil
}

// Close closes the file. What was read or loaded does not need it.
func (f *File) Close() error { return f.file.Close() }

func (f *File) fail(err error) error { return fmt.Errorf("%s: %w", f.file.Name(), err) }

// Info describes a stored tensor.
type Info struct {
	Name  string
	DType string // as the format names it, such as "F32", "BF16" or "I64"
	Shape []int  // empty for a scalar
}

// Tensors lists the file's tensors, sorted by name.
func (f *File) Tensors() []Info {
	list := make([]Info, len(f.header.Entries))
	for i, e := range f.header.Entries {
		list[i] = Info{e.Name, e.DType, slices.Clone(e.Shape)}
	}
	slices.SortFunc(list, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// Metadata returns a copy of the strings that the writer put in the header.
func (f *File) Metadata() map[string]string { return maps.Clone(f.header.Metadata) }

// Read returns a tensor's exact values. F32, F16, BF16, F8_E4M3 and F8_E5M2 come as tensor.Float32, and F64 as
// tensor.Float64. Integers and BOOL come as tensor.Int32, or as tensor.Float64 if one is too large for that.
func (f *File) Read(name string) (*tensor.Tensor, error) {
	e, ok := f.byName[name]
	if !ok {
		return nil, f.fail(fmt.Errorf("it has no tensor %.80q; Tensors lists the %d that it has", name, len(f.byName)))
	}
	stored := weightio.Stored{File: f.file, Position: f.header.DataStart + e.Begin, Encoding: numio.Encoding(e.DType), Shape: e.Shape}
	dtype := array.Float32
	switch {
	case stored.Encoding.Size() == 0:
		return nil, f.fail(fmt.Errorf("%.80q is %s, which gradus can't read; convert it to F32", name, e.DType))
	case stored.Encoding.IsInteger():
		dtype = array.Int32
	case stored.Encoding == numio.F64:
		dtype = array.Float64
	}
	t, err := read(stored, dtype)
	if errors.Is(err, numio.ErrInexact) {
		t, err = read(stored, array.Float64)
	}
	if err != nil {
		return nil, f.fail(fmt.Errorf("%.80q: %w", name, err))
	}
	return t, nil
}

func read(stored weightio.Stored, dtype array.DType) (*tensor.Tensor, error) {
	n, err := array.Count(stored.Shape)
	if err != nil {
		return nil, err
	}
	values := array.Alloc(dtype, n)
	return (*tensor.Tensor)(array.New(values, array.RowMajor(stored.Shape...))), stored.Read(0, values)
}

// LoadOptions configures [File.Load]. The zero value is as strict as nn.Load.
type LoadOptions struct {
	// Rename, if set, turns each name in the file into the module's. "" leaves that tensor out, without AllowUnused.
	Rename func(name string) string
	// AllowMissing leaves the parameters that the file lacks as they are. To give them initial values, call nn.Init
	// first: after a load that happens to leave nothing out, it would start the whole module again.
	AllowMissing bool
	// AllowUnused passes over the tensors that the module has no parameter for.
	AllowUnused bool
}

// Report says what a load left out.
type Report struct {
	Missing []string // the parameters that were not loaded, in the module's order
	Unused  []string // the tensors that were not loaded, by their names in the file, sorted
}

// Load reads a module's parameters, as nn.Load does. Whatever the options allow, it refuses
// a tensor of another shape than its parameter, two that are renamed alike, and a file of which nothing would be loaded.
//
// All is checked before the first parameter changes, so only a read that fails, as on a
// broken disk, leaves the module partly loaded. If names don't match, the report comes with the error.
func (f *File) Load(module any, options LoadOptions) (Report, error) {
	items, err := weightio.ModuleItems(module)
	if err != nil {
		return Report{}, err
	}
	if err := weightio.CheckModuleVersion(f.header); err != nil {
		return Report{}, f.fail(err)
	}
	plan, err := weightio.Match(f.header, items, weightio.Rules(options))
	report := Report{plan.Missing, slices.Sorted(slices.Values(plan.Unused))}
	if err == nil {
		err = f.fill(plan)
	} else if plan.Misfit {
		err = fmt.Errorf(`%w; to leave a tensor out, rename it to "" and set AllowMissing`, err)
	}
	if err != nil {
		return report, f.fail(err)
	}
	return report, nil
}

func (f *File) fill(plan *weightio.Plan) error {
	// The file may have been written over since it was opened.
	info, err := f.file.Stat()
	if err != nil {
		return disk.Cause(err)
	}
	if info.Size() != f.size {
		return errors.New("it has changed since it was opened; open it again")
	}
	r := io.NewSectionReader(f.file, 0, f.size)
	if _, err := r.Seek(f.header.DataStart, io.SeekStart); err != nil {
		return err
	}
	return plan.Read(r)
}
