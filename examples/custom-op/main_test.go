package main

import (
	"io"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
)

func TestFindsTheTangents(t *testing.T) {
	var out strings.Builder
	mt.OK(t, run(t.Context(), &out, Atan))
	if !strings.HasSuffix(out.String(), "slopes: [0.577 1.000 -1.732]\n") { // 1/√3, 1 and −√3
		t.Errorf("it printed\n%s", &out)
	}
}

func TestAWrongBackwardIsCaught(t *testing.T) {
	wrong := Atan
	wrong.Float64.Backward = func(c *autograd.Call[float64]) { copy(c.InputGrad(0), c.OutputGrad()) }
	mt.WantError(t, run(t.Context(), io.Discard, wrong), "element 0")
	wrong.Float64.Backward = nil
	mt.WantError(t, run(t.Context(), io.Discard, wrong), "Atan", "no backward")
}
