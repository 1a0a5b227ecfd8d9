package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/atomicfile"
	"github.com/gradus-ml/gradus/internal/cli/profileline"
	"github.com/gradus-ml/gradus/trainer"
)

const mostTracedUpdates = 1 << 16

// timings adds the optimizer's updates to the profile of the passes.
type timings struct {
	*autograd.Profile
	updates autograd.ProfileRow
	steps   time.Duration // all of each step

	origin time.Time // the first step's start, which is the trace's
	traced [][2]time.Duration
}

// newTimings returns nil unless a flag asks for them.
func newTimings(o *options) (*timings, error) {
	if !o.profile && o.trace == "" {
		return nil, nil
	}
	if o.trace != "" {
		folder, err := os.Stat(filepath.Dir(o.trace))
		if file, _ := os.Stat(o.trace); err != nil || !folder.IsDir() || file != nil && file.IsDir() {
			return nil, fmt.Errorf("-trace %s: name a file in a folder that exists", o.trace)
		}
	}
	t := &timings{updates: autograd.ProfileRow{Name: "AdamW", Share: 1}}
	o.NewProfile = func(module any) *autograd.Profile {
		t.Profile = autograd.NewProfile(autograd.ProfileOptions{Module: module, Trace: o.trace != ""})
		return t.Profile
	}
	return t, nil
}

// add takes a step that has just ended.
func (t *timings) add(step trainer.Event) {
	if t.updates.Calls == 0 {
		t.origin = time.Now().Add(-step.Elapsed)
	}
	t.updates.Calls, t.updates.Total, t.steps = t.updates.Calls+1, t.updates.Total+step.Optimizing, t.steps+step.Elapsed
	if len(t.traced) < mostTracedUpdates {
		t.traced = append(t.traced, [2]time.Duration{time.Since(t.origin) - step.Optimizing, step.Optimizing})
	}
}

func (t *timings) print(p *printer) {
	emit := func(direction autograd.Direction, rows ...autograd.ProfileRow) (total time.Duration) {
		for _, row := range rows {
			total += row.Total
			p.show(profileline.Of(direction, row), "")
		}
		return total
	}
	forward := emit(autograd.Forward, t.ByOperation(autograd.Forward)...)
	backward := emit(autograd.Backward, t.ByOperation(autograd.Backward)...)
	update := emit("update", t.updates)
	part := func(d time.Duration) string {
		return fmt.Sprintf("%.1f ms (%.0f%%)", millis(d)/float64(max(t.updates.Calls, 1)), 100*float64(d)/float64(max(t.steps, 1)))
	}
	p.env.Printf("\n%vmean step: forward %s, backward %s, AdamW update %s, other %s\n\n",
		t.Profile, part(forward), part(backward), part(update), part(max(t.steps-forward-backward-update, 0)))
}

func (t *timings) writeTrace(path string) error {
	var updates bytes.Buffer
	for _, span := range t.traced {
		fmt.Fprintf(&updates, `{"name":"AdamW","cat":"update","ph":"X","ts":%d,"dur":%d,"pid":1,"tid":0},`+"\n",
			span[0].Microseconds(), span[1].Microseconds())
	}
	return atomicfile.Write(path, func(w io.Writer) error { return t.WriteTrace(&listPrefixer{w, updates.Bytes()}) })
}

// listPrefixer puts elements at the start of the first JSON list that passes through it.
type listPrefixer struct {
	w        io.Writer
	elements []byte
}

func (l *listPrefixer) Write(p []byte) (int, error) {
	before, after, found := bytes.Cut(p, []byte("["))
	if !found || len(l.elements) == 0 {
		return l.w.Write(p)
	}
	_, err := fmt.Fprintf(l.w, "%s[%s%s", before, l.elements, after)
	l.elements = nil
	return len(p), err
}
