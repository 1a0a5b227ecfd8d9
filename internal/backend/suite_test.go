package backend_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/backendtest"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

const vocab = 13

// onEvery runs test on each back end, and sees that it gives back all that it borrows.
func onEvery(t *testing.T, test func(t *testing.T, c backendtest.Case)) {
	for _, c := range mt.Must(backendtest.All(cpu.Options{Threads: 2})) {
		t.Run(c.Name, func(t *testing.T) {
			test(t, c)
			if bytes := c.Borrowed(); bytes != 0 {
				t.Errorf("%d bytes are still borrowed", bytes)
			}
		})
	}
}

// sameOnEvery sees that each back end gives the CPU's results: its bits, unless it has kernels of its own.
func sameOnEvery(t *testing.T, result func(t *testing.T, runtime *tensor.Runtime) []float64) {
	var want []float64
	onEvery(t, func(t *testing.T, c backendtest.Case) {
		got, tolerance := result(t, (*tensor.Runtime)(c.Runtime)), 0.0
		if want == nil {
			want = got
		}
		if c.Approximate {
			tolerance = 2e-4
		}
		fixture.Close(t, "the results", tensor.New(got), tensor.New(want), tolerance)
	})
}

func TestMemory(t *testing.T) {
	onEvery(t, func(t *testing.T, c backendtest.Case) {
		b := c.Runtime.For(array.Float32)
		x, y := b.Borrow(array.Float32, 6), b.Alloc(array.Float32, 8)
		defer b.Return(x)
		array.Convert(x, array.Wrap([]float64{1, 2, 3, 4, 5, 6}))
		transposed := mt.Must(array.RowMajor(2, 3).Transpose(0, 1))
		b.Copy(backend.Contiguous(y.Range(1, 7), 3, 2), backend.View{Data: x, Layout: transposed})
		if got := array.Elements[float32](y.Host()); !b.Holds(y) || !slices.Equal(got, []float32{0, 1, 4, 2, 5, 3, 6, 0}) {
			t.Errorf("got %v", got)
		}
		defer func() {
			if refused := recover() != nil; refused != c.Runtime.OnDevice() {
				t.Errorf("indexing the memory was refused: %v", refused)
			}
		}()
		array.Elements[float32](y)
	})
}

func batchOf(step, rows, length int) nn.Batch {
	ids := make([]int32, rows*length+1)
	for i := range ids {
		ids[i] = int32((i*i + step) % vocab)
	}
	targets := slices.Clone(ids[1:])
	targets[2] = autograd.IgnoredTarget
	return nn.Batch{Inputs: tensor.New(ids[:rows*length], rows, length), Targets: tensor.New(targets, rows, length)}
}

func newGPT2() *gpt2.Model {
	return mt.Must(gpt2.New(gpt2.Config{Layers: 2, Heads: 2, Width: 8, Vocab: vocab, Context: 16, Dropout: 0.1}))
}

type languageModel interface {
	BatchLoss(*autograd.Tape, nn.Batch) *autograd.Var
}

// passes is how many losses train returns.
const passes = 6

// train makes updates of two passes, and returns the losses, and then the weights and state.
func train(t *testing.T, model languageModel, opt *optim.Optimizer, options autograd.TapeOptions, rows int) (result []float64) {
	tape := autograd.NewTape(options)
	for pass := range passes {
		loss, err := tape.Backward(t.Context(), func() *autograd.Var { return model.BatchLoss(tape, batchOf(pass, rows, 7)).Scale(0.5) })
		mt.OK(t, err)
		result = append(result, loss)
		if pass%2 == 1 {
			mt.OK(t, opt.Step())
		}
	}
	return append(result, stateOf(model)...)
}

// stateOf returns all of a model's weights and optimizer state.
func stateOf(model any) (state []float64) {
	for _, named := range mt.Must(param.Walk(model)).Params {
		slots := []param.Slot{param.Values}
		for i := 0; i < named.Param.States() && named.Param.Trainable(); i++ {
			slots = append(slots, param.State(i))
		}
		for _, slot := range slots {
			values := make([]float64, named.Param.Len())
			array.Convert(array.Wrap(values), mt.Must(named.Param.Read(slot)))
			state = append(state, values...)
		}
	}
	return state
}

// adamW has a large epsilon, or rounding would decide the step of a weight whose gradient is 0.
func adamW(t *testing.T, model any, runtime *tensor.Runtime) *optim.Optimizer {
	mt.OK(t, nn.Init(model, 1))
	return mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 0.01, Epsilon: 1e-4, WeightDecay: 0.1, MaxNorm: 0.5, Runtime: runtime}))
}

func TestGPT2TrainsAsOnTheCPU(t *testing.T) {
	for _, c := range []struct {
		recompute, profiled bool
		rows                int // The head keeps its logits, or makes them in chunks.
	}{{false, true, 3}, {true, false, 3}, {true, true, 40}} {
		sameOnEvery(t, func(t *testing.T, runtime *tensor.Runtime) []float64 {
			model, options := newGPT2(), autograd.TapeOptions{Runtime: runtime, Recompute: c.recompute}
			if !c.profiled {
				mt.OK(t, nn.Init(model, 1))
				return train(t, model, mt.Must(optim.NewSGD(model, optim.SGDOptions{Rate: 0.1, Momentum: 0.9, Runtime: runtime})), options, c.rows)
			}
			options.Profile = autograd.NewProfile(autograd.ProfileOptions{})
			result := train(t, model, adamW(t, model, runtime), options, c.rows)
			if strings.Contains(options.Profile.String(), "CPU") {
				t.Errorf("some of it left the back end:\n%v", options.Profile)
			}
			return result
		})
	}
}

func TestLlamaTrainsAsOnTheCPUFromBFloat16Weights(t *testing.T) {
	for _, recompute := range []bool{false, true} {
		sameOnEvery(t, func(t *testing.T, runtime *tensor.Runtime) []float64 {
			config := llama.Config{Family: llama.Qwen3, Layers: 2, Heads: 6, KeyValueHeads: 2, Width: 24, MLPWidth: 9, Vocab: vocab, Context: 16, Dropout: 0.1}
			model, profile := mt.Must(llama.New(config)), autograd.NewProfile(autograd.ProfileOptions{})
			opt := adamW(t, model, runtime)
			for _, p := range []*param.Param{(*param.Param)(model.Tokens.Weight), (*param.Param)(model.Head.Weight)} {
				p.SetFrozen(true)
				mt.OK(t, p.FillBFloat16(func(values []uint16) error {
					for i := range values {
						values[i] = uint16(0x3e00 + i*i%0x100)
					}
					return nil
				}))
			}
			result := train(t, model, opt, autograd.TapeOptions{Runtime: runtime, Recompute: recompute, Profile: profile}, 3)
			if strings.Contains(profile.String(), "CPU") {
				t.Errorf("some of it left the back end:\n%v", profile)
			}
			return result
		})
	}
}

func TestTheHostWaitsOnceInAPass(t *testing.T) {
	c := mt.Must(backendtest.All(cpu.Options{Threads: 1}))[1]
	opaque, runtime := c.Runtime.For(array.Float32).(*backendtest.Opaque), (*tensor.Runtime)(c.Runtime)
	model := newGPT2()
	mt.OK(t, nn.Init(model, 1))
	for _, recompute := range []bool{false, true} {
		for _, rows := range []int{3, 80} {
			tape, before := autograd.NewTape(autograd.TapeOptions{Runtime: runtime, Recompute: recompute}), opaque.Waits()
			mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return model.BatchLoss(tape, batchOf(0, rows, 7)).Scale(0.5) }))
			if waits := opaque.Waits() - before; waits != 1 {
				t.Errorf("with %d rows and recomputing %v, it waited %d times", rows, recompute, waits)
			}
		}
	}
}

func TestWhatABackEndLacksRunsOnTheCPU(t *testing.T) {
	for name, build := range map[string]func(*testing.T, *tensor.Runtime) languageModel{
		"GRU": func(*testing.T, *tensor.Runtime) languageModel {
			return mt.Must(gru.NewLanguageModel(gru.Config{Layers: 1, Width: 8, Vocab: vocab}))
		},
		"Sparse": func(*testing.T, *tensor.Runtime) languageModel {
			model := newGPT2()
			model.Blocks[0].Up = mt.Must(sparse.Sparsify(model.Blocks[0].Up.(*nn.Linear), sparse.LinearOptions{Density: 0.5}))
			return model
		},
	} {
		var want []float64
		onEvery(t, func(t *testing.T, c backendtest.Case) {
			runtime, profile := (*tensor.Runtime)(c.Runtime), autograd.NewProfile(autograd.ProfileOptions{})
			model := build(t, runtime)
			got := train(t, model, adamW(t, model, runtime), autograd.TapeOptions{Runtime: runtime, Profile: profile}, 3)
			if want == nil {
				want = got
			}
			wantCloseLosses(t, got, want)
			fellBack := func(row autograd.ProfileRow) bool {
				return strings.HasPrefix(row.Name, name) && strings.HasSuffix(row.Name, " (on the CPU)")
			}
			if slices.ContainsFunc(profile.ByOperation(autograd.Backward), fellBack) != c.Runtime.OnDevice() {
				t.Errorf("the profile is\n%v", profile)
			}
		})
	}
}

// wantCloseLosses allows for gradients that are added in another order when they cross between memories.
func wantCloseLosses(t *testing.T, got, want []float64) {
	t.Helper()
	fixture.Close(t, "the losses", tensor.New(got[:passes]), tensor.New(want[:passes]), 1e-5)
}

func TestAPlacedModelTrains(t *testing.T) {
	var want []float64
	onEvery(t, func(t *testing.T, c backendtest.Case) {
		model, runtime := newGPT2(), (*tensor.Runtime)(c.Runtime)
		placement := mt.Must(device.Place(model, device.PlaceOptions{Runtime: runtime}))
		got := train(t, model, adamW(t, model, runtime), autograd.TapeOptions{Runtime: runtime}, 3)
		mt.OK(t, placement.Close())
		if want == nil {
			want = got
		}
		wantCloseLosses(t, got, want)
	})
}

func TestWeightsLoadAndDecodeWhereTheyAre(t *testing.T) {
	var stored bytes.Buffer
	trained := newGPT2()
	mt.OK(t, errors.Join(nn.Init(trained, 2), nn.Save(&stored, trained)))
	sameOnEvery(t, func(t *testing.T, runtime *tensor.Runtime) (logits []float64) {
		model := newGPT2()
		train(t, model, adamW(t, model, runtime), autograd.TapeOptions{Runtime: runtime}, 3)
		mt.OK(t, nn.Load(bytes.NewReader(stored.Bytes()), model))
		for _, decoder := range []*gpt2.Decoder{model.NewDecoder(runtime), model.NewDecoder(nil), model.NewDecoder(runtime)} {
			var all [][]float32
			for _, ids := range [][]int32{{1, 2, 3}, {4}, {5}} {
				all = append(all, mt.Must(decoder.Next(t.Context(), ids)))
			}
			clone := decoder.Clone()
			clone.Truncate(2)
			for _, row := range append(all, mt.Must(gpt2.NextBatch(t.Context(), []*gpt2.Decoder{decoder, clone}, []int32{6, 7}))...) {
				logits = append(logits, tensor.Values[float64](tensor.New(row))...)
			}
		}
		return logits
	})
}

func TestFaultsFailThePassThatHasThem(t *testing.T) {
	onEvery(t, func(t *testing.T, c backendtest.Case) {
		model, runtime := newGPT2(), (*tensor.Runtime)(c.Runtime)
		opt, tape := adamW(t, model, runtime), autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
		good, bad := tensor.New([]int32{1, 2}, 1, 2), tensor.New([]int32{1, vocab}, 1, 2)
		factor := 1.0
		for want, forward := range map[string]func() *autograd.Var{
			"the id 13 is outside":     func() *autograd.Var { return model.Loss(tape.Input(bad), tape.Input(good)) },
			"the target 13 is outside": func() *autograd.Var { return model.Loss(tape.Input(good), tape.Input(bad)) },
			"other values the second time": func() *autograd.Var {
				return model.Loss(tape.Input(good), tape.Input(good)).Recompute(func(x *autograd.Var) *autograd.Var {
					factor *= 2
					return x.Scale(factor)
				})
			},
		} {
			_, err := tape.Backward(t.Context(), forward)
			if !errors.As(err, new(*tensor.OpError)) || !strings.Contains(err.Error(), want) || opt.Step() == nil {
				t.Errorf("got %v, want %q and no gradients", err, want)
			}
		}
		if _, err := tape.Predict(t.Context(), func() *autograd.Var { return model.Forward(tape.Input(bad)) }); err == nil {
			t.Error("a prediction from a bad id passed")
		}
		mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return model.Loss(tape.Input(good), tape.Input(good)) }))
	})
}
