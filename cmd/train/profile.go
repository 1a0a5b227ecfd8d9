package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/inputs"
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
func newTimings(o *options) *timings {
	if !o.profile && o.trace == "" {
		return nil
	}
	t := &timings{updates: autograd.ProfileRow{Share: 1}}
	o.NewProfile = func(module any) *autograd.Profile {
		t.Profile = autograd.NewProfile(autograd.ProfileOptions{Module: module, Trace: o.trace != ""})
		return t.Profile
	}
	return t
}

// checkTrace lets a trace replace only an earlier trace that is no input.
func checkTrace(path string, data []string) error {
	if path == "" {
		return nil
	}
	if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
		return fmt.Errorf("-trace %s: name a file in a folder that exists", path)
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, input := range data {
		if other, err := os.Stat(input); err == nil && os.SameFile(info, other) {
			return fmt.Errorf("-trace %s would replace the data: name another file", path)
		}
	}
	if !info.Mode().IsRegular() || info.Size() > 0 && !inputs.IsTrace(path) {
		return fmt.Errorf("-trace %s would replace something that is not a trace: name another file", path)
	}
	return nil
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
			p.show(cli.NewProfileLine(direction, row), "")
		}
		return total
	}
	forward := emit(autograd.Forward, t.ByOperation(autograd.Forward)...)
	backward := emit(autograd.Backward, t.ByOperation(autograd.Backward)...)
	update := emit("update", t.updates)
	part := func(d time.Duration) string {
		return fmt.Sprintf("%.1f ms (%.0f%%)", millis(d)/float64(max(t.updates.Calls, 1)), 100*float64(d)/float64(max(t.steps, 1)))
	}
	p.env.Printf("\n%vmean step: forward %s, backward %s, %s update %s, other %s\n\n",
		t.Profile, part(forward), part(backward), t.updates.Name, part(update), part(max(t.steps-forward-backward-update, 0)))
}

func (t *timings) writeTrace(path string) error {
	if err := checkTrace(path, nil); err != nil { // The run itself may have written there.
		return err
	}
	var updates bytes.Buffer
	for _, span := range t.traced {
		fmt.Fprintf(&updates, `{"name":%q,"cat":"update","ph":"X","ts":%d,"dur":%d,"pid":1,"tid":0},`+"\n",
			t.updates.Name, span[0].Microseconds(), span[1].Microseconds())
	}
	return disk.Write(path, func(w io.Writer) error { return t.WriteTrace(&listPrefixer{w, updates.Bytes()}) })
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
