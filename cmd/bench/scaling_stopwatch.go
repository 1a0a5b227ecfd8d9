package main

import (
	"time"

	"github.com/gradus-ml/gradus/internal/backend/cpu/workers"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// A lap is an estimated time, from the tasks alone and with the memory as a bound.
type lap struct{ tasks, bound time.Duration }

// A stopwatch divides all of a step's time among its operations. What is outside any loop counts in full.
type stopwatch struct {
	rehearsal *workers.Rehearsal
	bandwidth float64 // bytes a nanosecond
	laps      map[string]lap
	since     time.Time
}

func (s *stopwatch) start(cores int, bandwidth float64) {
	s.rehearsal.SetThreads(cores)
	s.bandwidth = bandwidth * float64(cores)
	s.laps, s.since, s.rehearsal.Spent, s.rehearsal.Estimated = map[string]lap{}, time.Now(), 0, 0
}

func (s *stopwatch) lap(name string, bytes int64) {
	elapsed := time.Since(s.since)
	tasks := elapsed - s.rehearsal.Spent + s.rehearsal.Estimated
	// One core did it in this time, so an operation that seems to need longer, such as a lookup, read only a part.
	moving := min(time.Duration(float64(bytes)/s.bandwidth), elapsed)
	s.laps[name] = lap{s.laps[name].tasks + tasks, s.laps[name].bound + max(tasks, moving)}
	s.since, s.rehearsal.Spent, s.rehearsal.Estimated = time.Now(), 0, 0
}

// Observe implements tape.Observer.
func (s *stopwatch) Observe(e tape.Event) {
	if e.Backward {
		e.Op += " backward"
	}
	s.lap(e.Op, e.Moved)
}
