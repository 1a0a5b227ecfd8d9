package backend_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/backend/backendtest"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/backend/cuda/standin"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func newGPU(api *driver.API, index int, mixed bool) *tensor.Runtime {
	return (*tensor.Runtime)(mt.Must(backendtest.OnGPU(mt.Must(cpu.New(cpu.Options{Threads: 1})), api, index, mixed)).Runtime)
}

// packedBatch has rows that are long enough for flash attention, with two sequences in each.
func packedBatch(step int) nn.Batch {
	const rows, length, first = 2, 20, 13
	batch, positions, segments := batchOf(step, rows, length), make([]int32, rows*length), make([]int32, rows*length)
	for i := range positions {
		positions[i], segments[i] = int32(i%length%first), int32(i%length/first)
	}
	batch.Positions, batch.Segments = tensor.New(positions, rows, length), tensor.New(segments, rows, length)
	return batch
}

func TestMixedPrecisionOnAGPUTrainsAsFloat32Does(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector slows the interpreter tenfold")
	}
	newLlama := func() *llama.Model {
		return mt.Must(llama.New(llama.Config{Family: llama.Qwen3, Layers: 1, Heads: 2, KeyValueHeads: 1, Width: 32, MLPWidth: 20, Vocab: 21, Context: 20}))
	}
	for name, build := range map[string]func() languageModel{
		"GPT-2": func() languageModel {
			return mt.Must(gpt2.New(gpt2.Config{Layers: 1, Heads: 2, Width: 32, Vocab: 21, Context: 20, Dropout: 0.1}))
		},
		"Llama": func() languageModel { return newLlama() },
		"LoRA": func() languageModel {
			model := newLlama()
			mt.OK(t, nn.Init(model, 2))
			mt.OK(t, nn.AddLoRA(model, nn.LoRAOptions{Rank: 16}))
			return model
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := func(runtime *tensor.Runtime) (predicted float64, losses []float64) {
				model := build()
				opt, tape := adamW(t, model, runtime), autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
				predicted = mt.Must(tape.Predict(t.Context(), func() *autograd.Var { return model.BatchLoss(tape, packedBatch(0)) })).At()
				for step := range 4 {
					losses = append(losses, mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return model.BatchLoss(tape, packedBatch(step%2)) })))
					mt.OK(t, opt.Step())
				}
				return predicted, losses
			}
			gpu := newGPU(standin.OrReal(1), 0, true)
			predicted, got := run(gpu)
			wantPredicted, want := run(tensor.DefaultRuntime())
			fixture.Close(t, "the prediction", tensor.Scalar(predicted), tensor.Scalar(wantPredicted), 1e-6)
			fixture.Close(t, "the losses", tensor.New(got), tensor.New(want), 2e-3)
			if _, again := run(gpu); !slices.Equal(again, got) || !gpu.MixedPrecision() || got[2] >= got[0] {
				t.Errorf("the losses were %v, and then %v", got, again)
			}
		})
	}
}

func TestTheHostWaitsForAGPUOnlyAfterThePassAndInTheStep(t *testing.T) {
	machine := standin.New(standin.Options{})
	runtime, model := newGPU(machine.API(), 0, true), newGPT2()
	opt := adamW(t, model, runtime)
	profile := autograd.NewProfile(autograd.ProfileOptions{})
	for step, profile := range []*autograd.Profile{nil, nil, profile} {
		tape, before := autograd.NewTape(autograd.TapeOptions{Runtime: runtime, Profile: profile}), machine.Waits()
		mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return model.BatchLoss(tape, batchOf(0, 3, 7)) }))
		inPass := machine.Waits() - before
		mt.OK(t, opt.Step())
		// At its end the pass waits, and then fetches the loss and two tallies of ids. A profile also waits to set its clock.
		// The step waits for the norm, and at its end.
		if inStep := machine.Waits() - before - inPass; inPass != 4+step/2 || inStep != 2 {
			t.Errorf("in step %d it waited %d times in the pass, and %d after it", step, inPass, inStep)
		}
	}
	if text := profile.String(); !strings.Contains(text, "SelfAttention") || strings.Contains(text, "CPU") {
		t.Errorf("the profile is\n%s", text)
	}
}

// trainReplicas returns the weights and state that each replica ends with.
func trainReplicas(t *testing.T, count int, options device.PlaceOptions, runtimeOf func(index int) *tensor.Runtime) [][]float64 {
	states := make([][]float64, count)
	mt.OK(t, device.Run(t.Context(), count, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
		model, options := newGPT2(), options
		options.Replica, options.Runtime = r, runtimeOf(r.Index())
		placement, err := device.Place(model, options)
		if err != nil {
			return err
		}
		opt, tape := adamW(t, model, options.Runtime), autograd.NewTape(autograd.TapeOptions{Runtime: options.Runtime})
		for pass := range 4 {
			_, err := tape.Backward(ctx, func() *autograd.Var { return model.BatchLoss(tape, batchOf(pass+r.Index(), 1, 7)) })
			if err == nil && pass%2 == 1 {
				err = opt.Step()
			}
			if err != nil {
				return err
			}
		}
		states[r.Index()] = stateOf(model)
		return placement.Close()
	}))
	return states
}

func TestReplicasOnGPUsTrainAsOnTheCPU(t *testing.T) {
	for _, c := range []struct{ count, stage, shardSize int }{{2, 0, 0}, {2, 1, 0}, {3, 2, 0}, {2, 3, 0}, {4, 3, 2}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			api, options := standin.OrReal(c.count), device.PlaceOptions{Stage: c.stage, ShardSize: c.shardSize}
			if mt.Must(driver.Count(api)) < c.count {
				t.Skip("there are too few GPUs")
			}
			want := trainReplicas(t, c.count, options, func(int) *tensor.Runtime { return tensor.DefaultRuntime() })
			for _, got := range trainReplicas(t, c.count, options, func(index int) *tensor.Runtime { return newGPU(api, index, false) }) {
				fixture.Close(t, "the weights and state", tensor.New(got), tensor.New(want[0]), 2e-4)
			}
		})
	}
}

func TestSpillingFromAGPUChangesNoBit(t *testing.T) {
	if testing.Short() {
		t.Skip("a model must have megabytes of state to be worth spilling")
	}
	t.Parallel()
	run := func(spilling bool) []float64 {
		model, runtime := mt.Must(gpt2.New(gpt2.Config{Layers: 10, Heads: 1, Width: 144, Vocab: vocab, Context: 8})), newGPU(standin.OrReal(1), 0, false)
		options := device.PlaceOptions{Runtime: runtime}
		if spilling {
			_, err := placeplan.Make(model, placeplan.Options{Memory: 1})
			tooSmall, _ := errors.AsType[*placeplan.TooSmallError](err)
			options.Memory = tooSmall.Least
		}
		defer mt.Must(device.Place(model, options)).Close()
		opt, tape := adamW(t, model, runtime), autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
		mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return model.BatchLoss(tape, batchOf(0, 1, 4)) }))
		mt.OK(t, opt.Step())
		(*compute.Runtime)(runtime).Trim()
		return stateOf(model)
	}
	if !slices.Equal(run(true), run(false)) {
		t.Error("the weights or the state differ")
	}
}

func TestAFailedGPUEndsTheOtherReplicas(t *testing.T) {
	for _, after := range []int{1, 300, 700} {
		healthy, failing := standin.New(standin.Options{}), standin.New(standin.Options{})
		var errs [2]error
		_ = device.Run(t.Context(), 2, device.RunOptions{}, func(ctx context.Context, r *device.Replica) (err error) {
			defer func() { errs[r.Index()] = err }()
			model, runtime := newGPT2(), newGPU([]*standin.Machine{healthy, failing}[r.Index()].API(), 0, false)
			defer mt.Must(device.Place(model, device.PlaceOptions{Replica: r, Runtime: runtime, Stage: 3})).Close()
			opt, tape := adamW(t, model, runtime), autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
			if r.Index() == 1 {
				failing.FailCall(after)
			}
			for step := 0; step < 20 && err == nil; step++ {
				_, err = tape.Backward(ctx, func() *autograd.Var { return model.BatchLoss(tape, batchOf(step, 1, 7)) })
				if err == nil {
					err = opt.Step()
				}
			}
			return err
		})
		if errs[0] == nil || strings.Contains(errs[0].Error(), "never came") || !strings.Contains(fmt.Sprint(errs[1]), "(GPU 0)") {
			t.Errorf("after %d calls they ended with %v", after, errs)
		}
	}
}
