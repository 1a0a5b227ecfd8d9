package sampling

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
)

// bySorting is the plain definition: the probability of each token that may be drawn.
func bySorting(logits []float32, o Options) map[int32]float64 {
	ids := make([]int32, len(logits))
	for i := range ids {
		ids[i] = int32(i)
	}
	sort.SliceStable(ids, func(a, b int) bool { return logits[ids[a]] > logits[ids[b]] })
	if o.TopK > 0 {
		ids = ids[:min(o.TopK, len(ids))]
	}
	weight := func(id int32) float64 {
		return math.Exp((float64(logits[id]) - float64(logits[ids[0]])) / o.Temperature)
	}
	var total, kept float64
	for _, id := range ids {
		total += weight(id)
	}
	for i, id := range ids {
		kept += weight(id)
		if o.TopP > 0 && kept >= o.TopP*total {
			ids = ids[:i+1]
			break
		}
	}
	want := map[int32]float64{}
	for _, id := range ids {
		want[id] = weight(id) / kept
	}
	return want
}

func TestFilterAgreesWithSorting(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		logit := rapid.OneOf(rapid.Float32Range(-100, 100), rapid.SampledFrom([]float32{1, 1.001, float32(math.Inf(-1))}))
		logits := append(rapid.SliceOfN(logit, 0, 300).Draw(t, "logits"), 0)
		s := sampler{Options: Options{
			Temperature: rapid.Float64Range(0.01, 50).Draw(t, "temperature"),
			TopK:        rapid.IntRange(0, 40).Draw(t, "k"),
			TopP:        rapid.SampledFrom([]float64{0, 1e-9, 0.3137, 0.9013, 0.9991}).Draw(t, "p"),
		}}
		total := s.filter(logits, slices.Max(logits))
		want := bySorting(logits, s.Options)
		if len(s.candidates) != len(want) {
			t.Fatalf("kept %d, want %d", len(s.candidates), len(want))
		}
		for _, c := range s.candidates {
			if p, ok := want[c.id]; !ok || !(math.Abs(c.weight/total-p) < 1e-12) {
				t.Fatalf("token %d has probability %v, want %v", c.id, c.weight/total, p)
			}
		}
	})
}

func TestDrawsFollowTheProbabilities(t *testing.T) {
	const draws = 10_000
	logits := []float32{0, 2, -1, 1, float32(math.Inf(-1)), 1.5}
	for _, o := range []Options{{Temperature: 1}, {Temperature: 0.5, TopK: 3}, {Temperature: 2, TopP: 0.7}} {
		counts := make([]float64, len(logits))
		for i := range draws {
			s := sampler{Options: o}
			s.Seed = uint64(i % 100 / 10)
			id, _ := s.pick(logits, i%10, i/100)
			counts[id]++
		}
		for id, count := range counts {
			p := bySorting(logits, o)[int32(id)]
			if math.Abs(count-p*draws) > 4*math.Sqrt(draws*p*(1-p)) {
				t.Errorf("%+v: token %d came %v times, want about %.0f", o, id, count, p*draws)
			}
		}
	}
}

func TestGreedyAndBrokenLogits(t *testing.T) {
	for _, o := range []Options{{}, {Temperature: 5, TopK: 1}, {Temperature: 5, TopP: 1e-300}} {
		s := sampler{Options: o}
		if id, err := s.pick([]float32{-3, 7, 7, 2}, 0, 0); id != 1 || err != nil {
			t.Errorf("%+v: got %d, %v", o, id, err)
		}
		inf := float32(math.Inf(1))
		for _, logits := range [][]float32{{}, {1, float32(math.NaN()), 2}, {1, inf}, {-inf}} {
			if _, err := s.pick(logits, 0, 0); !errors.Is(err, ErrNotFinite) {
				t.Errorf("%v: got %v", logits, err)
			}
		}
	}
}

func TestProbabilitiesEqualTransformers(t *testing.T) {
	file := fixture.Load(t, "testdata/processors.safetensors")
	logits, seen := tensor.Values[float32](file.Get(t, "logits")), map[int32]struct{}{}
	for _, id := range tensor.Values[int32](file.Get(t, "ids")) {
		seen[id] = struct{}{}
	}
	settings, before := file.Get(t, "settings"), slices.Clone(logits)
	for i := range settings.Dim(0) {
		o := tensor.Values[float64](settings.Slice(0, i, i+1))
		s := sampler{Options: Options{RepetitionPenalty: o[0], Temperature: o[1], TopK: int(o[2]), TopP: o[3], MinP: o[4]}}
		scores, got := s.penalize(logits, seen), make([]float64, len(logits))
		total := s.filter(scores, slices.Max(scores))
		for _, c := range s.candidates {
			got[c.id] = c.weight / total
		}
		for id, want := range tensor.Values[float64](file.Get(t, "probabilities").Slice(0, i, i+1)) {
			if math.Abs(got[id]-want) > 1e-5*want {
				t.Fatalf("%+v: token %d has probability %v, want %v", s.Options, id, got[id], want)
			}
		}
	}
	if !slices.Equal(logits, before) {
		t.Error("the logits, which samples share, were changed")
	}
}

func TestExp(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		if x := rapid.Float64Range(-700, 0).Draw(t, "x"); math.Abs(exp(x)/math.Exp(x)-1) > 2e-13 || exp(0) != 1 || exp(math.Inf(-1)) != 0 {
			t.Fatalf("got %v, want %v", exp(x), math.Exp(x))
		}
	})
}

func BenchmarkPick(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	logits := make([]float32, 50257)
	for i := range logits {
		logits[i] = float32(3 * random.NormFloat64())
	}
	for name, o := range map[string]Options{
		"greedy": {}, "all": {Temperature: 1}, "top-k": {Temperature: 1, TopK: 50}, "top-p": {Temperature: 1, TopP: 0.95},
	} {
		b.Run(name, func(b *testing.B) {
			s := sampler{Options: o}
			for b.Loop() {
				_, _ = s.pick(logits, 0, 0)
			}
		})
	}
}
