package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/cmd/verify/internal/verify"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/internal/store/hub/hubtest"
)

// Where things are in the embedded reference's state.
const (
	logitsAt    = 1024 + 2*4*2*13
	lossAt      = logitsAt + 4*2*13*97
	gradientsAt = lossAt + 4
)

// reference writes the embedded reference into an empty working folder, as scripts/oracle.py would.
func reference(t *testing.T) (model, state []byte) {
	hubtest.Isolate(t)
	t.Chdir(t.TempDir())
	var files [3][]byte
	m, s, l := verify.Embedded()
	for i, name := range []string{"model.bin", "state.bin", "losses.txt"} {
		files[i], _ = io.ReadAll([]io.Reader{m, s, l}[i])
		write(t, name, files[i])
	}
	return files[0], files[1]
}

func write(t *testing.T, name string, contents []byte) {
	if err := os.WriteFile(name, contents, 0o666); err != nil {
		t.Fatal(err)
	}
}

// changed returns a file in which n values from a position on have been through change.
func changed(file []byte, at, n int, change func(float32) float32) []byte {
	file = bytes.Clone(file)
	for i := range n {
		word := file[at+4*i:]
		binary.LittleEndian.PutUint32(word, math.Float32bits(change(math.Float32frombits(binary.LittleEndian.Uint32(word)))))
	}
	return file
}

func run(t *testing.T, args ...string) clitest.Result { return clitest.Run(t, command(), args...) }

func expectOutput(t *testing.T, r clitest.Result, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.Stdout, phrase) {
			t.Errorf("the output lacks %q:\n%s", phrase, r.Stdout)
		}
	}
}

func TestEmbeddedReferencePasses(t *testing.T) {
	t.Chdir(t.TempDir())
	expectOutput(t, run(t, "-profile").OK(t), "the embedded reference", "ok    dfcprojb", "ok    step 10", "backward", "All 40 checks passed")
	lines := clitest.JSONLines[checkLine](t, run(t, "-json", "-profile", "-tol", "1e-5", "-threads", "3").OK(t))
	if last := lines[len(lines)-1]; lines[41].Event != "profile" || lines[0].Event != "start" || last.Event != "done" || !last.OK {
		t.Errorf("got %+v", lines)
	}
}

func TestEveryLayerOfEveryGradientCanFail(t *testing.T) {
	model, state := reference(t)
	_ = os.Remove("losses.txt")
	header, err := llmc.ReadCheckpoint(bytes.NewReader(model), int64(len(model)))
	if err != nil {
		t.Fatal(err)
	}
	for _, tensor := range header.Tensors() {
		label := "d" + tensor.Name
		if tensor.Layer >= 0 {
			label += fmt.Sprint(" layer ", tensor.Layer)
		}
		at, n := gradientsAt+4*int(tensor.Offset), tensor.Len()
		for _, faulty := range [][]byte{
			changed(state, at, n, func(v float32) float32 { return 1.01 * v }),
			changed(state, at, n, func(float32) float32 { return 0 }),
			changed(state, at+4*(n-1), 1, func(float32) float32 { return float32(math.NaN()) }),
		} {
			write(t, "state.bin", faulty)
			r := run(t, "-state", "state.bin", "-threads", "1")
			r.Fails(t, 1, "1 of 30 checks failed", label+":", "index [", "got ", "want ")
			expectOutput(t, r, "FAIL  "+label+":", "ten steps were not compared")
		}
	}
}

func TestLogitsAndLossesCanFail(t *testing.T) {
	model, state := reference(t)
	for _, shift := range []float32{0.011, float32(math.NaN())} {
		add := func(v float32) float32 { return v + shift }
		write(t, "bad.bin", changed(state, logitsAt+4*(15*97+5), 1, add))
		run(t, "-state", "bad.bin").Fails(t, 1, "1 of 40", "logits", "index [1 2 5]")
		write(t, "bad.bin", changed(state, lossAt, 1, add))
		run(t, "-state", "bad.bin").Fails(t, 1, "1 of 40", "at loss")
	}
	losses, _ := os.ReadFile("losses.txt")
	for last, want := range map[string][]string{"4.53": {"1 of 40", "step 10"}, "nan": {"bad.txt", "line 10"}} {
		write(t, "bad.txt", append(losses[:len(losses)/10*9], last...))
		run(t, "-state", "state.bin", "-losses", "bad.txt").Fails(t, 1, want...)
	}
	write(t, "other.bin", changed(model, 1024, 97*20, func(v float32) float32 { return -2 * v }))
	run(t, "-state", "state.bin", "-ckpt", "other.bin").Fails(t, 1, "another model than other.bin")
}

func TestDefaultFiles(t *testing.T) {
	model, state := reference(t)
	expectOutput(t, run(t, "-state", "state.bin").OK(t), "model   model.bin", "losses  losses.txt")
	write(t, "gpt2_124M.bin", model)
	write(t, "gpt2_124M_debug_state.bin", state)
	expectOutput(t, run(t).OK(t), "model   gpt2_124M.bin", "state   gpt2_124M_debug_state.bin")
	elsewhere := filepath.Join(t.TempDir(), "state.bin")
	write(t, elsewhere, state)
	expectOutput(t, run(t, "-state", elsewhere).OK(t), "model   gpt2_124M.bin", "not compared")
	_ = os.Remove("gpt2_124M.bin")
	run(t, "-state", elsewhere).Fails(t, 1, "another model", "-ckpt")

	write(t, elsewhere, changed(state, lossAt, 1, func(float32) float32 { return 5.27 }))
	expectOutput(t, run(t, "-state", elsewhere, "-ckpt", "model.bin"), "published by llm.c", "want 0.376511")
}

func TestWrongFilesGetOneLine(t *testing.T) {
	otherModel, _ := filepath.Abs("../../internal/store/modelfile/testdata/plain.bin")
	model, state := reference(t)
	absurd := func(file []byte) []byte { return changed(file, 8, 2, func(float32) float32 { return 1e30 }) }
	both := func(text string) [2][]byte { return [2][]byte{[]byte(text), []byte(text)} }
	for want, files := range map[string][2][]byte{
		"empty":             both(""),
		"HTML page":         both("<!DOCTYPE html>\n<html></html>"),
		"Git LFS pointer":   both("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"),
		"cut short":         {model[:len(model)/2], state[:len(state)/2]},
		"it is an llm.c":    {state, model},
		"header is damaged": {absurd(model), absurd(state)},
	} {
		for i, args := range [][]string{{"-state", "state.bin", "-ckpt", "bad.bin"}, {"-state", "bad.bin"}} {
			write(t, "bad.bin", files[i])
			r := run(t, args...)
			r.Fails(t, 1, "bad.bin: ", want)
			if r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 {
				t.Errorf("%s: got %q and %q", want, r.Stdout, r.Stderr)
			}
		}
	}
	run(t, "-state", "state.bin", "-ckpt", otherModel).Fails(t, 1, "state.bin: it was made for another model")
	run(t, "-state", "absent.bin").Fails(t, 1, "absent.bin")
	run(t, "-tol", "0").Fails(t, 2, "-tol")
}
