package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// By default Go lets garbage grow as large as the live heap. Ours is mostly buffers without
// pointers, which cost nothing to mark, so collecting far sooner is cheap and halves peak memory.
const (
	minGarbage    = 2 << 20
	heapPerByte   = 256 // one more byte of garbage is allowed for this many live ones
	growthPercent = 25
	growthTime    = 50 * time.Millisecond
)

// collectorTuner sets the collector's percentage anew after each cycle.
type collectorTuner struct {
	mu      sync.Mutex
	live    uint64 // after the last cycle
	percent int
	tighten *time.Timer
}

func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		new(collectorTuner).awaitCycle()
	}
}

func (t *collectorTuner) awaitCycle() {
	// The sentinel holds a pointer so that it gets an allocation of its own.
	runtime.AddCleanup(new(*byte), (*collectorTuner).afterCycle, t)
}

func (t *collectorTuner) afterCycle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.awaitCycle()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live := samples[0].Value.Uint64()
	steady := steadyPercent(live, samples[1].Value.Uint64())
	growing := live > t.live+live/100*uint64(steady)/2
	t.live = live
	if t.tighten != nil {
		t.tighten.Stop()
	}
	if !growing || steady >= growthPercent {
		t.set(steady)
		return
	}
	// Most of what was allocated survived, so another cycle soon would free nothing. A timer lowers
	// the percentage again, because once growth stops the next cycle may be far off.
	t.set(growthPercent)
	t.tighten = time.AfterFunc(growthTime, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.set(steady)
	})
}

func (t *collectorTuner) set(percent int) {
	if percent != t.percent { // setting it stops the world
		t.percent = percent
		debug.SetGCPercent(percent)
	}
}

// steadyPercent allows garbage in proportion to the work of a cycle, which is mostly the part of
// the heap that has pointers.
func steadyPercent(live, withPointers uint64) int {
	garbage := minGarbage + live/heapPerByte + withPointers/2
	return int(min(max(100*garbage/max(live, 1), 1), 100))
}
