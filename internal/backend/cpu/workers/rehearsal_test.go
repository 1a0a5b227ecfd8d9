package workers

import (
	"slices"
	"testing"
	"time"
)

func TestMakespan(t *testing.T) {
	for _, c := range []struct {
		times   []time.Duration
		workers int
		want    time.Duration
	}{
		{[]time.Duration{1, 2, 3}, 1, 6},
		{[]time.Duration{1, 2, 3}, 3, 3},
		{[]time.Duration{1, 1, 1}, 2, 2},
		{[]time.Duration{9, 1, 1, 1, 1, 1}, 2, 9},   // the second steals both that wait behind the long one
		{[]time.Duration{1, 1, 1, 2, 2, 10}, 2, 13}, // the long one is stolen, but late
	} {
		if got := makespan(c.times, c.workers); got != c.want {
			t.Errorf("%v on %d workers take %d, want %d", c.times, c.workers, got, c.want)
		}
	}
}

func TestRehearsalRunsEveryTaskInOrder(t *testing.T) {
	r := NewRehearsal(64)
	var order []int
	r.Team.Run(3, func(_, outer int) {
		r.Team.Run(2, func(_, inner int) { order = append(order, 2*outer+inner) })
	})
	if !slices.Equal(order, []int{0, 1, 2, 3, 4, 5}) || len(r.times) != 3 || r.Estimated < loopCost || r.Team.Threads() != 64 {
		t.Errorf("ran %v, timed %d tasks and estimated %v", order, len(r.times), r.Estimated)
	}
}
