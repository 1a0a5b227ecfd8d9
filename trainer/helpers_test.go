package trainer_test

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/trainer"
)

const vocab, seq = 11, 6

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func corpusOf(tokens int) *data.Corpus {
	random, ids := rand.New(rand.NewPCG(1, 2)), make([]int32, tokens)
	for i := range ids {
		ids[i] = int32((i + random.IntN(2)) % vocab)
	}
	return data.FromTokens(ids)
}

// ragged keeps a different number of each row's targets, and none of some rows'.
type ragged struct{ *data.Rows }

func kept(row int64) int64 { return row * 5 % (seq + 1) }

func (r ragged) Targets(first int64, n int) (count int64) {
	for i := range int64(n) {
		count += kept(first + i)
	}
	return count
}

func (r ragged) Batch(first int64, n int) (x, y *tensor.Tensor, err error) {
	x, y, err = r.Rows.Batch(first, n)
	if err != nil {
		return nil, nil, err
	}
	targets := tensor.Values[int32](y)
	for i := range targets {
		if int64(i%seq) >= kept(first+int64(i/seq)) {
			targets[i] = autograd.IgnoredTarget
		}
	}
	return x, tensor.New(targets, n, seq), nil
}

// A session is a small GPT-2 with dropout, ready to train on ragged rows whose epoch is 50 rows long.
type session struct {
	trainer.Options
	model  *gpt2.Model
	loss   trainer.Loss
	opt    *optim.Optimizer
	events []trainer.Event
}

func newSession(t tester, prepare ...func(*session)) *session {
	t.Helper()
	model, err := gpt2.New(gpt2.Config{Layers: 1, Heads: 1, Width: 7, Vocab: vocab, Context: seq, Dropout: 0.1})
	must(t, err)
	rows, err := corpusOf(50*seq+1).Shuffled(seq, 3)
	must(t, err)
	validation, err := corpusOf(7*seq - 1).InOrder(seq)
	must(t, err)
	s := &session{model: model, loss: model.Loss}
	s.Options = trainer.Options{
		Rows: ragged{rows}, Batch: 8, Steps: 4, Tape: autograd.TapeOptions{Seed: 5},
		Schedule:   optim.Schedule{Decay: optim.Cosine, Peak: 1e-2, Warmup: 2, Steps: 20},
		Validation: validation, ValidationRows: validation.Len(), ValidateEvery: 2,
		Report: func(e trainer.Event) { s.events = append(s.events, e) },
	}
	for _, change := range prepare {
		change(s)
	}
	must(t, nn.Init(model, 4))
	// The large epsilon keeps Adam from magnifying the rounding in gradients that are truly zero.
	s.opt, err = optim.NewAdamW(model, optim.AdamWOptions{Epsilon: 1e-4, WeightDecay: 0.1, MaxNorm: 0.1})
	must(t, err)
	return s
}

func (s *session) train(ctx context.Context) error {
	return trainer.Train(ctx, s.model, s.loss, s.opt, s.Options)
}

func (s *session) only(kind trainer.Kind) (events []trainer.Event) {
	for _, e := range s.events {
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

func (s *session) stepsOf(kind trainer.Kind) (steps []int) {
	for _, e := range s.only(kind) {
		steps = append(steps, e.Step)
	}
	return steps
}

// state is every bit of the weights and of the optimizer.
func (s *session) state(t tester) []byte {
	t.Helper()
	var b bytes.Buffer
	must(t, nn.Save(&b, s.model))
	must(t, s.opt.Save(&b))
	return b.Bytes()
}

// figures lists the losses and norms so far, and then the weights.
func (s *session) figures(t tester) (all []float64) {
	t.Helper()
	for _, e := range s.events {
		if e.Kind != trainer.Saved {
			all = append(all, float64(e.Targets), e.Loss, e.GradNorm)
		}
	}
	for _, p := range nn.Parameters(s.model) {
		value, err := p.Value()
		must(t, err)
		all = append(all, tensor.Values[float64](value)...)
	}
	return all
}

func wantClose(t tester, got, want []float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d figures, want %d", len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= 2e-5*(1+math.Abs(want[i]))) {
			t.Fatalf("figure %d is %v, want %v", i, got[i], want[i])
		}
	}
}

func created(t *testing.T, dir string) *trainer.Folder {
	t.Helper()
	folder, err := trainer.Create(dir, trainer.FolderOptions{})
	must(t, err)
	t.Cleanup(func() { folder.Close() })
	return folder
}

func resumed(t *testing.T, dir string) *trainer.Folder {
	t.Helper()
	folder, err := trainer.Resume(t.Context(), dir, trainer.FolderOptions{})
	must(t, err)
	t.Cleanup(func() { folder.Close() })
	return folder
}
