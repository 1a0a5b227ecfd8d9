package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/dist/remote"
	"github.com/gradus-ml/gradus/internal/sys/scratch"
)

type remoteBench struct {
	entries, elements, rounds int
	dir                       string
	evict                     bool
}

type remoteResult struct {
	Entries       int     `json:"entries"`
	Elements      int     `json:"elements"`
	Bytes         int64   `json:"bytes"`
	Phases        int     `json:"phases"`
	Evicted       bool    `json:"evicted"`
	OverlappedMS  float64 `json:"overlapped_ms"`
	InTurnMS      float64 `json:"in_turn_ms"`
	OverlappedGBs float64 `json:"overlapped_gb_per_s"`
	InTurnGBs     float64 `json:"in_turn_gb_per_s"`
	Speedup       float64 `json:"speedup"`
}

func remoteCommand() cli.Command {
	return cli.Command{
		Name:    "remote",
		Summary: "Time two workers that stream entries through remote buffers, overlapped and in turn.",
		Usage:   "[flags]",
		Details: "Each worker loads an entry, adds 1 to its elements and stores it, one phase apart from the other. " +
			"Every run is checked. The disk is synced before each, the two ways take turns to go first, and the times are medians. " +
			"Throughput counts bytes loaded and stored. The default size needs 7.2 GB of disk.",
		Examples: []string{"bench remote", "bench remote -entries 8 -elements 1000000 -evict -spill /mnt/fast"},
		Setup: func(f *cli.Flags) cli.Action {
			var b remoteBench
			f.Group("Size")
			f.CountVar(&b.entries, "entries", 32, 1, "`N` entries in each worker's buffer")
			f.CountVar(&b.elements, "elements", 28_000_000, 1, "`N` int32 elements in an entry")
			f.Group("Measuring")
			f.CountVar(&b.rounds, "rounds", 4, 1, "time each way `N` times")
			f.BoolVar(&b.evict, "evict", false, "drop the buffers from the page cache before each run (Linux)")
			f.StringVar(&b.dir, "spill", "", "keep the buffers in `DIR`, not in the user's cache folder")
			return func(ctx context.Context, env *cli.Env, _ []string) error { return b.run(ctx, env) }
		},
	}
}

func (b remoteBench) run(ctx context.Context, env *cli.Env) error {
	// The workers hold an entry each in memory, and the check counts in int32.
	const maxElements, maxCount = 1 << 28, math.MaxInt32 / 4
	if b.elements > maxElements || max(b.entries, b.rounds) > maxCount {
		return cli.Usagef("-elements may be at most %d, and -entries and -rounds at most %d", maxElements, maxCount)
	}
	if err := cli.CheckMemory("holding the workers' entries", 2*4*float64(b.elements), "lower -elements"); err != nil {
		return err
	}
	bytes := 2 * 4 * int64(b.entries) * int64(b.elements)
	if err := scratch.CheckSpace(b.dir, bytes); err != nil {
		return fmt.Errorf("%w with -spill, or lower -entries", err)
	}
	if warning := remote.Warning(b.dir); warning != "" {
		env.Warn(warning + " with -spill")
	}
	env.Notef("filling 2 buffers of %d entries, %s in all", b.entries, cli.FormatSize(bytes))
	p, err := newPipeline(ctx, b.dir, b.entries, b.elements)
	if err != nil {
		return err
	}
	defer p.Close()
	overlapped, inTurn, err := b.measure(ctx, env, p)
	if err != nil {
		return err
	}

	rate := func(ms float64) float64 { return 2 * float64(bytes) / ms / 1e6 }
	r := remoteResult{b.entries, b.elements, bytes, p.Phases(), b.evict, overlapped, inTurn, rate(overlapped), rate(inTurn), inTurn / overlapped}
	if env.JSON {
		return env.Emit(r)
	}
	env.Printf("check passed: %d phases over %s\n", r.Phases, cli.FormatSize(bytes))
	env.Printf("in turn     %10.1f ms  %6.2f GB/s\n", r.InTurnMS, r.InTurnGBs)
	env.Printf("overlapped  %10.1f ms  %6.2f GB/s  %.2f×\n", r.OverlappedMS, r.OverlappedGBs, r.Speedup)
	return nil
}

// measure returns the median milliseconds of both ways.
func (b remoteBench) measure(ctx context.Context, env *cli.Env, p *pipeline) (overlapped, inTurn float64, err error) {
	times := map[bool][]float64{}
	for round := range b.rounds {
		for _, overlap := range []bool{round%2 == 0, round%2 != 0} {
			if err := p.Sync(b.evict); err != nil {
				return 0, 0, err
			}
			start := time.Now()
			if err := p.Run(ctx, overlap); err != nil {
				return 0, 0, err
			}
			times[overlap] = append(times[overlap], time.Since(start).Seconds()*1000)
			if err := p.Check(ctx); err != nil {
				return 0, 0, err
			}
		}
		env.Notef("round %d of %d: in turn %.1f ms, overlapped %.1f ms", round+1, b.rounds, times[false][round], times[true][round])
	}
	middle := func(ms []float64) float64 {
		slices.Sort(ms)
		return (ms[(len(ms)-1)/2] + ms[len(ms)/2]) / 2
	}
	return middle(times[true]), middle(times[false]), nil
}
