package main

import (
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/text/stories"
)

func TestANewModelsRecipeFollowsItsSizeAndData(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.write("large.txt", stories.Generate(1, 400_000))
	d.write("small.txt", stories.Generate(1, 20_000)[:20_000])
	d.write("least.txt", stories.Generate(1, 400)[:400])
	d.write("chats.jsonl", strings.Repeat(`{"instruction":"`+strings.Repeat("Why? ", 30)+`","output":"So."}`+"\n", 20))
	for flags, phrases := range map[string][]string{
		"-data @large.txt":                          {"Qwen3", "context 64", "16 rows of 64", "Muon", "linear", "to step 1200"},
		"-data @large.txt -seq 256":                 {"context 256", "4 rows of 256"},
		"-data @large.txt -new llama -context 128":  {"context 128", "8 rows of 128"},
		"-data @large.txt -new llama -width 192":    {"heads 4 (2 for", "width 192", "24 rows of 64"},
		"-data @large.txt -replicas 2 -accum 2":     {"4 rows of 64", "Muon"},
		"-data @large.txt -batch-tokens 512":        {"4 rows of 64 tokens × 2 passes", "Muon"},
		"-data @large.txt -batch 4":                 {"AdamW, rate 0.002, wsd, weight decay 0.1"},
		"-data @large.txt -optimizer adamw":         {"4 rows of 64", "AdamW, rate 0.002"},
		"-data @large.txt -lr 0.01 -weight-decay 0": {"Muon, rate 0.01, linear, weight decay 0\n"},
		"-data @large.txt -max-time 1m":             {"Muon", "constant"},
		"-data @large.txt -layers 2":                {"GPT-2", "-new llama", "Muon"},
		"-data @large.txt -new gru":                 {"4 rows of 64", "AdamW"},
		"-data @large.txt -new gpt2 -density 0.1":   {"4 rows of 64", "AdamW"},
		"-data @small.txt":                          {"9 rows of 64", "Muon", "weight decay 2.62", "7.02 epochs"},
		"-data @least.txt":                          {"4 rows of 64", "AdamW", "to step 100"},
		"-data @chats.jsonl":                        {"Qwen3", "0 cut", "3 rows of 192", "Muon"},
		"-data @small.txt -lr 0.1":                  {"weight decay 0.208"},
		"-data @small.txt -seq 96":                  {"6 rows of 96", "Muon"},
	} {
		wantPhrases(t, d.try("-dry-run", flags).OK(t).Stdout, phrases...)
	}
	wantPhrases(t, clitest.Run(t, commandWith(nil), "-dry-run").OK(t).Stdout, "GPT-2", "Muon", "to step 600")
	d.try("-new llama -width 100").Fails(t, cli.StatusUsage, "even")
	d.try("-new llama -heads 3").Fails(t, cli.StatusUsage, "3 heads don't divide")
}

func TestANewLlamaLearnsAndResumesByTheSameCommand(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	job := "-new llama -layers 1 -heads 2 -width 32 -seq 16 -decay-steps 60 -sample-every 0 -y 1 "
	losses := d.run(job, "-steps 60 -out @straight").only("val")
	if first, last := losses[0].Loss, losses.last().Loss; first < 5 || last > first/2 {
		t.Errorf("the loss went from %v to %v", first, last)
	}
	d.run(job, "-steps 20 -out @resumed")
	d.run(job, "-steps 60 -out @resumed")
	d.wantSameBits("resumed", "straight")
}
