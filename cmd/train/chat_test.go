package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	tokenizers "github.com/gradus-ml/gradus/internal/text/tokens"
)

// chatDir has 30 records, whose answers are 1 to 5 bytes long, and a base on bytes with no template.
func chatDir(t *testing.T) workDir {
	d := newWorkDir(t)
	var alpaca, table strings.Builder
	table.WriteString("id;Question;Reply\n")
	for i := range 30 {
		fmt.Fprintf(&alpaca, `{"instruction": "Say %d.", "output": %q}`+"\n", i, "abcde"[:1+i%5])
		fmt.Fprintf(&table, "%d;Say %[1]d.;%s\n", i, "abcde"[:1+i%5])
	}
	d.write("chats.jsonl", alpaca.String())
	d.write("chats.csv", table.String())
	d.run("-layers 1 -heads 2 -width 8 -context 128 -steps 1 -out @base", quiet)
	return d
}

func TestOnlyAnswersAreTrainedOnInAnySchema(t *testing.T) {
	d := chatDir(t)
	const epoch = "-ckpt @base -no-save -val-share 0 -sample-every 0 -batch 1 -epochs 1"
	got, trained := d.run(epoch, "-data @chats.jsonl"), 0
	for _, step := range got.only("step") {
		trained += step.Tokens
	}
	const want = 6*(1+2+3+4+5) + 30*2 // with the space before each answer, and its end token
	if trained != want || got[0].TrainTokens != want || !strings.HasPrefix(got[1].First, "User: Say 0.\n\nAssistant:⟦ a") {
		t.Errorf("%d tokens were trained, and it began %+v", trained, got[:2])
	}
	wantFigures(t, "a table", "step", d.run(epoch, "-data @chats.csv -prompt-field question -answer-field reply"), got, exactly)
	if all := d.run(epoch, "-data @chats.jsonl -train-on all"); all[0].TrainTokens < 4*want {
		t.Errorf("on all it began %+v", all[0])
	}
	r := d.try(epoch, "-data @chats.jsonl -seq 26").OK(t)
	wantPhrases(t, r.Stdout+r.Stderr, "28 cut", "rows of 26 tokens cut", "⟦")
	d.try(epoch, "-data @chats.jsonl -seq 8").Fails(t, cli.StatusFailure, "-seq")
}

func TestAChatRunResumesAndDividesItsUpdatesAlike(t *testing.T) {
	d := chatDir(t)
	const job = "-ckpt @base -data @chats.jsonl -lora 2 -seq 64 -decay-steps 6 -warmup 1 -val-every 2 -sample-tokens 3"
	want := d.run(job, "-batch 4 -steps 4 -out @straight")
	if e, sample := want[1], want.only("sample")[0]; e.HeldOut != 3 || !strings.HasSuffix(sample.Prompt, ".\n\nAssistant:") {
		t.Errorf("got %+v and %+v", e, sample)
	}
	d.run(job, "-batch 4 -steps 2 -out @resumed")
	d.run("-resume @resumed -steps 4")
	d.wantSameBits("resumed", "straight")
	for _, division := range []string{"-batch 1 -accum 4", "-batch 1 -accum 2 -replicas 2 -zero 3"} {
		got := d.run(job, division, "-steps 4 -no-save")
		wantFigures(t, division, "step", got, want, near)
		wantFigures(t, division, "val", got, want, near)
	}
	d.try("-resume @resumed -steps 5 -train-on all").Fails(t, cli.StatusFailure, "has changed")
}

func TestTheTemplateThatWasTrainedWithTravels(t *testing.T) {
	c, d := recipetest.CopyCarried(t, "chat"), chatDir(t)
	const template = "{% for m in messages %}{{ m.role[0] }}>{{ m.content }}<|turn|>{% endfor %}{% if add_generation_prompt %}a>{% endif %}"
	d.write("mine.jinja", template)
	d.run("-ckpt", c.Dir, "-data @chats.jsonl -chat-template @mine.jinja -steps 1 -out @own")
	d.write("mine.jinja", "gone")
	d.run("-resume @own -steps 2")
	d.run("-ckpt @base -data @chats.jsonl -steps 1 -out @plain")
	for run, want := range map[string]string{"own": template, "own/best": template, "plain": "Assistant:"} {
		moduletest.OK(t, d.openModel(run).Convert(t.Context(), d.path("out/"+run), modelfile.ExportOptions{}))
		for _, model := range []string{run, "out/" + run} {
			tok := moduletest.Must(d.openModel(model).Tokenizer())
			if got := (*tokenizers.Tokenizer)(tok).ChatTemplate(); !strings.Contains(got, want) {
				t.Errorf("%s has the template %q", model, got)
			}
			if run != "plain" && !slices.Contains(tok.EndIDs(), tok.Encode("<|turn|>")[0]) {
				t.Errorf("%s stops at %v", model, tok.EndIDs())
			}
		}
	}
}

func TestWrongUseOfConversations(t *testing.T) {
	d := chatDir(t)
	d.write("bad.jsonl", `{"instruction": "a", "output": "b"}`+"\n"+`{"instruction": "a", "output": [{}]}`+"\n")
	d.write("one.jsonl", `{"instruction": "a", "output": "b"}`)
	run := func(flags string) clitest.Result { return d.try("-ckpt @base -no-save", flags) }
	run("-train-on all").Fails(t, cli.StatusUsage, "-train-on is for")
	run("-data @chats.csv -prompt-field question").Fails(t, cli.StatusUsage, "both")
	run("-data @chats.jsonl -field output -train-on all").Fails(t, cli.StatusUsage, "-field")
	run("-data @chats.jsonl -preset llmc").Fails(t, cli.StatusUsage, "conversations")
	run("-data @chats.csv").Fails(t, cli.StatusFailure, "-prompt-field")
	run("-data @chats.jsonl -val-data @text.txt").Fails(t, cli.StatusFailure, "one form")
	run("-data @chats.jsonl -chat-template @none.jinja").Fails(t, cli.StatusFailure, "none.jinja")
	run("-data @bad.jsonl").Fails(t, cli.StatusFailure, "bad.jsonl", "line 2")
	run("-data @one.jsonl").Fails(t, cli.StatusFailure, "-val-share 0")
}

func TestADroppedExampleIsNeitherShownNorAsked(t *testing.T) {
	d := chatDir(t)
	long := `{"instruction": "` + strings.Repeat("long ", 100) + `", "output": "a"}` + "\n"
	d.write("train.jsonl", long+`{"instruction": "Cut", "output": "abcdefghijklmnopqrstuvwxyz"}`)
	d.write("val.jsonl", long+`{"instruction": "Ask", "output": "a"}`)
	got := d.run("-ckpt @base -data @train.jsonl -val-data @val.jsonl -seq 24 -steps 1 -sample-tokens 1 -no-save")
	if shown, asked := got[1].First, got.only("sample")[0].Prompt; shown != "User: Cut\n\nAssistant:⟦ abc⟧" || asked != "User: Ask\n\nAssistant:" {
		t.Errorf("it showed %q and asked %q", shown, asked)
	}
}

func TestHeldOutExamplesThatAreTrainedOnTooAreCounted(t *testing.T) {
	d := chatDir(t)
	d.write("val.jsonl", strings.Repeat(`{"instruction": "Say 0.", "output": "a"}`+"\n", 2)+`{"instruction": "Say 0.", "output": "b"}`)
	d.write("same.jsonl", strings.Repeat(`{"instruction": "Say 0.", "output": "a"}`+"\n", 10))
	for flags, want := range map[string]string{"@chats.jsonl -val-data @val.jsonl": "2 of the 3", "@same.jsonl": "1 of the 1", "@chats.jsonl": ""} {
		got := d.try("-ckpt @base -steps 1 -no-save -sample-every 0 -data", flags).OK(t).Stderr
		if strings.Contains(got, "a copy of "+want) != (want != "") {
			t.Errorf("%s: %s", flags, got)
		}
	}
}

func TestAnEmptyAnswerIsSkippedInEverySchema(t *testing.T) {
	d := chatDir(t)
	d.write("some.jsonl", `{"instruction": "a", "output": "b"}
{"instruction": "a", "output": ""}
{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": ""}]}
{"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": ""}]}`)
	r := d.try("-ckpt @base -data @some.jsonl -val-share 0 -dry-run").OK(t)
	wantPhrases(t, r.Stdout+r.Stderr, "no answer", "; 3 tokens to train on")
}
