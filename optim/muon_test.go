package optim_test

import (
	"bytes"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/backendtest"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// blockModel is that of testdata/make_muon.py.
type blockModel struct {
	Tokens *nn.Embedding
	Blocks []*nn.Linear
	Head   *nn.Linear
}

// stepWith gives each parameter that gradient, and steps.
func stepWith(t *testing.T, module any, opt *optim.Optimizer, runtime *tensor.Runtime, gradient func(name string) *tensor.Tensor) {
	tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
	mt.Must(tape.Backward(t.Context(), func() (sum *autograd.Var) {
		for _, p := range nn.Parameters(module) {
			if term := tape.Use(p.Param).Mul(tape.Input(gradient(p.Name))).Sum(); sum == nil {
				sum = term
			} else {
				sum = sum.Add(term)
			}
		}
		return sum
	}))
	mt.OK(t, opt.Step())
}

func TestMuonMatchesPyTorchOnEveryBackEndAndResumes(t *testing.T) {
	file := fixture.Load(t, "testdata/muon.safetensors")
	for _, c := range mt.Must(backendtest.All(cpu.Options{Threads: 2})) {
		runtime := (*tensor.Runtime)(c.Runtime)
		run := func(resumeAt int) fixture.File {
			model := &blockModel{nn.NewEmbedding(3, 8), []*nn.Linear{nn.NewLinear(8, 12), nn.NewLinear(12, 8)}, nn.NewLinear(8, 3)}
			mt.Set(t, model, mt.Under(file, "start/"))
			options := optim.MuonOptions{AdamWOptions: optim.AdamWOptions{Rate: 0.02, WeightDecay: 0.1, MaxNorm: 30, Runtime: runtime}}
			opt := mt.Must(optim.NewMuon(model, options))
			for step := range 4 {
				if step == resumeAt {
					var state bytes.Buffer
					mt.OK(t, opt.Save(&state))
					opt = mt.Must(optim.NewMuon(model, options))
					mt.OK(t, opt.Load(&state))
				}
				stepWith(t, model, opt, runtime, func(name string) *tensor.Tensor { return mt.Row(file["gradients/"+name], step) })
			}
			return mt.Weights(model)
		}
		got := run(-1)
		mt.Close(t, c.Name+" beside float64", got, mt.Under(file, "exact/"), 1e-5)
		mt.Close(t, c.Name+" beside bfloat16", got, mt.Under(file, "rounded/"), 2e-2)
		mt.Close(t, c.Name+" resumed", run(2), got, 0)
		if bytes := c.Borrowed(); bytes != 0 {
			t.Errorf("%s: %d bytes are still borrowed", c.Name, bytes)
		}
	}
}

// The gradient is a reflection times a diagonal, so the result is known. It is large enough to be multiplied in bands.
func TestMuonMapsEachSingularValue(t *testing.T) {
	const n, long = 390, 400
	gradient, want, values, squares := make([]float64, n*long), make([]float64, n*long), make([]float64, n), 0.0
	for j := range values {
		values[j] = 1 + float64(j%17)
		squares += values[j] * values[j]
	}
	for j, value := range values {
		s := value / math.Sqrt(squares)
		for range 5 {
			s = 3.4445*s - 4.775*s*s*s + 2.0315*math.Pow(s, 5)
		}
		for i := range n {
			reflection := -2.0 / n
			if i == j {
				reflection++
			}
			gradient[i*long+j], want[i*long+j] = reflection*value, -0.2*math.Sqrt(long)*reflection*s
		}
	}
	for _, mixed := range []bool{false, true} {
		for _, axis := range []int{0, 1} {
			shaped := func(values []float64) *tensor.Tensor {
				return tensor.New(values, n, long).Transpose(0, axis).Convert(tensor.Float32)
			}
			runtime := mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{MixedPrecision: mixed}))
			model := &struct{ W *nn.Param }{autograd.ParamOf(shaped(make([]float64, n*long)))}
			opt := mt.Must(optim.NewMuon(model, optim.MuonOptions{
				AdamWOptions: optim.AdamWOptions{Rate: 1, Runtime: runtime}, Match: func(nn.NamedParam) bool { return true },
			}))
			stepWith(t, model, opt, runtime, func(string) *tensor.Tensor { return shaped(gradient) })
			fixture.Close(t, "the step", mt.Weights(model)["w"], shaped(want), map[bool]float64{false: 1e-4, true: 1e-2}[mixed])
		}
	}
}

func TestMuonChoosesTheHiddenMatrices(t *testing.T) {
	linear := func() *nn.Linear { return nn.NewLinear(2, 2) }
	type byValue struct{ Up, Down nn.Linear }
	type parts struct {
		Head   *nn.Linear
		Blocks []any
		Tail   any
	}
	table, shared, withBuffer := nn.NewEmbedding(2, 2), linear(), linear()
	withBuffer.Weight = nn.NewBuffer(nn.Constant(1), 2, 2)
	for what, c := range map[string]struct {
		module any
		want   string
	}{
		"a head in a slice":    {nn.Sequential{nn.NewEmbedding(2, 2), linear(), linear(), nn.NewBatchNorm(2)}, "1.weight"},
		"a head in its own":    {&parts{Blocks: []any{linear()}, Tail: nn.Sequential{nn.Dropout{}, linear()}}, "blocks.0.weight"},
		"a tied head":          {[]nn.Sequential{{table, linear(), &nn.Linear{Weight: table.Weight}}}, "0.1.weight"},
		"a tied head first":    {[]any{&nn.Linear{Weight: table.Weight}, table, linear(), linear()}, "2.weight"},
		"layers held by value": {&parts{Blocks: []any{&byValue{*linear(), *linear()}}, Tail: linear()}, "blocks.0.down.weight blocks.0.up.weight"},
		"a shared block":       {&parts{Blocks: []any{shared, shared}, Tail: linear()}, "blocks.0.weight"},
		"attention":            {&parts{linear(), []any{nn.NewMultiHeadAttention(2, 1)}, linear()}, "blocks.0.in_proj_weight blocks.0.out_proj.weight"},
		"a buffer":             {nn.Sequential{withBuffer, linear(), linear()}, "1.weight"},
	} {
		mt.OK(t, nn.Init(c.module, 1))
		opt, trained := mt.Must(optim.NewMuon(c.module, optim.MuonOptions{AdamWOptions: optim.AdamWOptions{Rate: 0.1}})), nn.Trainable(c.module)
		maps.DeleteFunc(trained, func(_ string, p *nn.Param) bool { return !p.Trainable() })
		stepWith(t, trained, opt, nil, func(string) *tensor.Tensor { return tensor.Scalar(float32(1)) })
		var state bytes.Buffer
		mt.OK(t, opt.Save(&state))
		var got []string
		for _, match := range regexp.MustCompile(`"([^"]+)\.momentum_buffer"`).FindAllStringSubmatch(state.String(), -1) {
			got = append(got, match[1])
		}
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s: Muon has %q, want %q", what, got, c.want)
		}
	}
}

func TestMuonRefusesAnotherOptimizersState(t *testing.T) {
	model := nn.Sequential{nn.NewLinear(2, 2), nn.NewLinear(2, 2)}
	mt.OK(t, nn.Init(model, 1))
	options := optim.AdamWOptions{Rate: 0.1}
	for want, newOther := range map[string]func() (*optim.Optimizer, error){
		`"adamw"`: func() (*optim.Optimizer, error) { return optim.NewAdamW(model, options) },
		"1.weight.momentum_buffer": func() (*optim.Optimizer, error) {
			return optim.NewMuon(model, optim.MuonOptions{AdamWOptions: options, Match: func(nn.NamedParam) bool { return true }})
		},
	} {
		other := mt.Must(newOther())
		stepWith(t, model, other, nil, func(string) *tensor.Tensor { return tensor.Scalar(float32(1)) })
		var state bytes.Buffer
		mt.OK(t, other.Save(&state))
		mt.WantError(t, mt.Must(optim.NewMuon(model, optim.MuonOptions{AdamWOptions: options})).Load(&state), want)
	}
}

func TestMuonRefusals(t *testing.T) {
	flat := &model{nn.NewLinear(5, 7), nn.NewLinear(7, 3), nn.NewLinear(5, 3)}
	_, err := optim.NewMuon(flat, optim.MuonOptions{})
	mt.WantError(t, err, "no hidden matrices")
	_, err = optim.NewMuon(flat, optim.MuonOptions{Momentum: 1})
	mt.WantError(t, err, "momentum is 1")
	untrained := []*nn.Param{nn.NewBuffer(nn.Constant(0), 2, 2), nn.NewParam(nn.Constant(0), 2, 2, 2)}
	_, err = optim.NewMuon(untrained, optim.MuonOptions{Match: func(nn.NamedParam) bool { return true }})
	mt.WantError(t, err, "Match chose no parameter")
}
