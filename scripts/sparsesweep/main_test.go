package main

import (
	"math"
	"testing"
)

func TestCrossoverInterpolates(t *testing.T) {
	curve := []point{{Density: 0.1, Sparse: 20, Dense: 100}, {Density: 0.2, Sparse: 80, Dense: 100}, {Density: 0.4, Sparse: 160, Dense: 100}}
	if got := crossover(curve); math.Abs(got-0.25) > 1e-9 {
		t.Errorf("got %v, want 0.25", got)
	}
	if got := crossover(curve[:2]); got != 1 {
		t.Errorf("got %v for a curve that always wins, want 1", got)
	}
}

func TestRegret(t *testing.T) {
	for p, want := range map[point]float64{
		{Method: "sparse", Sparse: 150, Fallback: 100}: 1.5, {Method: "dense", Sparse: 150, Fallback: 100}: 1,
		{Method: "dense", Sparse: 50, Fallback: 100}: 2, {Method: "sparse", Sparse: 5}: 1,
	} {
		if got := p.regret(); got != want {
			t.Errorf("%+v: got %v, want %v", p, got, want)
		}
	}
}
