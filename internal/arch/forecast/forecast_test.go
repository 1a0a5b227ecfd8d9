package forecast

import (
	"context"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func workloadOf(t interface{ Fatal(...any) }, kind string, batch, seq int) Workload {
	model, err := builtin.Table().Named(kind)
	if err != nil {
		t.Fatal(err)
	}
	return Workload{Model: model, Batch: batch, Seq: seq, Accum: 1, Threads: 2, Replicas: 1, InProcess: 1}
}

// This fails when an operation comes to save more or less. Resident memory is checked in .ci/checks/training.sh.
func TestAPassHoldsWhatIsForecast(t *testing.T) {
	for _, kind := range []string{"tiny", "gru"} {
		for _, recompute := range []bool{false, true} {
			w := workloadOf(t, kind, 16, 32)
			w.Model = w.Model.Resize(func(s *arch.Sizes) { s.Layers, s.Width, s.Vocab = 4, 16, 40 })
			w.Recompute = recompute
			model, err := w.Model.Build()
			if err != nil {
				t.Fatal(err)
			}
			profile := autograd.NewProfile(autograd.ProfileOptions{})
			tape := autograd.NewTape(autograd.TapeOptions{Recompute: recompute, Profile: profile})
			ids := tensor.Zeros(tensor.Int32, w.Batch, w.Seq)
			initErr := nn.Init(model, 1)
			_, err = tape.Backward(context.Background(), func() *autograd.Var { return model.Loss(tape.Input(ids), tape.Input(ids)) })
			if err := errors.Join(initErr, err); err != nil {
				t.Fatal(err)
			}
			// The pool also has idle buffers of other sizes, which the forecast counts and the tape doesn't.
			pass := passOf(w)
			if ratio := float64(bytesOf(pass.saved+pass.working)) / float64(profile.PeakBytes()); ratio < 0.85 || ratio > 1.6 {
				t.Errorf("%s, recompute %v: the forecast is %.2f times what the tape held", kind, recompute, ratio)
			}
		}
	}
}

func TestScoringHoldsWhatIsForecast(t *testing.T) {
	for _, kind := range []string{"tiny", "gru"} {
		for _, vocab := range []int{40, 5000} {
			w := workloadOf(t, kind, 16, 64)
			w.Model = w.Model.Resize(func(s *arch.Sizes) { s.Layers, s.Width, s.Vocab = 4, 32, vocab })
			model, err := w.Model.Build()
			if err != nil {
				t.Fatal(err)
			}
			profile := autograd.NewProfile(autograd.ProfileOptions{})
			tape := autograd.NewTape(autograd.TapeOptions{Profile: profile})
			ids := tensor.Zeros(tensor.Int32, w.Batch, w.Seq)
			initErr := nn.Init(model, 1)
			_, err = tape.Predict(t.Context(), func() *autograd.Var { return model.Loss(tape.Input(ids), tape.Input(ids)) })
			if err := errors.Join(initErr, err); err != nil {
				t.Fatal(err)
			}
			if ratio := float64(ScoringBytes(w.Model, w.Batch, w.Seq)) / float64(profile.PeakBytes()); ratio < 0.65 || ratio > 1.6 {
				t.Errorf("%s, vocabulary %d: the forecast is %.2f times what the tape held", kind, vocab, ratio)
			}
		}
	}
}

func TestStateTakesSixteenBytesAParameter(t *testing.T) {
	const params = 1_557_611_200
	m, err := Make(workloadOf(t, "gpt2-xl", 1, 1))
	if extra := m.Peak - 16*params; err != nil || extra < 0 || extra > 40*mebibyte || m.StateBudget != 0 || m.Disk != 0 {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestABudgetIsMetOrTheLeastIsNamed(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{"tiny", "gru", "gpt2"}).Draw(t, "kind")
		w := workloadOf(t, kind, rapid.IntRange(1, 64).Draw(t, "batch"), 64)
		w.Replicas, w.Stage = rapid.IntRange(1, 4).Draw(t, "replicas"), rapid.IntRange(0, 3).Draw(t, "stage")
		w.InProcess = rapid.SampledFrom([]int{1, w.Replicas}).Draw(t, "in process")
		w.Recompute, w.Budget = rapid.Bool().Draw(t, "recompute"), rapid.Int64Range(1, 4096).Draw(t, "MiB")*mebibyte
		w.GPU, w.Mixed = rapid.Bool().Draw(t, "GPU"), rapid.Bool().Draw(t, "mixed")
		m, err := Make(w)
		if small, ok := errors.AsType[*TooSmallError](err); ok {
			if small.Least <= w.Budget {
				t.Fatalf("the least is %d, and %d was refused", small.Least, w.Budget)
			}
			w.Budget = small.Least
			m, err = Make(w)
		}
		if err != nil || m.Budgeted() > w.Budget {
			t.Fatalf("under %d: %+v, %v", w.Budget, m, err)
		}
	})
}

func TestAbsurdSizesDoNotOverflow(t *testing.T) {
	w := workloadOf(t, "gpt2-xl", 1<<20, 1024)
	w.Replicas, w.InProcess = 1024, 1024
	engine, err := cpu.New(cpu.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m, err := Make(w)
	w.Model = w.Model.Resize(func(s *arch.Sizes) { s.Width, s.Heads = 16, 1 })
	step, _ := StepTime(w, m, compute.New(engine, engine))
	if err != nil || m.Peak < 1<<50 || step <= 0 {
		t.Errorf("got %+v, %v", m, err)
	}
}
