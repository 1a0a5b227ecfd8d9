package main

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/text/stories"
)

// The models have dropout, and numbers of parameters that 2, 3 and 4 replicas don't all divide.
var models = map[string]string{
	"dense":  "-layers 2 -heads 3 -width 9 -context 8 -dropout 0.1",
	"sparse": "-layers 2 -heads 2 -width 8 -context 8 -dropout 0.1 -density 0.4 -block 2 -regrow-every 2",
	"gru":    "-new gru -layers 2 -width 7 -seq 8 -dropout 0.1",
	"llama":  llama,
	"lora":   llama + " -lora 3",
}

const (
	small = "-layers 1 -heads 1 -width 8 -context 8"
	llama = "-ckpt ../../internal/store/modelfile/testdata/chat -seq 8 -dropout 0.1"
	quiet = "-val-every 0 -sample-every 0"
)

// A line is any of the JSON lines.
type line struct {
	Precision, Device                                string
	GPU                                              int64 `json:"gpu_bytes"`
	Event, Kernel, Path, Text, Prompt, Direction, Op string
	Step, Threads, Params, Replicas, Batch, Accum    int
	Loss, LR                                         float64
	GradNorm                                         float64 `json:"grad_norm"`
	Memory                                           int64   `json:"memory_bytes"`
	Disk                                             int64   `json:"disk_bytes"`
	StepMS                                           float64 `json:"step_ms"`
	Epoch                                            float64
	Tokens, Trainable                                int
	First                                            string
	HeldOut                                          int     `json:"held_out"`
	TrainTokens                                      int     `json:"train_tokens"`
	ValTokens                                        int     `json:"val_tokens"`
	BestStep                                         int     `json:"best_step"`
	BestLoss                                         float64 `json:"best_loss"`
	BestPath                                         string  `json:"best_path"`
}

type lines []line

func (l lines) only(event string) lines {
	return slices.DeleteFunc(slices.Clone(l), func(l line) bool { return l.Event != event })
}

func (l lines) last() line { return l[len(l)-1] }

func (l lines) steps() (steps []int) {
	for _, each := range l {
		steps = append(steps, each.Step)
	}
	return steps
}

// A workDir is a folder with a text of 74 rows of 8 to train on.
type workDir struct {
	t   *testing.T
	dir string
}

func newWorkDir(t *testing.T) workDir {
	d := workDir{t, t.TempDir()}
	d.write("text.txt", stories.Generate(1, 600)[:590])
	return d
}

func (d workDir) path(name string) string { return filepath.Join(d.dir, name) }

func (d workDir) write(name, text string) {
	d.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(d.path(name)), 0o777), os.WriteFile(d.path(name), []byte(text), 0o666)); err != nil {
		d.t.Fatal(err)
	}
}

// contents returns every file under a path in the folder.
func (d workDir) contents(name string) map[string]string {
	d.t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(d.path(name), func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil {
		d.t.Fatal(err)
	}
	return files
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in\n%s", phrase, text)
		}
	}
}

// args splits flags at spaces, with @NAME for a path in the folder. A new run gets the text.
func (d workDir) args(flags ...string) []string {
	args := strings.Fields("-threads 1 -scratch @ " + strings.Join(flags, " "))
	if !slices.ContainsFunc(args, func(arg string) bool { return arg == "-resume" || arg == "-data" || arg == "-i" }) {
		args = append(args, "-data", "@text.txt")
	}
	for i, arg := range args {
		if name, ok := strings.CutPrefix(arg, "@"); ok {
			args[i] = d.path(name)
		}
	}
	return args
}

func (d workDir) try(flags ...string) clitest.Result {
	d.t.Helper()
	return clitest.Run(d.t, commandWith(nil), d.args(flags...)...)
}

func (d workDir) run(flags ...string) lines {
	d.t.Helper()
	return clitest.JSONLines[line](d.t, d.try(append(flags, "-json")...).OK(d.t))
}

func (d workDir) open(run string) *runstore.Save {
	d.t.Helper()
	save, err := runstore.Open(d.path(run))
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(save.Close)
	return save
}

func (d workDir) file(run, name string) []byte {
	d.t.Helper()
	r, err := d.open(run).Reader(name)
	if err != nil {
		d.t.Fatal(err)
	}
	contents, err := io.ReadAll(r)
	if err != nil {
		d.t.Fatal(err)
	}
	return contents
}

func (d workDir) tensors(run string) map[string][]float64 {
	d.t.Helper()
	r := bytes.NewReader(d.file(run, runstore.ModelFile))
	header, err := safetensors.ReadHeader(r, r.Size())
	if err != nil {
		d.t.Fatal(err)
	}
	all := map[string][]float64{}
	for _, entry := range header.Entries {
		values := make([]float64, entry.Len())
		if entry.DType == "I32" {
			ints := make([]int32, entry.Len())
			err = safetensors.ReadValues(r, entry.DType, ints)
			for i, value := range ints {
				values[i] = float64(value)
			}
		} else {
			err = safetensors.ReadValues(r, entry.DType, values)
		}
		all[entry.Name] = values
		if err != nil {
			d.t.Fatal(err)
		}
	}
	return all
}

func (d workDir) wantSameBits(run, reference string) {
	d.t.Helper()
	for _, name := range []string{runstore.ModelFile, runstore.OptimizerFile} {
		if !bytes.Equal(d.file(run, name), d.file(reference, name)) {
			d.t.Errorf("%s of %s differs from that of %s", name, run, reference)
		}
	}
}

func near(got, want float64) bool { return math.Abs(got-want) <= 5e-5*(1+math.Abs(want)) }

func (d workDir) wantCloseWeights(run, reference string) {
	d.t.Helper()
	got := d.tensors(run)
	for name, want := range d.tensors(reference) {
		if strings.HasSuffix(name, "c_attn.bias") { // The keys' part has no gradient, so Adam follows the rounding.
			third := len(want) / 3
			copy(got[name][third:], want[third:2*third])
		}
		if !slices.EqualFunc(got[name], want, near) {
			d.t.Errorf("%s of %s differs from that of %s", name, run, reference)
		}
	}
}

func exactly(got, want float64) bool { return got == want }

// wantFigures compares the lines of one event.
func wantFigures(t *testing.T, what, event string, got, want lines, same func(got, want float64) bool) {
	t.Helper()
	got, want = got.only(event), want.only(event)
	if len(want) == 0 || !slices.EqualFunc(got, want, func(g, w line) bool {
		return g.Step == w.Step && g.LR == w.LR && same(g.Loss, w.Loss) && same(g.GradNorm, w.GradNorm)
	}) {
		t.Errorf("%s:\ngot  %v\nwant %v", what, got, want)
	}
}
