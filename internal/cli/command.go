// Package cli is what all commands share: flags, help, streams, signals and exit statuses.
//
// A command declares its flags and returns the function that does the work:
//
//	func main() { cli.Main(command()) }
//
//	func command() cli.Command {
//		return cli.Command{
//			Name:     "count",
//			Summary:  "Count the lines of a file.",
//			Usage:    "[flags] FILE",
//			Examples: []string{"count -limit 1MiB notes.txt"},
//			MinArgs:  1, MaxArgs: 1,
//			Setup: func(f *cli.Flags) cli.Action {
//				var limit int64
//				f.Group("Input")
//				f.SizeVar(&limit, "limit", 0, "read at most `SIZE`")
//				return func(ctx context.Context, env *cli.Env, args []string) error { ... }
//			},
//		}
//	}
//
// Every command gets -threads, -json, -version and -h. The action's error becomes one line on
// standard error and the exit status: 2 for [Usagef], 128 plus the signal's number for a [Stop],
// otherwise 1. Package clitest runs a command inside a test.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/sys/sysmem"
)

// Exit statuses, besides those of a [Stop].
const (
	StatusOK      = 0
	StatusFailure = 1
	StatusUsage   = 2
)

// Any is the MaxArgs of a command that takes any number of arguments.
const Any = -1

// An Action does a command's work. args are the arguments that are not flags.
type Action func(ctx context.Context, env *Env, args []string) error

// A Command has either Setup or Subcommands.
type Command struct {
	Name     string
	Summary  string   // one sentence
	Usage    string   // what follows the name, such as "[flags] MODEL OUT"
	Details  string   // optional paragraphs for -h
	Examples []string // whole command lines

	MinArgs, MaxArgs int // how many arguments there may be besides flags

	Setup       func(*Flags) Action // called once for each run
	Subcommands []Command
}

// Main runs c as the process, with its arguments, streams and signals, and exits.
func Main(c Command) {
	sysmem.LimitArenas()
	tuneCollector()
	ctx := watchSignals(context.Background(), os.Stderr)
	os.Exit(c.Run(ctx, Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}, os.Args[1:]))
}

// Run runs c with args, which exclude its name, and returns the exit status.
// To act as a signal would, cancel ctx with a [Stop] as the cause.
func (c Command) Run(ctx context.Context, streams Streams, args []string) int {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	env := newEnv(ctx, cancel, c.Name, streams)
	err := c.dispatch(ctx, env, args)
	if failed, ok := errors.AsType[*outputError](context.Cause(ctx)); ok && err == nil {
		err = failed
	}
	return report(ctx, env, err)
}

func (c Command) dispatch(ctx context.Context, env *Env, args []string) (err error) {
	defer array.CatchDeviceError(&err)
	flags := newFlags()
	var action Action
	if c.Setup != nil {
		action = c.Setup(flags)
	}
	var help, version bool
	flags.Group("General")
	flags.IntVar(&env.Threads, "threads", 0, "compute on `N` threads (default: the CPUs this process may use)")
	flags.BoolVar(&env.JSON, "json", false, "print JSON Lines, and nothing else, on standard output")
	flags.BoolVar(&version, "version", false, "print the version")
	flags.BoolVar(&help, "help", false, "print this help")
	flags.Alias("h", "help")

	rest, err := flags.parse(args, action == nil)
	if err == nil && flags.after != nil {
		err = flags.after()
	}
	switch {
	case help:
		c.printHelp(env.Stdout, env.name, flags)
		return nil
	case err != nil:
		return err
	case version:
		return printVersion(env)
	case action == nil:
		return c.dispatchSubcommand(ctx, env, args[:len(args)-len(rest)], rest)
	case env.Threads < 0 || env.Threads > maxThreads:
		return Usagef("-threads must be from 1 to %d, not %d", maxThreads, env.Threads)
	case len(rest) < c.MinArgs:
		return Usagef("too few arguments: use %s %s", env.name, c.Usage)
	case c.MaxArgs != Any && len(rest) > c.MaxArgs:
		return Usagef("unexpected argument %q: if the shell made it from a pattern, put the pattern in quotes", rest[c.MaxArgs])
	}
	return action(ctx, env, rest)
}

// dispatchSubcommand hands the general flags that came before the subcommand's name on to it.
func (c Command) dispatchSubcommand(ctx context.Context, env *Env, general, rest []string) error {
	var names []string
	for _, sub := range c.Subcommands {
		if len(rest) > 0 && sub.Name == rest[0] {
			env.name += " " + sub.Name
			return sub.dispatch(ctx, env, append(general[:len(general):len(general)], rest[1:]...))
		}
		names = append(names, sub.Name)
	}
	switch {
	case len(rest) == 0:
		return Usagef("name a subcommand: %s", strings.Join(names, ", "))
	case rest[0] == "help":
		return c.dispatch(ctx, env, append(rest[1:len(rest):len(rest)], "-h"))
	}
	return Usagef("unknown subcommand %q: choose from %s", rest[0], strings.Join(names, ", "))
}

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef returns an error for wrong usage, which ends the command with status 2.
func Usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// Exit is an error that ends the command with this status and no message, for an action that has
// already said what went wrong.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// report prints err as one line and returns the exit status.
func report(ctx context.Context, env *Env, err error) int {
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	var (
		exit Exit
		stop Stop
	)
	switch {
	case err == nil:
		return StatusOK
	case errors.As(err, &exit):
		return int(exit)
	case errors.As(err, &stop):
		return int(stop)
	case errors.As(err, new(usageError)):
		fmt.Fprintf(env.Stderr, "%s: %s (see %s -h)\n", env.name, OneLine(err.Error()), env.name)
		return StatusUsage
	}
	fmt.Fprintf(env.Stderr, "%s: %s\n", env.name, OneLine(err.Error()))
	return StatusFailure
}
