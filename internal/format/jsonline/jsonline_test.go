package jsonline

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
)

func TestWrite(t *testing.T) {
	type head struct {
		Event string `json:"event"`
		Norm  float32
	}
	type line struct {
		head
		Loss    *float64  `json:"loss"`
		Rate    float64   `json:"lr,omitempty"`
		Zero    head      `json:"zero,omitzero"`
		Skipped int       `json:"-"`
		List    []float64 `json:"list"`
		hidden  int
	}
	nan := math.NaN()
	for want, v := range map[string]any{
		`{"event":"<a>","Norm":0.1,"loss":null,"list":[1,null]}`:  line{head: head{"<a>", 0.1}, Loss: &nan, List: []float64{1, math.Inf(-1)}, hidden: 1},
		`{"event":"","Norm":null,"loss":null,"lr":2,"list":null}`: &line{head: head{Norm: float32(nan)}, Rate: 2},
		`{"a":{"b":null},"c":null}`:                               map[string]any{"a": map[string]float64{"b": nan}, "c": nil},
		`"é\u001b\u007f\u009b\n"`:                                 "é\x1b\x7f\u009b\n",
	} {
		var got strings.Builder
		if err := Write(&got, v); err != nil || got.String() != want+"\n" {
			t.Errorf("got %s (%v), want %s", got.String(), err, want)
		}
	}
	var got strings.Builder
	if err := Write(&got, []any{nan, func() {}}); err == nil || got.Len() > 0 {
		t.Errorf("a function was written as %q", got.String())
	}
}

func TestFiniteValuesAreWrittenAsByEncodingJSON(t *testing.T) {
	v := struct {
		Numbers  []any
		NilList  []int
		NilMap   map[string]int
		Sorted   map[string]int
		Seed     uint64  `json:",string"`
		Omitted  float64 `json:",omitempty"`
		Duration time.Duration
		Raw      json.RawMessage
		Number   json.Number
		Text     string
	}{
		Numbers: []any{float32(0.1), 0.1, 1e-7, float32(3e-4), 1e21, 100.0, math.Copysign(0, -1)},
		Sorted:  map[string]int{"c": 1, "a": 2, "b": 3}, Seed: math.MaxUint64, Duration: time.Second,
		Raw: json.RawMessage(`{"a": 1.50}`), Number: "1.50", Text: "é\u2028\"",
	}
	want, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	if err := Write(&got, v); err != nil || got.String() != string(want)+"\n" {
		t.Errorf("got %s (%v), want %s", got.String(), err, want)
	}
}
