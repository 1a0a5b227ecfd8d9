package cuda

import (
	"time"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

// A clock tells the time of events by their distance from one whose time the host knows.
type clock struct {
	anchor   driver.Event
	anchorAt time.Time
	unread   int
	spare    []driver.Event
}

func (g *gpu) record() (event driver.Event) {
	var err error
	if last := len(g.clock.spare) - 1; last >= 0 {
		event, g.clock.spare = g.clock.spare[last], g.clock.spare[:last]
	} else {
		event, err = g.device.NewEvent()
	}
	if err == nil {
		err = g.device.Record(event)
	}
	g.check(err)
	return event
}

// Mark implements backend.Timer.
func (g *gpu) Mark() func() time.Time {
	defer g.writing()()
	c := &g.clock
	if c.unread == 0 { // Distances are float32, so the anchor must stay near.
		if !c.anchorAt.IsZero() {
			c.spare = append(c.spare, c.anchor)
		}
		c.anchor = g.record()
		g.wait()
		c.anchorAt = time.Now()
	}
	event := g.record()
	c.unread++
	return func() time.Time {
		defer g.writing()()
		elapsed, err := g.device.Elapsed(c.anchor, event)
		g.check(err)
		c.unread, c.spare = c.unread-1, append(c.spare, event)
		return c.anchorAt.Add(elapsed)
	}
}
