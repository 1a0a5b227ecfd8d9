package gru

import (
	"cmp"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
)

// A schedule packs the live steps of a batch, so that padding is never read and costs nothing.
//
// Rows are ranked from the longest to the shortest, so those still live at any step come first.
// Packed order is by step and then by rank. Steps count in the order of reading: in reverse,
// step 0 is each row's last.
type schedule struct {
	mode
	steps   int   // T
	ranked  []int // the batch's row at each rank
	lengths []int // by the batch's row
	start   []int // the packed position of each step's first row, and then the total
}

func newSchedule(m mode, steps int, lengths []int) schedule {
	s := schedule{mode: m, steps: steps, lengths: lengths, ranked: make([]int, len(lengths))}
	for row := range s.ranked {
		s.ranked[row] = row
	}
	slices.SortStableFunc(s.ranked, func(a, b int) int { return cmp.Compare(lengths[b], lengths[a]) })
	s.start = make([]int, s.length(0)+1)
	live := len(lengths)
	for step := range s.longest() {
		for s.length(live-1) <= step {
			live--
		}
		s.start[step+1] = s.start[step] + live
	}
	return s
}

func (s *schedule) batch() int          { return len(s.ranked) }
func (s *schedule) length(rank int) int { return s.lengths[s.ranked[rank]] }
func (s *schedule) longest() int        { return len(s.start) - 1 }
func (s *schedule) live(step int) int   { return s.start[step+1] - s.start[step] }
func (s *schedule) total() int          { return s.start[s.longest()] }
func (s *schedule) padded() bool        { return s.total() < s.steps*s.batch() }

// alreadyPacked reports whether the caller's sequences are in packed order.
func (s *schedule) alreadyPacked() bool {
	return !s.padded() && (s.steps == 1 || !s.reverse && (!s.batchFirst || s.batch() == 1))
}

func (s *schedule) time(step, rank int) int {
	if s.reverse {
		return s.length(rank) - 1 - step
	}
	return step
}

// place returns where a live step lies in the caller's sequences.
func (s *schedule) place(step, rank int) int {
	if s.batchFirst {
		return s.scorePlace(step, rank)
	}
	return s.time(step, rank)*s.batch() + s.ranked[rank]
}

func (s *schedule) scorePlace(step, rank int) int { return s.ranked[rank]*s.steps + s.time(step, rank) }

// copyGrain is the least number of values whose copying is worth a task.
const copyGrain = 1 << 15

// eachLive calls fn, in parallel, with the packed position and the place of each live step, which has size values.
func (s *schedule) eachLive(e *cpu.Engine, size int, fn func(at, place int)) {
	e.Split(s.longest(), copyGrain/size/s.batch(), func(lo, hi int) {
		for step := lo; step < hi; step++ {
			for rank := range s.live(step) {
				fn(s.start[step]+rank, s.place(step, rank))
			}
		}
	})
}

// cutEvenly returns the bounds of at most that many runs of ranks, with about equal numbers of live steps.
func (s *schedule) cutEvenly(parts int) []int {
	bounds, done := []int{0}, 0
	for rank := range s.batch() {
		if len(bounds) < parts && done < s.total() && done*parts >= len(bounds)*s.total() {
			bounds = append(bounds, rank)
		}
		done += s.length(rank)
	}
	return append(bounds, s.batch())
}
