package main

import (
	"bytes"
	"math"
	"regexp"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/store/runstore"
)

func TestMuonTrainsAlikeHoweverTheWorkIsDivided(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	for _, name := range []string{"dense", "llama"} {
		common := models[name] + " -optimizer muon -decay-steps 4 -lr 0.02 " + quiet
		want := d.run(common, "-steps 4 -batch 6 -out @"+name)
		for _, flags := range []string{"-batch 2 -accum 3", "-batch 3 -replicas 2", "-batch 3 -replicas 2 -zero 1", "-batch 1 -accum 2 -replicas 3 -zero 2", "-batch 2 -replicas 3 -zero 3"} {
			wantFigures(t, name+" "+flags, "step", d.run(common, "-steps 4 -no-save", flags), want, near)
		}
		d.run(common, "-steps 2 -batch 6 -out @resumed-"+name)
		d.run("-steps 4 -resume @resumed-" + name)
		d.wantSameBits("resumed-"+name, name)

		state := d.file(name, runstore.OptimizerFile)
		if !bytes.Contains(state, []byte("momentum_buffer")) || regexp.MustCompile(`(wte|wpe|embed_tokens|lm_head)[.\w]*momentum`).Match(state) {
			t.Errorf("%s: Muon must have the hidden matrices, and no others", name)
		}
		adamW := d.run(common, "-steps 4 -batch 6 -no-save -optimizer adamw")
		if math.Abs(adamW.only("step").last().Loss-want.only("step").last().Loss) < 1e-3 {
			t.Errorf("%s: it trained as AdamW does", name)
		}
	}
}

func TestMuonIsRefusedWhereItWouldDoNothing(t *testing.T) {
	d := newWorkDir(t)
	d.run(small, quiet, "-steps 1 -optimizer adamw -out @adamw")
	for _, flags := range []string{models["gru"] + " -no-save", models["lora"] + " -no-save", "-resume @adamw"} {
		d.try(flags, "-steps 2 -optimizer muon").Fails(t, cli.StatusUsage, "-optimizer")
	}
}
