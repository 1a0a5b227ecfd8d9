package cli_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

func show() cli.Command {
	return cli.Command{
		Name: "show", Summary: "Show the flags.", Usage: "[flags] A [B]", Examples: []string{"show -b 8 a"}, MinArgs: 1, MaxArgs: 2,
		Setup: func(f *cli.Flags) cli.Action {
			var (
				batch    int
				rate     float64
				memory   int64
				wait     time.Duration
				dry      bool
				schedule string
				stops    []string
			)
			f.Group("Recipe")
			f.CountVar(&batch, "batch", 4, 1, "`N` rows")
			f.Alias("b", "batch")
			f.Group("Machine")
			f.SizeVar(&memory, "memory", 0, "use at most `SIZE`")
			f.DurationVar(&wait, "wait", 0, "wait for `TIME`")
			f.BoolVar(&dry, "dry", false, "do nothing")
			f.Group("Recipe")
			f.Float64Var(&rate, "lr", 0.5, "the `RATE`")
			f.ChoiceVar(&schedule, "schedule", "cosine", []string{"cosine", "linear"}, "`NAME` of the schedule, by which the rate falls")
			f.StringsVar(&stops, "stop", "end at `TEXT`")
			return func(_ context.Context, env *cli.Env, args []string) error {
				env.Printf("%v", fmt.Sprintln(args, batch, rate, memory, wait, dry, schedule, stops, env.Threads, f.Given("batch"), f.GivenNames()))
				if env.JSON {
					return env.Emit(args)
				}
				return nil
			}
		},
	}
}

func acting(action cli.Action) cli.Command {
	return cli.Command{Name: "act", Setup: func(*cli.Flags) cli.Action { return action }}
}

func TestFitBreaksLongLinesUnderTheirLabel(t *testing.T) {
	const text = "model:  one two three four\nrun:    a  b\n"
	for columns, want := range map[int]string{
		0: text, 5: text, 26: text,
		25: "model:  one two three\n        four\nrun:    a  b\n",
		15: "model:  one two\n        three\n        four\nrun:    a  b\n",
	} {
		if got := cli.Fit(text, len("model:  "), columns); got != want {
			t.Errorf("%d columns: got %q, want %q", columns, got, want)
		}
	}
}

func TestParsing(t *testing.T) {
	for args, want := range map[string]string{
		"a":                                    "[a] 4 0.5 0 0s false cosine [] 0 false []",
		"-dry a --b=4 - -memory 768MiB":        "[a -] 4 0.5 805306368 0s true cosine [] 0 true [batch memory dry]",
		"a -lr -1e-3 -stop -h -stop -- -- -b":  "[a -b] 4 -0.001 0 0s false cosine [-h --] 0 false [lr stop]",
		"a -wait 90s -threads 3 -memory 1.5GB": "[a] 4 0.5 1500000000 1m30s false cosine [] 3 false [memory wait threads]",
		"-stop -- a -dry":                      "[a] 4 0.5 0 0s true cosine [--] 0 false [dry stop]",
		"-dry -- a -b":                         "[a -b] 4 0.5 0 0s true cosine [] 0 false [dry]",
		"a -b 010 --":                          "[a] 10 0.5 0 0s false cosine [] 0 true [batch]",
		"a -json":                              `["a"]`,
	} {
		if got := clitest.Run(t, show(), strings.Fields(args)...).OK(t).Stdout; got != want+"\n" {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}

func TestWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"":                 "too few arguments: use show [flags] A [B]",
		"a b c":            `unexpected argument "c"`,
		"a -bacth 3":       "did you mean -batch?",
		"a -x":             "unknown flag -x (see show -h)",
		"a -batch":         "needs an argument: -batch",
		"a -b 0":           `"0" for flag -b: want a whole number, 1 or more`,
		"a -lr NaN":        "want a number",
		"a -memory lots":   "such as 768MiB",
		"a -memory 9EiB":   "such as 768MiB",
		"a -wait -1s":      "such as 90s",
		"a -schedule step": "one of cosine, linear",
		"a -threads -1":    "-threads",
	} {
		r := clitest.Run(t, show(), strings.Fields(args)...)
		r.Fails(t, cli.StatusUsage, want)
		if r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 {
			t.Errorf("%s: got %+v", args, r)
		}
	}
}

func TestHelp(t *testing.T) {
	const want = `Show the flags.

Usage: show [flags] A [B]

Examples:
  show -b 8 a

Recipe:
  -batch, -b N            N rows (default: 4)
  -lr RATE                the RATE (default: 0.5)
  -schedule NAME          NAME of the schedule, by which the rate falls: cosine,
                          linear (default: cosine)
  -stop TEXT              end at TEXT

Machine:
  -memory SIZE            use at most SIZE
  -wait TIME              wait for TIME
  -dry                    do nothing

General:
`
	if got := clitest.Run(t, show(), "-b", "9", "--help").OK(t).Stdout; !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s", got)
	}
}

func TestSubcommands(t *testing.T) {
	tool := cli.Command{Name: "tool", Subcommands: []cli.Command{show()}}
	for args, want := range map[string]string{
		"-json show a":   `["a"]`,
		"show a -b 2":    "[a] 2 ",
		"-h":             "Show the flags.",
		"help show":      "Usage: tool show [flags] A",
		"-version":       "tool (gradus) ",
		"-json -version": `"version":`,
	} {
		if got := clitest.Run(t, tool, strings.Fields(args)...).OK(t).Stdout; !strings.Contains(got, want) {
			t.Errorf("%s: got %s", args, got)
		}
	}
	clitest.Run(t, tool).Fails(t, cli.StatusUsage, "name a subcommand: show")
	clitest.Run(t, tool, "shew").Fails(t, cli.StatusUsage, `"shew"`)
	clitest.Run(t, tool, "show").Fails(t, cli.StatusUsage, "see tool show -h")
}

func TestErrorsBecomeOneLineAndAStatus(t *testing.T) {
	for err, want := range map[error]clitest.Result{
		errors.New("a\x1b[0m\nb\n"):          {Status: 1, Stderr: `act: a\x1b[0m; b` + "\n"},
		fmt.Errorf("x: %w", cli.Usagef("y")): {Status: 2, Stderr: "act: x: y (see act -h)\n"},
		cli.Exit(1):                          {Status: 1},
		cli.Terminated:                       {Status: 143},
	} {
		if got := clitest.Run(t, acting(func(context.Context, *cli.Env, []string) error { return err })); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestLostOutputStopsTheCommand(t *testing.T) {
	for cause, want := range map[error]int{io.ErrClosedPipe: 141, syscall.ENOSPC: 1} {
		status := acting(func(ctx context.Context, env *cli.Env, _ []string) error {
			env.Printf("result")
			if ctx.Err() == nil {
				t.Error("the context lives on")
			}
			return ctx.Err()
		}).Run(t.Context(), cli.Streams{Stdout: failingWriter{cause}, Stderr: io.Discard}, nil)
		if status != want {
			t.Errorf("%v: status %d, want %d", cause, status, want)
		}
	}
}

func TestInterruptEndsAWaitForInput(t *testing.T) {
	ctx, interrupt := context.WithCancelCause(t.Context())
	stdin, feed := io.Pipe()
	defer feed.Close()
	status := acting(func(_ context.Context, env *cli.Env, _ []string) error {
		go func() {
			_, _ = feed.Write([]byte("some"))
			interrupt(cli.Interrupted)
		}()
		_, err := io.ReadAll(env.Stdin)
		return err
	}).Run(ctx, cli.Streams{Stdin: stdin, Stdout: io.Discard, Stderr: io.Discard}, nil)
	if status != 130 {
		t.Errorf("status %d", status)
	}
}

func TestFormatSize(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0 B", 999: "999 B", 1023: "1023 B", 10 << 10: "10 KiB", 100 << 20: "100 MiB", 3 << 29: "1.5 GiB", 768 << 20: "768 MiB", 2200 << 20: "2.15 GiB"} {
		if got := cli.FormatSize(bytes); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
