package nn_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/core/random"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func valuesOf(p *nn.Param) []float64 { return tensor.Values[float64](mt.Must(p.Value())) }

// The moments are those that torch.nn.init documents.
func TestInitializersHaveTheirMoments(t *testing.T) {
	const normal, uniform = 0, -1.2 // excess kurtosis
	matrix := func(i nn.Initializer) *nn.Param { return nn.NewParam(i, 400, 100) }
	for name, c := range map[string]struct {
		param               *nn.Param
		mean, std, kurtosis float64
	}{
		"Normal":          {matrix(nn.Normal(2, 3)), 2, 3, normal},
		"Uniform":         {matrix(nn.Uniform(1, 4)), 2.5, 3 / math.Sqrt(12), uniform},
		"XavierUniform":   {matrix(nn.XavierUniform(2)), 0, 2 * math.Sqrt(2.0/500), uniform},
		"XavierNormal":    {matrix(nn.XavierNormal(1)), 0, math.Sqrt(2.0 / 500), normal},
		"KaimingUniform":  {matrix(nn.KaimingUniform(math.Sqrt2)), 0, math.Sqrt(2.0 / 100), uniform},
		"KaimingNormal":   {matrix(nn.KaimingNormal(1)), 0, 0.1, normal},
		"Xavier, 3 axes":  {nn.NewParam(nn.XavierNormal(1), 100, 40, 10), 0, math.Sqrt(2.0 / 1400), normal},
		"Kaiming, 3 axes": {nn.NewParam(nn.KaimingNormal(1), 100, 40, 10), 0, 0.05, normal},
		"Linear":          {nn.NewLinear(100, 400).Weight, 0, 0.1 / math.Sqrt(3), uniform},
		"Linear's bias":   {nn.NewLinear(4, 40000).Bias, 0, 0.5 / math.Sqrt(3), uniform},
		"Embedding":       {nn.NewEmbedding(400, 100).Weight, 0, 1, normal},
		"attention":       {nn.NewMultiHeadAttention(120, 4).InProjWeight, 0, math.Sqrt(2.0 / 480), uniform},
	} {
		x := valuesOf(initialized(t, c.param, 1))
		mean, std := stat.MeanStdDev(x, nil)
		kurtosis := stat.ExKurtosis(x, nil)
		if math.Abs(mean-c.mean) > 0.02*c.std || math.Abs(std/c.std-1) > 0.02 || math.Abs(kurtosis-c.kurtosis) > 0.12 {
			t.Errorf("%s: mean %v, deviation %v and kurtosis %v, want %v, %v and %v", name, mean, std, kurtosis, c.mean, c.std, c.kurtosis)
		}
		for _, lag := range []int{1, 1024} { // neighbours within one generator, and across two
			if r := stat.Correlation(x[lag:], x[:len(x)-lag], nil); math.Abs(r) > 0.025 {
				t.Errorf("%s: elements %d apart have the correlation %v", name, lag, r)
			}
		}
	}
}

func TestValuesDependOnSeedAndNameAlone(t *testing.T) {
	fresh := func() *nn.Param { return nn.NewParam(nn.Normal(0, 1), 8) }
	a := initialized(t, map[string]*nn.Param{"p": fresh(), "q": fresh()}, 1)
	b := initialized(t, map[string]*nn.Param{"other": fresh(), "q": fresh()}, 1)
	c := initialized(t, map[string]*nn.Param{"q": fresh()}, 2)
	if q := valuesOf(a["q"]); !slices.Equal(q, valuesOf(b["q"])) || slices.Equal(q, valuesOf(a["p"])) || slices.Equal(q, valuesOf(c["q"])) {
		t.Errorf("q is %v; beside another %v; under another name %v; with another seed %v", q, valuesOf(b["q"]), valuesOf(a["p"]), valuesOf(c["q"]))
	}
}

func TestValuesDontDependOnThePieces(t *testing.T) {
	for _, initializer := range []nn.Initializer{nn.Normal(0, 1), nn.XavierUniform(1)} {
		p := initialized(t, nn.NewParam(initializer, 301, 499), 7) // Init itself cuts one of this size.
		whole := tensor.Values[float32](mt.Must(p.Value()))
		proptest.Check(t, func(t *rapid.T) {
			piece := make([]float32, rapid.IntRange(0, 3000).Draw(t, "length"))
			offset := rapid.OneOf(rapid.IntRange(0, len(whole)-len(piece)), rapid.IntRange(1<<17-1500, 1<<17+10)).Draw(t, "offset")
			(*param.Param)(p).Initializer()(random.NameKey(7, "weight"), p.Shape(), offset, array.Wrap(piece))
			if !slices.Equal(piece, whole[offset:offset+len(piece)]) {
				t.Fatalf("the piece differs from the whole")
			}
		})
	}
}

func TestInitAgainResetsAllButGivenValues(t *testing.T) {
	given, seven := tensor.New([]float32{1, 2}), tensor.New([]float32{7, 7})
	m := map[string]*nn.Param{"zero": nn.NewParam(nn.Initializer{}, 2), "seven": nn.NewParam(nn.Constant(7), 2), "given": autograd.ParamOf(given)}
	mt.OK(t, m["zero"].Set(given))
	mt.OK(t, m["seven"].Set(given))
	mt.Close(t, "values", mt.Weights(initialized(t, m, 1)), fixture.File{"zero": tensor.Zeros(tensor.Float32, 2), "seven": seven, "given": given}, 0)
}

func TestInitKeepsWhatItWasNotMeantToReplace(t *testing.T) {
	fresh := func() *nn.Param { return nn.NewParam(nn.Constant(1), 1) }
	loaded := func() *nn.Param {
		p := fresh()
		mt.OK(t, p.Set(tensor.New([]float32{7})))
		return p
	}
	frozen := func(p *nn.Param) *nn.Param { nn.Freeze(p); return p }
	drawn := func() *nn.Param { return initialized(t, nn.NewParam(nn.Uniform(2, 3), 1), 1) }
	for name, c := range map[string]struct {
		module []*nn.Param
		stays  []bool
	}{
		"loaded and frozen, with a new head": {[]*nn.Param{frozen(loaded()), fresh()}, []bool{true, false}},
		"loaded, with a new head":            {[]*nn.Param{loaded(), fresh()}, []bool{true, false}},
		"made here, with a new head":         {[]*nn.Param{drawn(), fresh()}, []bool{true, false}},
		"loaded, and the head again":         {[]*nn.Param{loaded(), drawn()}, []bool{true, false}},
		"frozen":                             {[]*nn.Param{frozen(loaded()), frozen(drawn())}, []bool{true, true}},
		"frozen before it had values":        {[]*nn.Param{frozen(fresh())}, []bool{false}},
		"a loaded head alone":                {[]*nn.Param{loaded()}, []bool{false}},
	} {
		var before []*tensor.Tensor
		for _, p := range c.module {
			value, _ := p.Value() // nil if it has none
			before = append(before, value)
		}
		mt.OK(t, nn.Init(c.module, 2))
		for i, p := range c.module {
			if after := valuesOf(p)[0]; c.stays[i] != (before[i] != nil && before[i].At(0) == after) {
				t.Errorf("%s: parameter %d went from %v to %v", name, i, before[i], after)
			}
		}
	}
}

func TestNumbersThatMakeNoDistributionAreRefused(t *testing.T) {
	for want, build := range map[string]func(){
		"deviation -1": func() { nn.Normal(0, -1) },
		"lower first":  func() { nn.Uniform(1, -1) },
		"gain is NaN":  func() { nn.KaimingNormal(math.NaN()) },
	} {
		func() {
			defer func() {
				err, _ := recover().(error)
				mt.WantError(t, err, want)
			}()
			build()
		}()
	}
}
