package main

import (
	"math"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/tensor"
)

// wide is the least model whose products are all done in int16.
const wide = "-layers 2 -heads 2 -width 32 -context 16 -batch 4 -val-share 0.1 -sample-every 0 -decay-steps 4"

func needMixed(t *testing.T) {
	if !moduletest.Must(tensor.NewRuntime(tensor.RuntimeOptions{MixedPrecision: true})).MixedPrecision() {
		t.Skip("mixed precision is float32 on this processor")
	}
}

func TestMixedPrecisionRoundsOnlyTraining(t *testing.T) {
	needMixed(t)
	t.Parallel()
	d := newWorkDir(t)
	for _, model := range []string{wide, strings.Replace(wide, "-heads 2", "-new gru", 1)} {
		mixed, exact := d.run(model, "-steps 4 -no-save"), d.run(model, "-steps 4 -no-save -precision float32")
		if mixed[0].Precision != "mixed" || exact[0].Precision != "float32" || mixed.only("val")[0].Loss != exact.only("val")[0].Loss {
			t.Errorf("%s: they began with %+v and %+v", model, mixed[:2], exact[:2])
		}
		wantFigures(t, model, "step", mixed, exact, func(got, want float64) bool { return math.Abs(got-want) <= 1e-3*want })
		if mixed.only("step").last() == exact.only("step").last() {
			t.Errorf("%s: nothing was rounded", model)
		}
	}
}

func TestMixedPrecisionHasTheSameBitsHoweverItRuns(t *testing.T) {
	needMixed(t)
	t.Parallel()
	d := newWorkDir(t)
	d.run(wide, "-steps 4 -out @plain")
	for name, flags := range map[string]string{"threads": "-threads 5", "recomputed": "-recompute"} {
		d.run(wide, "-steps 4 -out @"+name, flags)
		d.wantSameBits(name, "plain")
	}
	d.run(wide, "-steps 2 -out @resumed")
	d.run("-resume @resumed -steps 4")
	d.wantSameBits("resumed", "plain")
}

func TestARunKeepsItsPrecision(t *testing.T) {
	d := newWorkDir(t)
	d.run(wide, "-steps 1 -precision float32 -out @exact")
	for _, flags := range []string{"-resume @exact -steps 2", small + " -preset llmc -new tiny -steps 1 -no-save"} {
		if got := d.run(flags, quiet)[0].Precision; got != "float32" {
			t.Errorf("%s is in %s", flags, got)
		}
	}
}
