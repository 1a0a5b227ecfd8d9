package modelarg

import (
	"bytes"
	"context"
	"os"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/store/hub/hubtest"
)

func run(t *testing.T, name string) clitest.Result {
	return clitest.Run(t, cli.Command{Name: "open", Setup: func(*cli.Flags) cli.Action {
		return func(ctx context.Context, env *cli.Env, _ []string) error {
			file, err := Open(ctx, env, name)
			if err == nil {
				file.Close()
			}
			return err
		}
	}})
}

func fixture(t *testing.T, name string) []byte {
	file, err := os.ReadFile("../../store/modelfile/testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestPublishedFileIsWrittenOnce(t *testing.T) {
	want := fixture(t, "plain.bin")
	server := hubtest.Start(t, "openai-community/gpt2-medium", map[string][]byte{
		"config.json": fixture(t, "plain/config.json"), "model.safetensors": fixture(t, "plain/model.safetensors"),
	})
	t.Chdir(t.TempDir())
	run(t, "./gpt2_355M.bin").Fails(t, 1, "no such file")
	if r := run(t, "gpt2_355M.bin").OK(t); r.Stdout != "" || !strings.Contains(r.Stderr, "there is no gpt2_355M.bin") {
		t.Errorf("got %+v", r)
	}
	if got, err := os.ReadFile("gpt2_355M.bin"); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the file is not the reference's: %v", err)
	}
	server.Requests.Store(0)
	if r := run(t, "gpt2_355M.bin").OK(t); r.Stderr != "" || server.Requests.Load() > 0 {
		t.Errorf("got %+v after %d requests", r, server.Requests.Load())
	}
}

func TestFailedFetchLeavesNoFile(t *testing.T) {
	hubtest.Isolate(t)
	t.Chdir(t.TempDir())
	run(t, "gpt2_124M.bin").Fails(t, 1, "openai-community/gpt2", "HF_HUB_OFFLINE")
	if entries, _ := os.ReadDir("."); len(entries) > 0 {
		t.Errorf("it left %v", entries)
	}
}
