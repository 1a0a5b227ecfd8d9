package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/remote"
)

func testPipeline(t *testing.T, entries int) *pipeline {
	t.Helper()
	p, err := newPipeline(t.Context(), t.TempDir(), entries, 1000)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func TestPipelineAddsOneToEveryEntry(t *testing.T) {
	for entries, phases := range map[int]int{1: 4, 2: 7, 32: 97} {
		for _, overlap := range []bool{true, false} {
			p := testPipeline(t, entries)
			if err := errors.Join(p.Run(t.Context(), overlap), p.Check(t.Context())); err != nil || p.Phases() != phases {
				t.Fatalf("%d entries: %d phases, %v", entries, p.Phases(), err)
			}
			got := make([]int32, 1000)
			for i := range entries {
				for w, want := range []int{i + 1, 101 + i} {
					if err := device.LoadInto(p.workers[w].Buffer, i, got); err != nil || !slices.Equal(got, slices.Repeat([]int32{int32(want)}, 1000)) {
						t.Fatalf("worker %d's entry %d starts with %d, want all %d (%v)", w, i, got[0], want, err)
					}
				}
			}
		}
	}
}

func TestCheckFindsOneWrongElement(t *testing.T) {
	p := testPipeline(t, 3)
	if _, err := remote.Of(p.workers[1].Buffer).WriteAt(array.Wrap([]int32{5}).Bytes(), 4*2999); err != nil {
		t.Fatal(err)
	}
	if err := p.Check(t.Context()); err == nil || !strings.Contains(err.Error(), "element 999 of B's entry 2") {
		t.Errorf("got %v", err)
	}
}

func TestPipelineStopsOnCancelAndOnAFault(t *testing.T) {
	p := testPipeline(t, 3)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.Run(ctx, true); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	broken := remote.Of(p.workers[1].Buffer)
	if err := errors.Join(broken.Close(), p.Run(t.Context(), true)); err == nil || !strings.Contains(err.Error(), broken.Name()) {
		t.Errorf("got %v", err)
	}
}
