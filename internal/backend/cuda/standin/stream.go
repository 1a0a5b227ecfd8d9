package standin

import (
	"fmt"
	"time"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

type stream struct {
	*card
	jobs         []job
	queued, done int
	busy         bool  // with a collective, which lets go of the card's lock
	failure      error // is final
}

type job struct {
	name string
	run  func()
}

type event struct {
	*card
	stream *stream
	place  int // the number of jobs up to its record
	at     time.Time
}

func (m *Machine) onStream(h handle, f func(*stream)) status {
	return m.onCard(func(c *card) {
		s := find[stream](m, h)
		require(s.card == c, "the stream is not of the current context")
		must(0, s.failure)
		f(s)
	})
}

// queue returns the job's place, for runTo.
func (s *stream) queue(name string, run func()) int {
	s.jobs, s.queued = append(s.jobs, job{name, run}), s.queued+1
	return s.queued
}

func (s *stream) runTo(place int) {
	for s.done < place {
		if s.busy {
			s.idle.Wait()
			continue
		}
		next := s.jobs[0]
		s.jobs[0], s.jobs, s.busy = job{}, s.jobs[1:], true
		if s.failure == nil {
			if err := attempt(next.run); err != nil {
				s.failure = fmt.Errorf("%s: %w", next.name, err)
			}
		}
		s.done, s.busy = s.done+1, false
		s.idle.Broadcast()
	}
}

func (m *Machine) wait(s *stream, place int) {
	if s.done < place {
		m.waits.Add(1)
	}
	s.runTo(place)
	must(0, s.failure)
}

func (m *Machine) recorded(c *card, h driver.Event) *event {
	e := find[event](m, h)
	require(e.card == c && e.stream != nil, "the event was not recorded in the current context")
	return e
}

func (m *Machine) fillStreams(api *driver.CUDA) {
	api.StreamCreate = func(h *handle, flags uint32) status {
		return m.onCard(func(c *card) {
			require(flags == driver.StreamNonBlocking, "only non-blocking streams can be made")
			*h = m.keep(&stream{card: c})
		})
	}
	api.StreamSynchronize = func(h handle) status { return m.onStream(h, func(s *stream) { m.wait(s, s.queued) }) }
	api.EventCreate = func(h *driver.Event, _ uint32) status {
		return m.onCard(func(c *card) { *h = driver.Event(m.keep(&event{card: c})) })
	}
	api.EventRecord = func(h driver.Event, on handle) status {
		return m.onStream(on, func(s *stream) {
			e := find[event](m, h)
			require(e.card == s.card, "the event is not of the stream's context")
			e.stream, e.place = s, s.queue("an event", func() { e.at = time.Now() })
		})
	}
	api.EventSynchronize = func(h driver.Event) status {
		return m.onCard(func(c *card) { e := m.recorded(c, h); m.wait(e.stream, e.place) })
	}
	api.EventElapsedTime = func(milliseconds *float32, from, to driver.Event) status {
		return m.onCard(func(c *card) {
			first, last := m.recorded(c, from), m.recorded(c, to)
			require(first.stream.done >= first.place && last.stream.done >= last.place, "the event is not ready")
			*milliseconds = float32(last.at.Sub(first.at).Seconds() * 1000)
		})
	}
}
