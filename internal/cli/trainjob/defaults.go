package trainjob

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/optim"
)

const (
	// smallModel is the most parameters of a model that takes many steps in a short run.
	smallModel = 5_000_000
	// wideModel is the width from which a new model gets Muon's recipe only if asked. It was measured on narrow ones.
	wideModel = 768
	// assumedLength stands for that of a run that only a time limit ends.
	assumedLength = 1000
)

// defaultKind names the new model of a run that asks for none. Sizes without a kind are tiny's.
func (j *job) defaultKind() string {
	if len(j.Given.Data) == 0 || slices.ContainsFunc([]string{"layers", "heads", "width", "context", "density", "preset"}, j.given) {
		return "tiny"
	}
	return "llama"
}

func (j *job) advice() string {
	if j.fromScratch() && j.New+j.Checkpoint == "" && len(j.Given.Data) > 0 && j.defaultKind() == "tiny" {
		return "-new llama learns faster"
	}
	return ""
}

// defaults returns the settings of a new run that depend on neither its length nor its data.
func defaults(model arch.Recipe, params int64, fineTuning bool, preset string) Settings {
	s := Settings{
		Batch: 4, Seq: 64, Accum: 1, Steps: 100, Replicas: 1, Seed: 1337, Precision: Mixed, DataVersion: dataVersion,
		RegrowEvery: 100, RegrowFraction: 0.3, RegrowSpan: 0.75,
		Schedule: string(optim.Cosine), LRFloor: 0.1, WeightDecay: 0.1, Clip: 1, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-8,
		ValEvery: 20, ValBatches: 10, SampleEvery: 50, SampleTokens: 64, SaveInterval: Duration(10 * time.Minute),
	}
	if params <= smallModel {
		s.Steps, s.ValEvery, s.SampleEvery, s.Schedule = 1200, 200, 400, string(optim.WSD)
	}
	if model.Tokenizer == "bytes" {
		s.SampleTokens = 256
	}
	if fineTuning && params > smallModel && newerThanLLMC(model) {
		s.Batch, s.Seq = 2, 256 // These were trained on long rows, and gain less from short ones.
	}
	s.LR, s.Seq = model.Config.Rate(), min(s.Seq, model.Config.RowLimit().Longest)
	s.ShiftedRows = !fineTuning && preset == ""
	if fineTuning {
		s.LR, s.WeightDecay = 0.3*s.LR, 0.01
	}
	if model.HasAdapter() {
		s.LR = loraRate(model)
	}
	s.LR = rounded(s.LR)
	if preset == PresetLLMC {
		s.Steps, s.ValEvery, s.ValBatches, s.SampleEvery, s.SampleTokens = 41, 10, 5, 20, 63
		s.Schedule, s.LR, s.WeightDecay, s.Clip, s.Beta2 = string(optim.Constant), 1e-4, 0, 0, 0.999
		s.Precision = Float32
	}
	return s
}

// rounded keeps a default short enough to type.
func rounded(x float64) float64 { return math.Round(x*1e6) / 1e6 }

// fromScratch reports whether the run is the first of a new model, and follows no preset.
func (j *job) fromScratch() bool { return j.saved == nil && j.source == nil && j.settings.Preset == "" }

// fitContext keeps a model's context and its rows alike, where the weights leave that free.
func (j *job) fitContext() {
	switch limit := j.model.Config.RowLimit(); {
	case j.hasElasticContext():
		j.model = j.model.Resize(func(sizes *arch.Sizes) { sizes.Context = min(j.settings.Seq, 1<<22) })
	case j.fromScratch() && limit.Elastic && !limit.Recurrent && !j.given("seq"): // It could not write past its rows.
		j.settings.Seq = limit.Longest
	}
}

func (j *job) hasElasticContext() bool {
	limit := j.model.Config.RowLimit()
	return j.saved == nil && !j.given("context") && limit.Elastic && (j.source == nil || limit.Recurrent)
}

// wantsMuon reports whether a new model gets Muon, if its updates are large enough.
func (j *job) wantsMuon() bool {
	if j.given("optimizer") {
		return j.fromScratch() && j.Given.Optimizer == Muon
	}
	return j.fromScratch() && j.model.Sizes().Width < wideModel && j.hasHiddenMatrices()
}

// Muon's iteration costs as much as a pass over some three tokens for each channel of the model.
const (
	usualTokensPerChannel = 8 // in a default update
	leastTokensPerChannel = 4 // that pay for it
)

// shortestEpoch is the fewest updates that an epoch should have.
const shortestEpoch = 32

// growBatch makes a new model's updates large enough for Muon, as far as data of that many tokens allows.
func (j *job) growBatch(tokens int64) {
	usual := usualTokensPerChannel * int64(j.model.Sizes().Width)
	tokens = int64(float64(tokens) * (1 - *cmp.Or(j.settings.ValShare, new(0.0))))
	j.growUpdate(min(max(tokens/shortestEpoch, j.leastForMuon()), usual, tokens/4))
}

// growUpdate gives an update about that many tokens. Rounding to whole rows never takes it below what pays for Muon.
func (j *job) growUpdate(tokens int64) {
	const mostPassTokens = 8192
	s := &j.settings
	if j.given("batch") || j.BatchTokens > 0 || !j.wantsMuon() {
		return
	}
	perRow := int64(s.Accum) * int64(s.World) * int64(s.Seq)
	rows := tokens / perRow
	if least := j.leastForMuon(); tokens >= least && rows*perRow < least {
		rows++
	}
	s.Batch = max(s.Batch, int(min(rows, int64(mostPassTokens/s.Seq))))
}

func (j *job) leastForMuon() int64 { return leastTokensPerChannel * int64(j.model.Sizes().Width) }

// chooseOptimizer gives a new model Muon where an update pays for it, and the schedule that suits it.
func (j *job) chooseOptimizer() {
	s := &j.settings
	if !j.wantsMuon() || !j.given("optimizer") && int64(s.rows()*s.Seq) < j.leastForMuon() {
		return
	}
	s.Optimizer = Muon
	if !j.given("schedule") {
		s.Schedule = string(optim.Linear)
	}
	if !j.given("lr-floor") {
		s.LRFloor = 0.02
	}
}

// tuneMuon sets what follows from the length of the schedule, and from that of an epoch.
func (j *job) tuneMuon(epoch float64) {
	s := &j.settings
	if s.Optimizer != Muon || j.saved != nil {
		return
	}
	// A short run can't wait for a long average of gradients, and bears a higher rate.
	length := float64(cmp.Or(s.DecaySteps, assumedLength))
	s.Momentum = rounded(min(max(1-4/math.Sqrt(length), 0.8), 0.95))
	if !j.fromScratch() {
		return
	}
	// An orthogonal update moves a layer's output in proportion to the root of its width.
	rate := 0.09 / math.Sqrt(max(float64(j.model.Sizes().Width), 64)) * min(1, math.Pow(500/length, 0.25))
	if s.Schedule == string(optim.Constant) { // No decay will settle it.
		rate /= 2
	}
	if !j.given("lr") {
		s.LR = rounded(rate)
	}
	// The weights forget in an epoch and a half, which keeps a small text from being learned by heart.
	// A step takes rate × decay of them, so a higher -lr needs less decay.
	if !j.given("weight-decay") {
		if j.given("lr") {
			rate = max(rate, s.LR)
		}
		s.WeightDecay = rounded(max(s.WeightDecay, 1/(1.5*rate*max(epoch, shortestEpoch))))
	}
	if !j.given("warmup") {
		s.Warmup /= 2
	}
}
