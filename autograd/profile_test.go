package autograd_test

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
)

type layer struct{ Weight *autograd.Param }

func (l *layer) Forward(x *Var) *Var { return x.Linear(x.Tape().Use(l.Weight), nil).Tanh() }

type layers struct{ Blocks []*layer }

// profiled runs one training pass of two layers on each of that many tapes at once.
func profiled(t *testing.T, tapes int) *autograd.Profile {
	models := make([]*layers, tapes)
	for i := range models {
		p := paramsOf(normal(1, 5, 4), normal(2, 6, 5))
		models[i] = &layers{[]*layer{{p[0]}, {p[1]}}}
	}
	profile := autograd.NewProfile(autograd.ProfileOptions{Module: models[0], Trace: true})
	var group sync.WaitGroup
	for _, model := range models {
		group.Go(func() {
			tape := autograd.NewTape(autograd.TapeOptions{Profile: profile})
			_, err := tape.Backward(t.Context(), func() *Var {
				x := tape.Input(normal(3, 3, 4))
				x = x.Scope(model.Blocks[0], model.Blocks[0].Forward)
				return model.Blocks[1].Forward(x).Sum()
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	return profile
}

func TestProfileCountsByOperationAndModule(t *testing.T) {
	profile := profiled(t, 1)
	type count struct{ calls, flops int }
	const first, second = 2 * 3 * 4 * 5, 2 * 3 * 5 * 6 // The data needs no gradient.
	for _, c := range []struct {
		rows []autograd.ProfileRow
		want map[string]count
	}{
		{profile.ByOperation(autograd.Forward), map[string]count{"Linear": {2, first + second}, "Tanh": {2, 0}, "Sum": {1, 0}}},
		{profile.ByOperation(autograd.Backward), map[string]count{"Linear": {2, first + 2*second}, "Tanh": {2, 0}, "Sum": {1, 0}}},
		{profile.ByModule(autograd.Forward), map[string]count{"blocks.0": {2, first}, "blocks.1": {1, second}, "": {2, 0}}},
		{profile.ByModule(autograd.Backward), map[string]count{"blocks.0": {2, first}, "blocks.1": {1, 2 * second}, "": {2, 0}}},
	} {
		got, shares := map[string]count{}, 0.0
		for i, row := range c.rows {
			got[row.Name], shares = count{row.Calls, int(row.FLOPs)}, shares+row.Share
			if i > 0 && row.Total > c.rows[i-1].Total {
				t.Errorf("%v is not slowest first", c.rows)
			}
		}
		if !maps.Equal(got, c.want) || c.rows[0].Total > 0 && math.Abs(shares-1) > 1e-9 {
			t.Errorf("got %v with shares of %v, want %v", got, shares, c.want)
		}
	}
	for _, part := range []string{"forward", "backward", "Linear", "GFLOP/s", "peak memory"} {
		if !strings.Contains(profile.String(), part) {
			t.Errorf("the table lacks %q:\n%v", part, profile)
		}
	}
	profile.Reset()
	if len(profile.ByOperation(autograd.Forward)) > 0 || profile.PeakBytes() != 0 {
		t.Errorf("after Reset:\n%v", profile)
	}
}

// In the Trace Event Format, complete events ("X") need a duration and may not partly
// overlap on a thread, and counters ("C") have numbers and are told apart by name.
func TestTraceIsInChromesFormat(t *testing.T) {
	var text bytes.Buffer
	must(t, profiled(t, 2).WriteTrace(&text))
	var trace struct {
		TraceEvents []struct {
			Name, Cat, Ph string
			TS, Dur       *float64
			PID, TID      int
			Args          map[string]any
		}
	}
	must(t, json.Unmarshal(text.Bytes(), &trace))
	ends, calls, counters := map[int]float64{}, map[string]int{}, map[string]bool{}
	for _, event := range trace.TraceEvents {
		_, isNumber := event.Args["bytes"].(float64)
		switch {
		case event.Name == "" || event.TS == nil || *event.TS < 0 || event.PID == 0:
			t.Errorf("incomplete: %+v", event)
		case event.Ph == "X" && event.Dur != nil && *event.TS >= ends[event.TID]-1e-6:
			ends[event.TID] = *event.TS + *event.Dur
			calls[event.Cat]++
		case event.Ph == "C" && isNumber:
			counters[event.Name] = true
		default:
			t.Errorf("malformed: %+v", event)
		}
	}
	if len(ends) != 2 || len(counters) != 2 || calls["forward"] != 10 || calls["backward"] != 10 {
		t.Errorf("tracks %v, counters %v, calls %v", ends, counters, calls)
	}

	text.Reset()
	if err := autograd.NewProfile(autograd.ProfileOptions{Trace: true}).WriteTrace(&text); err != nil || !json.Valid(text.Bytes()) {
		t.Errorf("an empty trace: %v, %s", err, &text)
	}
	if autograd.NewProfile(autograd.ProfileOptions{}).WriteTrace(io.Discard) == nil {
		t.Error("a trace was written that was never kept")
	}
}
