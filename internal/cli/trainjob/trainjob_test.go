package trainjob

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/arch/forecast"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func TestARunThatCannotFitIsToldWhatWould(t *testing.T) {
	const mib, gib = 1 << 20, 1 << 30
	for _, c := range []struct {
		model                string
		batch, seq, replicas int
		memory               int64
		free                 freeMemory
		want                 []string // nil if it fits
	}{
		{"gpt2", 4, 64, 1, 0, freeMemory{bytes: 3 * gib}, nil},
		{"gpt2", 4, 64, 1, 768 * mib, freeMemory{bytes: 3 * gib}, nil},
		{"gpt2", 4, 64, 1, 64 * gib, freeMemory{bytes: gib}, nil},
		{"gpt2-xl", 4, 64, 1, 4 * gib, freeMemory{bytes: 8 * gib}, nil},
		{"gpt2", 4, 64, 1, 0, freeMemory{bytes: gib, container: true}, []string{"container or job leaves 1 GiB", "with -memory 912MiB", "on disk"}},
		{"gpt2", 12, 1024, 1, 0, freeMemory{bytes: 4 * gib}, []string{"machine has 4 GiB free", "with -batch 3 -accum 4, or with -memory"}},
		{"gpt2", 1, 1024, 1, 0, freeMemory{bytes: 2400 * mib}, []string{"with -recompute"}},
		{"gpt2", 1, 64, 4, 0, freeMemory{bytes: 1700 * mib, sharedBy: 4}, []string{"each of its 4 ranks", "with -zero 1"}},
		{"gpt2", 4, 64, 1, 300 * mib, freeMemory{bytes: 8 * gib}, []string{"-memory is 300 MiB", "with -memory 5"}},
		{"gpt2-xl", 4, 64, 1, 0, freeMemory{bytes: 200 * mib}, []string{"smaller model"}},
	} {
		model, err := builtin.Table().Named(c.model)
		if err != nil {
			t.Fatal(err)
		}
		w := forecast.Workload{Model: model, Batch: c.batch, Seq: c.seq, Accum: 1, Threads: 2, Replicas: c.replicas, InProcess: 1}
		memory, err := fit(w, Settings{Memory: c.memory}, c.free)
		if c.want == nil && (err != nil || memory.Peak > c.free.bytes || c.memory > 0 && memory.Peak > c.memory) {
			t.Errorf("%+v: got %+v, %v", c, memory, err)
		}
		for _, phrase := range c.want {
			if err == nil || !strings.Contains(err.Error(), phrase) {
				t.Errorf("%+v: got %v", c, err)
			}
		}
	}
}

func TestOtherReplicasKeepTheGlobalBatch(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 12)
		saved := Settings{Batch: size.Draw(t, "batch"), Accum: size.Draw(t, "accum"), World: size.Draw(t, "before")}
		now := saved
		now.World = size.Draw(t, "now")
		err := now.keepRows(saved)
		if (err == nil) != (saved.rows()%now.World == 0) || err == nil && (now.rows() != saved.rows() || now.Batch > saved.Batch) {
			t.Fatalf("got %d × %d, %v", now.Batch, now.Accum, err)
		}
	})
}

func TestRegrowthEndsAfterThreeQuartersRoundedUp(t *testing.T) {
	for steps, want := range map[int]int{0: endless, 1: 1, 4: 3, 7: 6, 1000: 750, 1001: 751} {
		if got := (Settings{RegrowSpan: 0.75, DecaySteps: steps}).regrowUntil(); got != want {
			t.Errorf("of %d steps: got %d, want %d", steps, got, want)
		}
	}
}

// FuzzSavedSettings sees that settings which pass the check are safe to compute with.
func FuzzSavedSettings(f *testing.F) {
	model, _ := builtin.Table().Named("tiny")
	sound := defaults(model, 1, false, "")
	sound.World, sound.DecaySteps = 2, 10
	text, _ := json.Marshal(sound)
	f.Add(text)
	sound.Optimizer, sound.Momentum, sound.ValShare, sound.Patience, sound.Keep = Muon, 0.9, new(0.1), 3, new(1)
	sound.HeldOut, sound.HeldOutSeq, sound.HeldOutOf, sound.HeldOutSum = 128, 64, 1280, "0"
	text, _ = json.Marshal(sound)
	f.Add(text)
	f.Add([]byte(`{"batch":-1}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		saved, err := parseSettings(text, model)
		if err != nil {
			return
		}
		alone := saved
		alone.World = 1
		if err := alone.keepRows(saved); err != nil || alone.rows() != saved.rows() || saved.rows() < 1 || saved.regrowUntil() < 1 {
			t.Errorf("%+v became %+v, %v", saved, alone, err)
		}
	})
}

func TestOnlyALargePretrainedLlamaGetsLongerRows(t *testing.T) {
	llama := func(context int) arch.Recipe {
		config, err := builtin.Table().FromConfigJSON(fmt.Appendf(nil, `{"model_type":"llama","max_position_embeddings":%d}`, context))
		if err != nil {
			t.Fatal(err)
		}
		return arch.Recipe{Config: config}
	}
	gpt2, _ := builtin.Table().Named("gpt2")
	for _, c := range []struct {
		model      arch.Recipe
		params     int64
		batch, seq int
	}{{llama(8192), 1e8, 2, 256}, {llama(128), 1e8, 2, 128}, {llama(8192), 1e6, 4, 64}, {gpt2, 1e8, 4, 64}} {
		if s := defaults(c.model, c.params, true, ""); s.Batch != c.batch || s.Seq != c.seq {
			t.Errorf("%v with %d parameters: %d rows of %d", c.model, c.params, s.Batch, s.Seq)
		}
	}
}
