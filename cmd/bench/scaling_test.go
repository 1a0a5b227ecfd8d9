package main

import (
	"math"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

func TestScalingAccountsForEveryOperation(t *testing.T) {
	result := clitest.Run(t, command(), "scaling", "-new", "tiny", "-batch", "2", "-seq", "32", "-cores", "3, 64", "-steps", "1", "-operations", "-json").OK(t)
	sums, steps := map[int]float64{}, map[int]float64{}
	for _, r := range clitest.JSONLines[scalingResult](t, result) {
		if r.Estimated != (r.Cores > 1) || r.StepMS < r.TasksMS {
			t.Errorf("got %+v", r)
		}
		if r.Operation == wholeStep {
			steps[r.Cores] = r.StepMS
		} else {
			sums[r.Cores] += r.StepMS
		}
	}
	for _, cores := range []int{1, 3, 64} {
		if steps[cores] <= 0 || math.Abs(sums[cores]/steps[cores]-1) > 1e-9 {
			t.Errorf("on %d cores the operations take %g ms, and the step %g", cores, sums[cores], steps[cores])
		}
	}
}

func TestScalingRefusesWhatCannotRun(t *testing.T) {
	for flag, value := range map[string]string{"-cores": "0,8", "-bandwidth": "0", "-new": "gpt5", "-seq": "5000"} {
		clitest.Run(t, command(), "scaling", flag, value).Fails(t, cli.StatusUsage, flag)
	}
}
