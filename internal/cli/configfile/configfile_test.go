package configfile_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/cli/configfile"
)

func run(t *testing.T, text string, args ...string) clitest.Result {
	path := filepath.Join(t.TempDir(), "run.yaml")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return clitest.Run(t, cli.Command{Name: "show", Setup: func(f *cli.Flags) cli.Action {
		var (
			data          []string
			out           string
			steps, epochs float64
			dry           bool
		)
		f.StringsVar(&data, "data", "")
		f.StringVar(&out, "out", "", "")
		f.StringVar(&out, "lora-targets", "", "")
		f.Alias("o", "out")
		f.Float64Var(&steps, "steps", 0, "")
		f.Float64Var(&epochs, "epochs", 0, "")
		f.BoolVar(&dry, "dry-run", false, "")
		configfile.Declare(f, [][2]string{{"steps", "epochs"}})
		return func(_ context.Context, env *cli.Env, _ []string) error {
			env.Printf("%v %v %v %v %v %v", data, out, steps, epochs, dry, env.Threads)
			return nil
		}
	}}, append(args, "-config", path)...)
}

const plain = "data: [a, b]\nout: 010\nsteps: 1e3\ndry-run: true\nthreads: 3\n"

func TestFilesAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{
		plain,
		"\ufeff# my run\r\n---\r\nData:\r\n  - a\r\n  - b\r\n\r\n--o: '010'\r\nsteps: 1000\r\ndry_run: True\r\nthreads: 3",
		"{\n\t\"data\": [\"a\", \"b\"],\n\t\"out\": \"010\",\n\t\"steps\":1000.0,\n\t\"dry_run\": true,\n\t\"threads\": 3\n}\n",
		"\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
	} {
		if got := run(t, text).OK(t).Stdout; got != "[a b] 010 1000 0 true 3" {
			t.Errorf("%q gave %s", text, got)
		}
	}
	if got := run(t, "# nothing\n").OK(t).Stdout; got != "[]  0 0 false 0" {
		t.Errorf("got %s", got)
	}
}

func TestOtherSpellingsOfValues(t *testing.T) {
	for text, want := range map[string]string{
		"dry-run: yes\nout: no":              "[] no 0 0 true 0",
		"dry-run: Off":                       "[]  0 0 false 0",
		"lora_targets: [q_proj, v_proj]":     "[] q_proj,v_proj 0 0 false 0",
		`{"out": "a\/\ud83d\ude00\u00e9\\"}`: `[] a/😀é\ 0 0 false 0`,
	} {
		if got := run(t, text).OK(t).Stdout; got != want {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestTheCommandLineWins(t *testing.T) {
	if got := run(t, plain, "-data", "c", "-o", "d", "-epochs", "2", "-dry-run=false").OK(t).Stdout; got != "[c] d 0 2 false 3" {
		t.Errorf("got %s", got)
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"\nstep: 3":        "run.yaml:2: unknown flag -step: did you mean -steps?",
		"steps: many":      `"many" is no value for steps`,
		"steps: [1, 2]":    "needs one value",
		"data: []":         "needs one value",
		"steps: yes":       `"yes" is no value for steps`,
		"out:":             "needs one value",
		"data: {a: b}":     "needs one value",
		"out: a\no: b":     "twice",
		"config: run.yaml": "can't name another",
	} {
		run(t, text).Fails(t, 2, want)
	}
	for text, want := range map[string]string{
		"steps=3":                    "names and values",
		"steps: 1\n---\nepochs: 2":   "one list",
		"{":                          "not YAML or JSON",
		strings.Repeat("#\n", 1<<20): "limit",
	} {
		run(t, text).Fails(t, 1, "run.yaml", want)
	}
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		plain, `{"data":["a\/\ud83d\ude00"],"dry_run":true,"epochs":1.5}`, "out: &a x\ndata: [*a, *a]\nlora_targets: [q, v]\ndry-run: yes\n",
		"\xff\xfeo\x00:\x00 \x00a\x00", "---\nout: |\n  a\n---\n", "<<: {out: !!binary YQ==}\n? [a]\n: ~\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := run(t, text, "-threads", "1", "-steps", "7")
		if got.Status != 0 && (got.Stdout != "" || len(got.Stderr) > 1500 || strings.Count(got.Stderr, "\n") > 2) {
			t.Errorf("the refusal is %+v", got)
		}
		if got.Status == 0 && strings.HasPrefix(got.Stdout, "[") && !strings.Contains(got.Stdout, " 7 0 ") {
			t.Errorf("the file won over the command line: %q", got.Stdout)
		}
	})
}
