package trainjob

import (
	"cmp"
	"math"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/optim"
)

// choosesLength reports whether the run is a new fine-tune that was given no length.
func (j *job) choosesLength() bool {
	return j.source != nil && j.settings.Preset == "" && !j.givenLength()
}

func (j *job) givenLength() bool {
	return j.given("steps") || j.given("epochs") || j.given("max-time") && j.Given.MaxTime > 0
}

// resolveLength settles as much of the length as doesn't depend on the data.
func (j *job) resolveLength() {
	s := &j.settings
	switch {
	case j.given("epochs") || j.choosesLength() && len(s.Data) > 0:
		s.Steps = oneEpoch
	case j.saved == nil && j.givenLength() && !j.given("steps"):
		s.Steps = endless
		s.fitSchedule(j.given)
	}
	if j.given("patience") {
		s.DefaultPatience = false
	} else if s.DefaultPatience && j.givenLength() {
		s.DefaultPatience, s.Patience = false, 0
	}
}

// settleLength counts the steps, now that the data is known.
func (j *job) settleLength() error {
	s := &j.settings
	epoch := float64(j.rows.Len()) / float64(s.rows())
	j.chooseOptimizer()
	switch {
	case j.given("epochs"):
		const slack = 1e-12 // or rounding could add a step, as in 1.1 × 10
		steps := float64(j.firstStep) + max(0, math.Ceil(j.Epochs*epoch*(1-slack)-float64(j.firstRow)/float64(s.rows())))
		if steps >= endless {
			return cli.Usagef("-epochs %g makes %.3g updates, over the limit of %d", j.Epochs, steps, endless-1)
		}
		s.Steps = int(steps)
	case j.choosesLength() && len(s.Data) > 0:
		s.Steps = fineTuningSteps(epoch)
	case j.fromScratch() && !j.givenLength():
		s.Steps = s.scratchSteps(epoch)
	case s.Steps == oneEpoch:
		s.Steps = int(min(epoch, endless-1))
	}
	if j.saved == nil {
		s.fitLength(j.given)
	}
	j.tuneMuon(epoch)
	if j.choosesLength() && s.ValEvery > 0 {
		s.watchFineTuning(j.given)
	}
	return nil
}

// fineTuningSteps is the default length for data whose epoch has that many steps. A pretrained model
// starts to memorize in a third epoch, and gains less from a second the more data there is.
func fineTuningSteps(epoch float64) int {
	const enough, most = 400, 10_000
	return int(math.Ceil(min(max(epoch, min(2*epoch, enough)), most)))
}

// scratchSteps shortens a new model's default length where it would learn the data by heart.
func (s Settings) scratchSteps(epoch float64) int {
	const epochs, least, forStories = 7, 100, 600
	if len(s.Data) == 0 && s.Optimizer == Muon { // They are soon learned.
		return min(s.Steps, forStories)
	}
	return int(min(max(math.Ceil(epochs*epoch), least), float64(s.Steps)))
}

// watchFineTuning validates ten times, and stops when three tenths of the run have brought no new best.
func (s *Settings) watchFineTuning(given func(string) bool) {
	const validations, patience = 10, 3
	every := (s.Steps + validations - 1) / validations
	if !given("val-every") {
		s.ValEvery = every
	}
	if !given("patience") {
		s.Patience, s.DefaultPatience = max(patience, patience*every/s.ValEvery), true
	}
}

// epochs returns the passes over the data that the run will have made at its last step.
func (j *job) epochs() float64 {
	toCome := float64(max(j.settings.Steps-j.firstStep, 0)) * float64(j.settings.rows())
	return (float64(j.firstRow) + toCome) / float64(j.rows.Len())
}

// fitSchedule gives the schedule a new run's length. Without one, the rate is constant by default.
func (s *Settings) fitSchedule(given func(string) bool) {
	if !given("decay-steps") && s.Steps != endless {
		s.DecaySteps = s.Steps
	}
	if s.DecaySteps == 0 && !given("schedule") {
		s.Schedule = string(optim.Constant)
	}
}

// fitLength sets the defaults that follow from a new run's Steps.
func (s *Settings) fitLength(given func(string) bool) {
	s.fitSchedule(given)
	if s.Preset != "" {
		return
	}
	if !given("warmup") && (s.Schedule != string(optim.Constant) || !given("schedule")) {
		s.Warmup = min(cmp.Or(s.DecaySteps, assumedLength)/10, 200)
	}
	if s.Steps == endless {
		return
	}
	if !given("val-every") && s.ValEvery > 0 {
		s.ValEvery *= max(1, s.Steps/(50*s.ValEvery))
	}
	if !given("sample-every") {
		s.SampleEvery *= max(1, s.Steps/(20*s.SampleEvery))
	}
}
