package cli

import (
	"flag"
	"io"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Flags is a command's flags. To the flag package it adds titled groups in the order declared,
// aliases, and flags after arguments. As there, a word in back quotes in the usage text names the
// value, and help shows a default that is not zero.
type Flags struct {
	set     *flag.FlagSet // its values are the options, under their aliases too
	group   string
	options []*option
	after   func() error
	unread  int // the arguments that follow the last flag parsed
}

// option is the flag.Value of a declared flag. It records being set.
type option struct {
	flag.Flag
	flags   *Flags
	group   string
	aliases []string
	given   bool
}

func (o *option) String() string { return o.Value.String() }

func (o *option) Set(text string) error {
	o.given, o.flags.unread = true, o.flags.set.NArg()
	return o.Value.Set(text)
}

func (o *option) IsBoolFlag() bool {
	b, ok := o.Value.(interface{ IsBoolFlag() bool })
	return ok && b.IsBoolFlag()
}

func newFlags() *Flags {
	set := flag.NewFlagSet("", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.Usage = func() {}
	return &Flags{set: set, group: "Flags"}
}

// Group puts the flags declared from now on under this title, which may have been used before.
func (f *Flags) Group(title string) { f.group = title }

// Var declares a flag of any type. Its present value is the default.
func (f *Flags) Var(value flag.Value, name, usage string) {
	o := &option{Flag: flag.Flag{Name: name, Usage: usage, Value: value, DefValue: value.String()}, flags: f, group: f.group}
	f.set.Var(o, name, usage)
	f.options = append(f.options, o)
}

// Alias gives the flag called name a second name.
func (f *Flags) Alias(alias, name string) {
	o := f.lookup(name)
	f.set.Var(o, alias, o.Usage)
	o.aliases = append(o.aliases, alias)
}

// Given reports whether the command line set the flag, under any of its names.
func (f *Flags) Given(name string) bool { return f.lookup(name).given }

// GivenNames returns the main names of the flags that the command line set, in the order declared.
func (f *Flags) GivenNames() []string {
	var names []string
	for _, o := range f.options {
		if o.given {
			names = append(names, o.Name)
		}
	}
	return names
}

// AfterParsing has fn called between reading the command line and using it.
func (f *Flags) AfterParsing(fn func() error) { f.after = fn }

// Find returns the main name of a flag, and whether it may be repeated.
func (f *Flags) Find(name string) (main string, repeats bool, err error) {
	if f.set.Lookup(name) == nil {
		return "", false, f.unknown(name)
	}
	o := f.lookup(name)
	_, repeats = o.Value.(value[[]string])
	return o.Name, repeats, nil
}

// Set gives a flag a value, as the command line would.
func (f *Flags) Set(name, text string) error { return f.lookup(name).Set(text) }

func (f *Flags) lookup(name string) *option {
	found := f.set.Lookup(name)
	if found == nil {
		panic("cli: flag -" + name + " is not declared")
	}
	return found.Value.(*option)
}

// parse sets the flags and returns the other arguments. "--" ends the flags, and with
// stopAtArgument so does the first argument.
func (f *Flags) parse(args []string, stopAtArgument bool) ([]string, error) {
	var rest []string
	for {
		f.unread = len(args)
		if err := f.set.Parse(args); err != nil {
			return nil, f.explain(err)
		}
		args = f.set.Args()
		ended := len(args) < f.unread // Parse dropped a "--" that was no flag's value
		if ended || stopAtArgument || len(args) == 0 {
			return append(rest, args...), nil
		}
		rest, args = append(rest, args[0]), args[1:]
	}
}

// explain makes a parse error wrong usage.
func (f *Flags) explain(err error) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return usageError{err}
	}
	return f.unknown(name)
}

// unknown suggests the nearest name.
func (f *Flags) unknown(name string) error {
	best, least := "", min(3, (len(name)+1)/2)
	for _, o := range f.options {
		if d := levenshtein.ComputeDistance(name, o.Name); d < least {
			best, least = o.Name, d
		}
	}
	if best != "" {
		return Usagef("unknown flag -%s: did you mean -%s?", name, best)
	}
	return Usagef("unknown flag -%s", name)
}
