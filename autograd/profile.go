package autograd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Profile collects the time of every operation of the tapes that it is given to,
// in [TapeOptions]. A tape without one never reads the clock. It is safe for concurrent use.
type Profile struct {
	modules map[any]string
	owners  map[*param.Param]string
	tracing bool

	mu        sync.Mutex
	totals    map[profileKey]*ProfileRow
	peakBytes int64
	events    []traceEvent
}

// ProfileOptions configures a [Profile].
type ProfileOptions struct {
	// Module, if set, gives the paths of [Profile.ByModule].
	Module any
	// Trace keeps each call for [Profile.WriteTrace], up to the first million.
	Trace bool
}

// NewProfile returns an empty profile.
func NewProfile(options ProfileOptions) *Profile {
	tree, _ := param.Walk(options.Module) // A faulty module is reported wherever it is initialized.
	p := &Profile{modules: tree.Modules, owners: map[*param.Param]string{}, tracing: options.Trace}
	for _, named := range tree.Params {
		p.owners[named.Param] = named.Name[:max(strings.LastIndexByte(named.Name, '.'), 0)]
	}
	p.Reset()
	return p
}

// Direction is one half of a training pass.
type Direction string

// The directions. A block that is recomputed counts towards Forward twice.
const (
	Forward  Direction = "forward"
	Backward Direction = "backward"
)

// ProfileRow sums the calls of one operation, or within one module, in one direction.
type ProfileRow struct {
	Name  string
	Calls int
	Total time.Duration
	Share float64 // of the direction's time, from 0 to 1
	FLOPs float64 // of matrix products; 0 for other work
}

// Mean returns the time of one call.
func (r ProfileRow) Mean() time.Duration { return r.Total / time.Duration(max(r.Calls, 1)) }

// GFLOPS returns the rate of arithmetic, in GFLOP/s.
func (r ProfileRow) GFLOPS() float64 { return r.FLOPs / float64(max(r.Total, 1)) }

type profileKey struct {
	direction  Direction
	op, module string
}

// Reset forgets all that was collected, such as the warm-up steps.
func (p *Profile) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.totals, p.peakBytes, p.events = map[profileKey]*ProfileRow{}, 0, nil
}

// ByOperation returns a row for each operation, slowest first.
func (p *Profile) ByOperation(direction Direction) []ProfileRow {
	return p.rows(direction, func(key profileKey) string { return key.op })
}

// ByModule returns a row for each module path, such as h.0.attn.c_attn, slowest
// first. A call belongs to the module whose parameter it reads, or else to its
// [Var.Scope], or else to the root, which is named "".
func (p *Profile) ByModule(direction Direction) []ProfileRow {
	return p.rows(direction, func(key profileKey) string { return key.module })
}

// PeakBytes returns the most memory that one pass held in activations, their gradients and temporaries.
func (p *Profile) PeakBytes() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.peakBytes
}

func (p *Profile) rows(direction Direction, name func(profileKey) string) []ProfileRow {
	p.mu.Lock()
	defer p.mu.Unlock()
	byName, all := map[string]ProfileRow{}, time.Duration(0)
	for key, total := range p.totals {
		if key.direction == direction {
			row := byName[name(key)]
			byName[name(key)] = ProfileRow{Calls: row.Calls + total.Calls, Total: row.Total + total.Total, FLOPs: row.FLOPs + total.FLOPs}
			all += total.Total
		}
	}
	rows := make([]ProfileRow, 0, len(byName))
	for name, row := range byName {
		row.Name, row.Share = name, float64(row.Total)/float64(max(all, 1))
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b ProfileRow) int { return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(a.Name, b.Name)) })
	return rows
}

// String returns the forward and the backward table by operation, and the peak memory.
func (p *Profile) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, direction := range []Direction{Forward, Backward} {
		rows := p.ByOperation(direction)
		if len(rows) == 0 {
			continue
		}
		fmt.Fprintf(table, "%-20s\tcalls\ttotal ms\tmean ms\tshare\tGFLOP/s\t\n", direction)
		for _, row := range rows {
			rate := "-"
			if row.FLOPs > 0 {
				rate = fmt.Sprintf("%.1f", row.GFLOPS())
			}
			fmt.Fprintf(table, "  %-18s\t%d\t%.2f\t%.3f\t%.1f%%\t%s\t\n",
				row.Name, row.Calls, 1e3*row.Total.Seconds(), 1e3*row.Mean().Seconds(), 100*row.Share, rate)
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // A strings.Builder can't fail.
	fmt.Fprintf(&text, "peak memory of a pass: %.1f MiB\n", float64(p.PeakBytes())/(1<<20))
	return text.String()
}

// profileObserver keeps Observe out of Profile's exported methods.
type profileObserver struct {
	*Profile
	track *int // tells one tape's events from another's
}

func (p *Profile) observer() tape.Observer {
	if p == nil {
		return nil
	}
	return profileObserver{p, new(int)}
}

func (p profileObserver) Observe(event tape.Event) {
	key := profileKey{direction: Forward, op: event.Op}
	if event.FellBack {
		key.op += " (on the CPU)"
	}
	if event.Backward {
		key.direction = Backward
	}
	if owner, known := p.owners[event.Param]; known {
		key.module = owner
	} else if param.HasIdentity(event.Module) {
		key.module = p.modules[event.Module]
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.totals == nil {
		p.totals = map[profileKey]*ProfileRow{}
	}
	total := p.totals[key]
	if total == nil {
		total = new(ProfileRow)
		p.totals[key] = total
	}
	total.Calls, total.Total, total.FLOPs = total.Calls+1, total.Total+event.Duration, total.FLOPs+event.Flops
	p.peakBytes = max(p.peakBytes, event.Bytes)
	if p.tracing && len(p.events) < maxTraceEvents {
		p.events = append(p.events, traceEvent{key, p.track, event.Start, event.Duration, event.Bytes})
	}
}
