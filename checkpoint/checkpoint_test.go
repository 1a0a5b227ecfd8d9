package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
	"github.com/gradus-ml/gradus/internal/store/hub/hubtest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
)

// plain is a folder that transformers wrote, and plain.bin the same model as scripts/oracle.py writes it.
const plain = "../internal/store/modelfile/testdata/plain"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, path string) []byte {
	t.Helper()
	file, err := os.ReadFile(path)
	check(t, err)
	return file
}

func expectSame(t *testing.T, got, want string) {
	t.Helper()
	if !bytes.Equal(contents(t, got), contents(t, want)) {
		t.Errorf("%s differs from %s", got, want)
	}
}

func TestOneCallLoadsAndOneExports(t *testing.T) {
	weights := contents(t, plain+"/model.safetensors")
	hubtest.Start(t, "gpt2", map[string][]byte{"config.json": contents(t, plain+"/config.json"), "model.safetensors": weights})
	arrived := map[string]int64{}
	model, tok, err := checkpoint.LoadGPT2(t.Context(), "gpt2", checkpoint.Options{
		Progress: func(file string, done, _ int64) { arrived[file] = done },
	})
	if err != nil || tok != nil || arrived["model.safetensors"] != int64(len(weights)) {
		t.Fatalf("got %v and %v after %v", tok, err, arrived)
	}
	out := filepath.Join(t.TempDir(), "out.bin")
	if err := checkpoint.Export(t.Context(), out, model, checkpoint.ExportOptions{}); err != nil {
		t.Fatal(err)
	}
	if err := checkpoint.Export(t.Context(), out, model, checkpoint.ExportOptions{BF16: true}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing over it gave %v", err)
	}
	expectSame(t, out, plain+".bin")
}

// placedCopy loads a model that is already placed, and exports it to both formats.
func placedCopy(ctx context.Context, stored *checkpoint.Checkpoint, place device.PlaceOptions, out string) error {
	model, err := stored.NewModel()
	if err != nil {
		return err
	}
	placement, err := device.Place(model, place)
	if err != nil {
		return err
	}
	defer placement.Close()
	options := checkpoint.ExportOptions{Discard: place.Replica != nil && place.Replica.Index() > 0}
	return errors.Join(
		stored.Load(ctx, model),
		checkpoint.Export(ctx, out+".bin", model.(*gpt2.Model), options),
		checkpoint.Export(ctx, out, model.(*gpt2.Model), options),
	)
}

func budgetThatSpillsWeights(t *testing.T, model *gpt2.Model) int64 {
	_, err := placeplan.Make(model, placeplan.Options{Memory: 1})
	small, ok := errors.AsType[*placeplan.TooSmallError](err)
	if !ok {
		t.Fatalf("a budget of one byte gave %v", err)
	}
	plan, err := placeplan.Make(model, placeplan.Options{Memory: small.Least})
	check(t, err)
	if !slices.ContainsFunc(plan.Blocks, func(b *placeplan.Bucket) bool { return b.ValuesOnDisk }) {
		t.Fatal("no weights would be on disk")
	}
	return small.Least
}

// expectCopies checks that a model comes through copyTo unchanged, from and to both formats.
func expectCopies(t *testing.T, model *gpt2.Model, copyTo func(stored *checkpoint.Checkpoint, out string) error) {
	t.Chdir(t.TempDir())
	check(t, nn.Init(model, 1))
	sources := []string{"whole", "whole.bin"}
	for _, source := range sources {
		check(t, checkpoint.Export(t.Context(), source, model, checkpoint.ExportOptions{}))
	}
	for _, source := range sources {
		stored, err := checkpoint.Open(t.Context(), source, checkpoint.Options{})
		check(t, err)
		out := source + "-copy"
		check(t, errors.Join(copyTo(stored, out), stored.Close()))
		expectSame(t, out+".bin", "whole.bin")
		expectSame(t, out+"/model.safetensors", "whole/model.safetensors")
	}
}

func TestShardedModelLoadsAndExports(t *testing.T) {
	model, err := gpt2.New(gpt2.Config{Layers: 3, Heads: 1, Width: 19, Vocab: 13, Context: 3})
	check(t, err)
	expectCopies(t, model, func(stored *checkpoint.Checkpoint, out string) error {
		return device.Run(t.Context(), 5, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
			return placedCopy(ctx, stored, device.PlaceOptions{Replica: r, Stage: 3}, out)
		})
	})
}

func TestModelOnDiskLoadsAndExports(t *testing.T) {
	if testing.Short() {
		t.Skip("only a model of some millions of weights is worth spilling")
	}
	model, err := gpt2.New(gpt2.Config{Layers: 5, Heads: 1, Width: 211, Vocab: 13, Context: 3})
	check(t, err)
	place := device.PlaceOptions{Memory: budgetThatSpillsWeights(t, model), SpillDir: t.TempDir()}
	expectCopies(t, model, func(stored *checkpoint.Checkpoint, out string) error {
		return placedCopy(t.Context(), stored, place, out)
	})
}
