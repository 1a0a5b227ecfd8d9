package device_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

const rowLength = 5

// placedModel is a model and its loss on one row of one step.
type placedModel struct {
	module      any
	steps, rows int
	loss        func(tape *autograd.Tape, step, row int) *autograd.Var
}

func rowOf(step, row int) (ids, targets *tensor.Tensor) {
	tokens := make([]int32, rowLength+1)
	for i := range tokens {
		tokens[i] = int32((7*step + 5*row + i*i) % 13)
	}
	return tensor.New(tokens[:rowLength], 1, -1), tensor.New(tokens[1:], 1, -1)
}

// smallGPT2 has a tied embedding, dropout, and sizes that no replica count divides.
func smallGPT2() placedModel {
	model, err := gpt2.New(gpt2.Config{Layers: 4, Heads: 1, Width: 7, Vocab: 13, Context: rowLength, Dropout: 0.1})
	if err != nil {
		panic(err)
	}
	return placedModel{model, 3, 12, func(tape *autograd.Tape, step, row int) *autograd.Var {
		ids, targets := rowOf(step, row)
		return model.Loss(tape.Input(ids), tape.Input(targets))
	}}
}

func withLoRA(m placedModel) placedModel {
	if err := nn.AddLoRA(m.module, nn.LoRAOptions{Rank: 3, Alpha: 12}); err != nil {
		panic(err)
	}
	return m
}

// routed sends each row through some of its layers, so that replicas leave different ones unused.
type routed struct {
	Embed  *nn.Embedding
	Layers []*nn.Linear
	Never  *nn.Linear
	Head   *nn.Linear
}

func routedModel(revisit bool) placedModel {
	m := &routed{Embed: nn.NewEmbedding(13, 6), Never: nn.NewLinear(2, 2), Head: nn.NewLinear(6, 13)}
	for range 6 {
		m.Layers = append(m.Layers, nn.NewLinear(6, 6))
	}
	return placedModel{m, 3, 12, func(tape *autograd.Tape, step, row int) *autograd.Var {
		ids, targets := rowOf(step, row)
		x := m.Embed.Forward(tape.Input(ids))
		order := []int{4, 0, 5, 1, 0, 2}
		if !revisit {
			order = slices.DeleteFunc([]int{0, 1, 2, 3, 4, 5}, func(i int) bool { return (row*11+step*5)>>i&1 == 0 })
		}
		for _, i := range order {
			x = x.Scope(m.Layers[i], func(x *autograd.Var) *autograd.Var { return m.Layers[i].Forward(x).Tanh() })
		}
		return m.Head.Forward(x).CrossEntropy(tape.Input(targets))
	}}
}

type placedSetup struct {
	replicas  int
	options   device.PlaceOptions
	unplaced  bool
	hold      int // 0 never, 1 all passes but the last, 2 all
	recompute bool
	onDisk    bool // everything, whatever the budget
}

type placedResult struct {
	norms            []float64
	gradient         []float32 // of the first parameter, at the last step
	weights          []float32
	saved, optimizer []byte
}

// trainPlaced trains a row a pass, and returns what replica 0 saw.
func trainPlaced(t *testing.T, build func() placedModel, setup placedSetup) placedResult {
	t.Helper()
	results := make([]placedResult, setup.replicas)
	setup.options.SpillDir = t.TempDir()
	err := device.Run(t.Context(), setup.replicas, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
		return trainReplica(ctx, r, build(), setup, &results[r.Index()])
	})
	if err != nil {
		t.Fatal(err)
	}
	for i, other := range results {
		if !bytes.Equal(other.saved, results[0].saved) || !slices.Equal(other.norms, results[0].norms) {
			t.Fatalf("replica %d differs from replica 0", i)
		}
	}
	return results[0]
}

func trainReplica(ctx context.Context, r *device.Replica, model placedModel, setup placedSetup, result *placedResult) error {
	runtime, err := tensor.NewRuntime(tensor.RuntimeOptions{Threads: 1})
	if err != nil {
		return err
	}
	hold := func(bool) {}
	if options := setup.options; !setup.unplaced {
		options.Replica, options.Runtime = r, runtime
		place := device.Place
		if setup.onDisk {
			place = new(device.Disk).Place
		}
		placement, err := place(model.module, options)
		if err != nil {
			return err
		}
		defer placement.Close()
		hold = placement.Hold
	}
	if err := nn.Init(model.module, 1); err != nil {
		return err
	}
	// The large epsilon keeps rounding noise in gradients that are truly zero from becoming whole steps.
	opt, err := optim.NewAdamW(model.module, optim.AdamWOptions{Rate: 0.01, Epsilon: 1e-3, WeightDecay: 0.1, MaxNorm: 0.05, Runtime: runtime})
	if err != nil {
		return err
	}
	tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime, Recompute: setup.recompute})
	passes := model.rows / r.Count()
	for step := range model.steps {
		for pass := range passes {
			row := pass*r.Count() + r.Index()
			hold(setup.hold == 2 || setup.hold == 1 && pass < passes-1)
			tape.Seek(step, row)
			if _, err := tape.Backward(ctx, func() *autograd.Var { return model.loss(tape, step, row).Scale(1 / float64(passes)) }); err != nil {
				return err
			}
		}
		params := nn.Parameters(model.module)
		gradient, err := params[slices.IndexFunc(params, func(p nn.NamedParam) bool { return nn.Trainable(model.module)[p.Name] != nil })].Grad()
		if err != nil {
			return err
		}
		if err := opt.Step(); err != nil {
			return err
		}
		if _, err := tape.Predict(ctx, func() *autograd.Var { return model.loss(tape, step, r.Index()) }); err != nil {
			return err
		}
		result.norms, result.gradient = append(result.norms, opt.GradNorm()), tensor.Values[float32](gradient)
	}
	if held := (*compute.Runtime)(runtime).CPU().Pool().InUse(); held != 0 {
		return fmt.Errorf("%d bytes were not given back to the pool", held)
	}
	var saved, state bytes.Buffer
	if err := errors.Join(nn.Save(&saved, model.module), opt.Save(&state)); err != nil {
		return err
	}
	result.saved, result.optimizer = saved.Bytes(), state.Bytes()
	// What was just saved loads back in, each replica taking its own part.
	if err := errors.Join(nn.Init(model.module, 2), nn.Load(bytes.NewReader(result.saved), model.module)); err != nil {
		return err
	}
	for _, p := range nn.Parameters(model.module) {
		value, err := p.Value()
		if err != nil {
			return err
		}
		result.weights = append(result.weights, tensor.Values[float32](value)...)
	}
	return nil
}

func wantNear[T float32 | float64](t *testing.T, what string, got, want []T) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d values, want %d", what, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= 2e-5*(1+math.Abs(float64(want[i])))) {
			t.Fatalf("%s[%d] = %v, want %v", what, i, got[i], want[i])
		}
	}
}

var placedModels = map[string]func() placedModel{
	"gpt2":     smallGPT2,
	"lora":     func() placedModel { return withLoRA(smallGPT2()) },
	"skipping": func() placedModel { return routedModel(false) },
	"revisits": func() placedModel { return routedModel(true) },
}

func TestEveryStageMatchesOneReplica(t *testing.T) {
	for name, build := range placedModels {
		want := trainPlaced(t, build, placedSetup{replicas: 1, unplaced: true})
		if want.norms[0] < 0.05 {
			t.Fatalf("%s: clipping is not active at the norm %v", name, want.norms[0])
		}
		for _, layout := range [][2]int{{1, 0}, {2, 0}, {3, 0}, {4, 0}, {4, 2}} {
			for stage := range 4 {
				for hold := range 3 - stage/2*2 {
					if testing.Short() && layout[0] != 3 {
						continue
					}
					setup := placedSetup{
						replicas: layout[0], hold: hold, recompute: layout[0] == 3, onDisk: layout[0] == 2,
						options: device.PlaceOptions{Stage: stage, ShardSize: layout[1]},
					}
					t.Run(fmt.Sprintf("%s/replicas=%v/stage=%d/hold=%d", name, layout, stage, hold), func(t *testing.T) {
						got := trainPlaced(t, build, setup)
						wantNear(t, "norms", got.norms, want.norms)
						wantNear(t, "gradient", got.gradient, want.gradient)
						wantNear(t, "weights", got.weights, want.weights)
					})
				}
			}
		}
	}
}

// wideGPT2 has enough in its blocks for each kind of spilling to save memory,
// and matrices longer than one chunk.
func wideGPT2() placedModel {
	model, err := gpt2.New(gpt2.Config{Layers: 4, Heads: 1, Width: 64, MLPWidth: 8300, Vocab: 13, Context: rowLength, Dropout: 0.1})
	if err != nil {
		panic(err)
	}
	return placedModel{model, 2, 4, func(tape *autograd.Tape, step, row int) *autograd.Var {
		ids, targets := rowOf(step, row)
		return model.Loss(tape.Input(ids), tape.Input(targets))
	}}
}

func leastMemory(t *testing.T, module any, options placeplan.Options) int64 {
	t.Helper()
	options.Memory = 1
	_, err := placeplan.Make(module, options)
	var small *placeplan.TooSmallError
	if !errors.As(err, &small) {
		t.Fatalf("a budget of one byte gave %v", err)
	}
	return small.Least
}

func TestSpillingChangesNoBit(t *testing.T) {
	setups := []placedSetup{{replicas: 1}, {replicas: 2, hold: 1, recompute: true, options: device.PlaceOptions{Stage: 1}}, {replicas: 2, options: device.PlaceOptions{Stage: 3}}}
	if testing.Short() {
		setups = setups[:1]
	}
	for _, setup := range setups {
		t.Run(fmt.Sprintf("replicas=%d/stage=%d", setup.replicas, setup.options.Stage), func(t *testing.T) {
			setup.unplaced = setup.replicas == 1
			want := trainPlaced(t, wideGPT2, setup)

			options := placeplan.Options{Replicas: setup.replicas, Stage: setup.options.Stage}
			options.Memory = leastMemory(t, wideGPT2().module, options)
			plan, err := placeplan.Make(wideGPT2().module, options)
			if err != nil {
				t.Fatal(err)
			}
			if b := plan.Blocks[0]; !b.ValuesOnDisk || !b.GradientOnDisk || !b.StateOnDisk || plan.KeptActivations != 0 {
				t.Fatalf("the least budget doesn't spill everything: %+v", plan)
			}
			setup.unplaced, setup.options.Memory = false, options.Memory
			got := trainPlaced(t, wideGPT2, setup)
			if !slices.Equal(got.norms, want.norms) || !slices.Equal(got.weights, want.weights) || !bytes.Equal(got.optimizer, want.optimizer) {
				t.Errorf("spilling changed the result: norms %v, want %v", got.norms, want.norms)
			}
		})
	}
}

func TestAnAdaptersBaseIsNotSentAndIsSpilledLast(t *testing.T) {
	build := func() placedModel { return withLoRA(wideGPT2()) }
	module := build().module
	adapter, options := 4*nn.Count(nn.Trainable(module)), placeplan.Options{Replicas: 2, Stage: 3}
	base := 4*nn.Count(module) - adapter
	if plan, err := placeplan.Make(module, options); err != nil || plan.SentPerStep > 2*adapter || plan.Resident > base+4*adapter {
		t.Fatalf("with an adapter of %d bytes on a base of %d: %+v, %v", adapter, base, plan, err)
	}
	options = placeplan.Options{Activations: 8 << 20, Memory: base + 4*adapter + 5<<20}
	if plan, err := placeplan.Make(module, options); err != nil || len(plan.BaseOnDisk) > 0 || plan.KeptActivations >= 8<<20 {
		t.Fatalf("where spilling the activations is enough: %+v, %v", plan, err)
	}
	least := leastMemory(t, module, placeplan.Options{})
	if least > base*2/3 {
		t.Fatalf("a base of %d bytes needs a budget of %d", base, least)
	}
	want := trainPlaced(t, build, placedSetup{replicas: 1, unplaced: true})
	got := trainPlaced(t, build, placedSetup{replicas: 1, options: device.PlaceOptions{Memory: least}})
	if !slices.Equal(got.norms, want.norms) || !slices.Equal(got.weights, want.weights) {
		t.Errorf("spilling changed the result: norms %v, want %v", got.norms, want.norms)
	}
}

func TestABaseThatIsUnfrozenAfterPlacingIsRefused(t *testing.T) {
	m := withLoRA(smallGPT2())
	placement, err := device.Place(m.module, device.PlaceOptions{})
	if err := errors.Join(err, nn.Init(m.module, 1)); err != nil {
		t.Fatal(err)
	}
	defer placement.Close()
	nn.Unfreeze(m.module)
	tape := autograd.NewTape(autograd.TapeOptions{})
	if _, err := tape.Backward(t.Context(), func() *autograd.Var { return m.loss(tape, 0, 0) }); err == nil || !strings.Contains(err.Error(), "unfrozen") {
		t.Errorf("got %v", err)
	}
}

func TestPassThatFailsOnOneReplicaEndsTheOthers(t *testing.T) {
	errs := make([]error, 3)
	_ = device.Run(t.Context(), len(errs), device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
		model := smallGPT2()
		if _, err := device.Place(model.module, device.PlaceOptions{Replica: r, Stage: 3}); err != nil {
			return err
		}
		if err := nn.Init(model.module, 1); err != nil {
			return err
		}
		tape := autograd.NewTape(autograd.TapeOptions{})
		_, errs[r.Index()] = tape.Backward(ctx, func() *autograd.Var {
			loss := model.loss(tape, 0, 0)
			if r.Index() == 1 {
				return loss.Reshape(2)
			}
			return loss
		})
		return nil
	})
	for i, err := range errs {
		if err == nil || !strings.Contains(err.Error(), "Reshape") {
			t.Errorf("replica %d got %v, want replica 1's fault", i, err)
		}
	}
}

func TestClosing(t *testing.T) {
	model := wideGPT2().module
	if err := nn.Init(model, 1); err != nil {
		t.Fatal(err)
	}
	var before, after bytes.Buffer
	if err := nn.Save(&before, model); err != nil {
		t.Fatal(err)
	}
	placement, err := device.Place(model, device.PlaceOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := device.Place(model, device.PlaceOptions{}); err == nil {
		t.Error("a module was placed twice")
	}
	if err := errors.Join(placement.Close(), nn.Save(&after, model)); err != nil || !bytes.Equal(before.Bytes(), after.Bytes()) {
		t.Errorf("a module in memory lost its values: %v", err)
	}

	placement, err = device.Place(model, device.PlaceOptions{Memory: leastMemory(t, model, placeplan.Options{}), SpillDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(placement.Close(), nn.Save(io.Discard, model)); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("saving a spilled module after Close gave %v", err)
	}
	if _, err := device.Place(model, device.PlaceOptions{}); err == nil || !strings.Contains(err.Error(), "new module") {
		t.Errorf("placing a spilled module after Close gave %v", err)
	}
}
