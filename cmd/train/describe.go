package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/progress"
	"github.com/gradus-ml/gradus/internal/cli/trainjob"
	"github.com/gradus-ml/gradus/internal/text/sampling"
)

// describe returns a run's first lines.
func describe(plan trainjob.Plan) string {
	text := fmt.Sprintf("%s kernels on %s", plan.Kernel, count(plan.Threads, "thread"))
	if plan.GPU != nil {
		text = plan.GPU.String()
		if plan.Replicas > 1 {
			text += " and " + count(plan.Replicas-1, "more GPU")
		}
	}
	if plan.Ranks > 1 {
		text += fmt.Sprintf(" in each of %d ranks", plan.Ranks)
	}
	switch {
	case plan.Mixed:
		text += fmt.Sprintf(", in mixed precision (%s)", cmp.Or(plan.Int16, "bfloat16"))
	case plan.Precision == trainjob.Mixed:
		text += ", in float32, since mixed precision is no faster here"
	default:
		text += ", in float32"
	}
	for _, line := range [][2]string{
		{"model", describeModel(plan)},
		{"data", fmt.Sprintf("%s; %s to train on", describeInput(plan.Training), tokens(plan.TrainTokens))},
		{"examples", describeExamples(plan)},
		{"skipped", skipped(plan)},
		{"held out", describeHeldOut(plan)},
		{"update", describeUpdate(plan)},
		{"length", describeLength(plan)},
		{"memory", describeMemory(plan)},
		{"run", cli.OneLine(plan.Dir)},
	} {
		if line[1] != "" {
			text += fmt.Sprintf("\n%-10s%s", line[0]+":", line[1])
		}
	}
	return text + "\n"
}

func describeModel(plan trainjob.Plan) string {
	text := fmt.Sprintf("%v; %s parameters", plan.Model, progress.FormatCount(float64(plan.Params)))
	if plan.Trainable != plan.Params {
		text += ", of which " + progress.FormatCount(float64(plan.Trainable)) + " are trained"
	}
	if plan.Advice != "" {
		text += "; " + plan.Advice
	}
	return text
}

func describeExamples(plan trainjob.Plan) string {
	if plan.Chats == nil {
		return ""
	}
	c := plan.Chats.Counts
	return fmt.Sprintf("%d with %s in all, packed whole into rows; %d cut, %d dropped", c.Examples, tokens(c.Inputs), c.Cut, c.Dropped)
}

// showExample keeps the two ends of a long one.
func showExample(text string) string {
	const end = 600
	if runes := []rune(text); len(runes) > 2*end {
		text = string(runes[:end]) + " […] " + string(runes[len(runes)-end:])
	}
	return "--- an example as the model sees it; it is trained on ⟦these parts⟧\n" + strings.TrimSuffix(sampling.Printable(text), "\n") + "\n---\n"
}

func tokens(n int64) string { return progress.FormatCount(float64(n)) + " tokens" }

func describeInput(in trainjob.Input) string {
	if len(in.Inputs) == 0 {
		return "built-in stories"
	}
	return fmt.Sprintf("%s (%s)", cli.OneLine(strings.Join(in.Inputs, ", ")), in.Read)
}

func skipped(plan trainjob.Plan) string {
	if both := []string{plan.Training.Skipped, plan.Validation.Skipped}; !slices.Contains(both, "") {
		return strings.Join(both, "; for validation, ")
	}
	return cmp.Or(plan.Training.Skipped, plan.Validation.Skipped)
}

func describeHeldOut(plan trainjob.Plan) string {
	text := tokens(plan.ValTokens)
	switch {
	case plan.ValTokens == 0:
		return "nothing, and there is no validation"
	case len(plan.Validation.Inputs) > 0:
		text = describeInput(plan.Validation) + "; " + text
	case plan.Chats != nil:
		text = count(plan.Chats.HeldOut, "example") + "; " + text
	case plan.Blocks > 0:
		text += fmt.Sprintf(", in %s spread over the data", count(plan.Blocks, "block"))
	default:
		text = "the last " + text
	}
	switch {
	case plan.ScoredTokens == 0:
		text += "; there is no validation"
	case plan.ScoredTokens < plan.ValTokens-1:
		text += "; a validation scores " + progress.FormatCount(float64(plan.ScoredTokens))
	}
	return text
}

func describeUpdate(plan trainjob.Plan) string {
	text := fmt.Sprintf("%s of %d tokens", count(plan.Batch, "row"), plan.Seq)
	if plan.Accum > 1 {
		text += fmt.Sprintf(" × %d passes", plan.Accum)
	}
	if plan.World > 1 {
		text += fmt.Sprintf(" × %d replicas at stage %d", plan.World, plan.Zero)
	}
	return text + fmt.Sprintf("; %s, rate %.4g, %s, weight decay %.3g", optimizerTitle(plan), plan.Rate, plan.Schedule, plan.WeightDecay)
}

func optimizerTitle(plan trainjob.Plan) string {
	if plan.Optimizer == trainjob.Muon {
		return "Muon"
	}
	return "AdamW"
}

func describeLength(plan trainjob.Plan) string {
	text := fmt.Sprintf("to step %d, which makes %s epochs", plan.Steps, rounded(plan.Epochs))
	if rounded(plan.Epochs) == "1" {
		text = strings.TrimSuffix(text, "s")
	}
	if plan.Endless {
		text = fmt.Sprintf("an epoch is %s steps", rounded(plan.EpochSteps))
	}
	if plan.MaxTime > 0 {
		text += fmt.Sprintf("; for at most %v", plan.MaxTime)
	}
	if plan.Patience > 0 && plan.ValEvery > 0 {
		text += fmt.Sprintf("; it ends after %s with no new best", count(plan.Patience, "validation"))
	}
	if plan.FirstStep > 0 {
		text += fmt.Sprintf("; resumed after step %d", plan.FirstStep)
	}
	return text
}

// rounded gives three digits, or all before the point.
func rounded(x float64) string {
	if x >= 100 {
		return strconv.FormatFloat(math.Round(x), 'f', -1, 64)
	}
	return fmt.Sprintf("%.3g", x)
}

func describeMemory(plan trainjob.Plan) string {
	text := fmt.Sprintf("about %s at the peak", cli.FormatSize(plan.Forecast.Peak))
	if m := plan.Forecast; m.GPU > 0 {
		text = fmt.Sprintf("about %s on the GPU at the peak, and %s on the host", cli.FormatSize(m.GPU), cli.FormatSize(m.Peak))
		if m.Offloaded > 0 {
			text += ", of which " + cli.FormatSize(m.Offloaded) + " is spilled there"
		}
	}
	if plan.Forecast.Disk > 0 {
		text += fmt.Sprintf(", and %s on disk", cli.FormatSize(plan.Forecast.Disk))
	}
	if plan.World > 1 {
		text += fmt.Sprintf("; each replica sends %s a step", cli.FormatSize(plan.Forecast.SentPerStep))
	}
	return text
}
