package autograd

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"
)

const maxTraceEvents = 1 << 20

type traceEvent struct {
	profileKey
	track    *int
	start    time.Time
	duration time.Duration
	bytes    int64
}

// chromeEvent is an entry of the Trace Event Format. Times are in microseconds.
type chromeEvent struct {
	Name     string         `json:"name"`
	Category Direction      `json:"cat,omitempty"`
	Phase    string         `json:"ph"`
	Start    float64        `json:"ts"`
	Duration float64        `json:"dur"` // a complete event needs it even when it is 0
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Args     map[string]any `json:"args"`
}

// WriteTrace writes every call, and the memory held, as a Chrome trace, which
// Perfetto opens. Each tape is one track. It needs [ProfileOptions].Trace.
func (p *Profile) WriteTrace(w io.Writer) error {
	if !p.tracing {
		return errors.New("the profile kept no trace: set Trace in its options")
	}
	p.mu.Lock()
	events := p.events
	p.mu.Unlock()

	var origin time.Time
	for i, event := range events {
		if i == 0 || event.start.Before(origin) {
			origin = event.start
		}
	}
	microseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	out, tracks := bufio.NewWriter(w), map[*int]int{}
	encoder, separator := json.NewEncoder(out), ""
	_, _ = out.WriteString(`{"displayTimeUnit":"ms","traceEvents":[` + "\n") // Flush reports a failed write.
	for _, event := range events {
		if tracks[event.track] == 0 {
			tracks[event.track] = len(tracks) + 1
		}
		start, track := event.start.Sub(origin), tracks[event.track]
		for _, entry := range []chromeEvent{
			{event.op, event.direction, "X", microseconds(start), microseconds(event.duration), 1, track, map[string]any{"module": event.module}},
			// Counters belong to the process, so each tape's needs its own name.
			{"memory of tape " + strconv.Itoa(track), "", "C", microseconds(start + event.duration), 0, 1, track, map[string]any{"bytes": event.bytes}},
		} {
			_, _ = out.WriteString(separator)
			if err := encoder.Encode(entry); err != nil {
				return err
			}
			separator = ","
		}
	}
	_, _ = out.WriteString("]}\n")
	return out.Flush()
}
