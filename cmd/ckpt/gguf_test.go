package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
)

func TestConvertToGGUF(t *testing.T) {
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"], 1)
	out := filepath.Join(t.TempDir(), "x.gguf")
	expect := func(fileType byte) {
		t.Helper()
		file, err := os.ReadFile(out)
		if err != nil || !bytes.HasPrefix(file, []byte("GGUF\x03")) || !bytes.Contains(file, append([]byte("general.file_type\x04\x00\x00\x00"), fileType)) {
			t.Errorf("it is not a GGUF file of type %d (%v)", fileType, err)
		}
	}
	lines := clitest.JSONLines[convertLine](t, run(t, "convert", "-json", dir, out).OK(t))
	if !slices.Equal(lines, []convertLine{{"gguf", out}}) {
		t.Errorf("got %+v", lines)
	}
	run(t, "convert", "-quantize", "q8_0", dir, out).Fails(t, 1, "already exists", "-force")
	expect(1)
	run(t, "convert", "-quantize", "q8_0", "-force", dir, out).OK(t)
	expect(7)
	run(t, "convert", "-force", dir, out, "-quantize", "f32").OK(t)
	expect(0)

	run(t, "info", out).Fails(t, 1, "x.gguf: it is a GGUF file", "does not read")
	run(t, "convert", fixtures+"plain", out, "-force").Fails(t, 1, "no tokenizer")
}

func TestFlagsThatDoNotFitTheOutputAreWrongUsage(t *testing.T) {
	dir := t.TempDir()
	run(t, "convert", "-quantize", "f16", fixtures+"plain", filepath.Join(dir, "folder")).Fails(t, 2, "-quantize", ".gguf")
	run(t, "convert", "-quantize", "q8_0", fixtures+"plain", filepath.Join(dir, "x.bin")).Fails(t, 2, "-quantize", ".gguf")
	run(t, "convert", "-quantize", "q4_0", fixtures+"plain", filepath.Join(dir, "x.gguf")).Fails(t, 2, "f32, f16, q8_0")
	run(t, "convert", "-bf16", fixtures+"plain", filepath.Join(dir, "x.gguf")).Fails(t, 2, "-bf16", "-quantize")
}
