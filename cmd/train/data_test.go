package main

import (
	"maps"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/text/stories"
)

// learns trains a model on the data, and returns its losses on the held-out part and on a text.
func (d workDir) learns(flags, text string) (heldOut, loss float64) {
	d.t.Helper()
	d.write("probe.txt", text)
	got := d.run("-layers 1 -heads 1 -width 16 -context 8 -optimizer adamw -lr 0.01 -epochs 20 -sample-every 0 -out @learned", flags)
	return got.last().BestLoss, d.run("-ckpt @learned -steps 0 -no-save -val-data @probe.txt -val-batches -1").last().BestLoss
}

func TestAFoldersLastFileIsTrainedOn(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"", "-val-every 0"} {
		d := newWorkDir(t)
		d.write("books/a.txt", strings.Repeat("abc", 300))
		d.write("books/z.txt", strings.Repeat("XYZ", 25))
		if heldOut, loss := d.learns("-data @books "+flags, strings.Repeat("XYZ", 25)); loss > 0.5 || heldOut > 0.5 {
			t.Errorf("with %q the loss is %v on the last file, and %v on what is held out", flags, loss, heldOut)
		}
	}
}

func TestValidationScoresAllOverItsData(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.write("ab.txt", strings.Repeat("ab", 100))
	halves := strings.Repeat("ab", 400) + strings.Repeat("cd", 400)
	d.write("halves.txt", halves)
	few, all := d.learns("-data @ab.txt -val-data @halves.txt -val-batches 1 -val-every 1000 -lr 0.003", halves)
	if !(all > 0 && few > 0.97*all && few < 1.03*all) {
		t.Errorf("four rows give the loss %v, and all %v", few, all)
	}
}

func TestHowMuchIsHeldOut(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	for flags, want := range map[string]int{"": 56, "-val-share 0.25": 144, "-val-share 1e-9": 8, "-val-share 0": 0, "-val-every 0": 0} {
		if start := d.run(small, "-dry-run", flags)[0]; start.ValTokens != want || start.TrainTokens != 591-want {
			t.Errorf("with %q it began %+v", flags, start)
		}
	}
	wantPhrases(t, d.try(small, "-dry-run -val-batches 1").OK(t).Stdout,
		"(1 text file); 535 tokens to train on", "held out: 56 tokens, in 7 blocks spread over the data; a validation scores 32")

	d.run(small, quiet, "-val-share 0.25 -steps 1 -out @run")
	d.try("-resume @run -val-share 0.1").Fails(t, 2, "keeps its held-out part")
	if start := d.run("-resume @run -val-share 0.25 -val-every 1 -seq 5 -steps 2")[0]; start.ValTokens != 144 {
		t.Errorf("with other rows it began %+v", start)
	}
}

func TestOneRowIsEnough(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.write("65-tokens.txt", strings.Repeat("a", 64))
	if steps := d.run("-layers 1 -width 8 -data @65-tokens.txt -batch 1 -steps 2 -no-save", quiet).only("step"); steps.last().Tokens != 64 {
		t.Errorf("it made %+v", steps)
	}
}

func TestValidationAndTestFilesAreNotTrainedOn(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	training, validation := stories.Generate(2, 400)[:400], stories.Generate(3, 100)[:100]
	for name, text := range map[string]string{
		"train.txt": training, "val.txt": validation,
		"leak/notes.txt": training, "leak/more.txt": validation,
		"splits/train.txt": training, "splits/valid.txt": validation, "splits/test.txt": "not to be seen",
	} {
		d.write(name, text)
	}
	job := small + " -steps 2 -sample-every 0 -no-save"
	want := d.run(job, "-data @train.txt -val-data @val.txt")
	for _, flags := range []string{
		"-data @leak -val-data @leak/more.txt", "-data @leak -val-data @val.txt", "-data @leak/*.txt -val-data @leak/m*",
		"-data @splits", "-data @splits -val-data @splits", "-data @splits -val-data @splits/valid.txt",
	} {
		got := d.run(job, flags)
		wantFigures(t, flags, "step", got, want, exactly)
		wantFigures(t, flags, "val", got, want, exactly)
		wantFigures(t, flags+" -val-every 0", "step", d.run(job, flags, "-val-every 0"), want, exactly)
	}
	wantPhrases(t, d.try(job, "-data @splits").OK(t).Stdout, "skipped:", "test.txt", "held out: the validation split")
	wantPhrases(t, d.try(job, "-data @train.txt -val-data @train.txt").OK(t).Stderr, "is trained on too")
}

func TestARunInsideItsDataFolderResumes(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	job := small + " -data @ -sample-every 0 -decay-steps 9 -trace @trace.json"
	d.run(job, "-steps 4 -out @runs/straight")
	d.run(job, "-steps 2 -out @runs/a")
	d.run("-resume @runs/a -steps 4")
	d.wantSameBits("runs/a", "runs/straight")
}

func TestNoOutputReplacesAnotherFile(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.write("notes/keep.txt", stories.Generate(2, 400))
	d.write("notes/empty.txt", "")
	d.write("other.json", `{"mine": 1}`)
	d.run(small, quiet, "-steps 1 -out @run -trace @trace.json")
	before := d.contents("")
	for _, flags := range []string{
		"-data @text.txt -trace @text.txt", "-data @notes -trace @notes/keep.txt", "-data @notes -trace @notes/empty.txt",
		"-data @trace.json -data-format text -trace @trace.json", "-trace @other.json", "-trace @notes", "-resume @run -trace @run/metrics.jsonl",
	} {
		d.try(small, quiet, "-steps 2 -no-save", flags).Fails(t, 1, "would replace")
	}
	d.try(small, quiet, "-data @notes -out @notes").Fails(t, 1, "holds the data")
	if !maps.Equal(d.contents(""), before) {
		t.Error("a file has changed")
	}
}

func TestTokensOfAnotherTokenizerAreRefused(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.write("chars.bin", strings.Repeat("\x01\x00\x40\x00\x07\x00", 100))
	d.run(small, quiet, "-tokenizer gpt2 -steps 0 -out @gpt2")
	job := "-ckpt @gpt2 -data @chars.bin -steps 1 " + quiet
	d.try(job, "-no-save").Fails(t, 1, "chars.bin", "-tokenizer")
	d.run(job, "-tokenizer gpt2 -out @run")
	if d.run("-resume @run -steps 2").last().Step != 2 {
		t.Error("the run did not go on")
	}
}
