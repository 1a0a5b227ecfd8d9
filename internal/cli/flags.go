package cli

import (
	"flag"
	"slices"
	"strings"
)

// Flags is a command's flags. Unlike the flag package it keeps them in titled groups in the order
// declared, knows aliases, and accepts flags after arguments too. As there, a word in back quotes
// in the usage text names the value, and help shows a default that is not zero.
type Flags struct {
	group   string
	options []*option
	byName  map[string]*option // aliases too
}

type option struct {
	flag.Flag
	group   string
	aliases []string
	given   bool
}

func newFlags() *Flags { return &Flags{group: "Flags", byName: map[string]*option{}} }

// Group puts the flags declared from now on under this title, which may have been used before.
func (f *Flags) Group(title string) { f.group = title }

// Var declares a flag of any type. Its present value is the default.
func (f *Flags) Var(value flag.Value, name, usage string) {
	o := &option{Flag: flag.Flag{Name: name, Usage: usage, Value: value, DefValue: value.String()}, group: f.group}
	f.register(name, o)
	f.options = append(f.options, o)
}

// Alias gives the flag called name a second name.
func (f *Flags) Alias(alias, name string) {
	o := f.lookup(name)
	f.register(alias, o)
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

func (f *Flags) register(name string, o *option) {
	if f.byName[name] != nil {
		panic("cli: flag -" + name + " is declared twice")
	}
	f.byName[name] = o
}

func (f *Flags) lookup(name string) *option {
	o := f.byName[name]
	if o == nil {
		panic("cli: flag -" + name + " is not declared")
	}
	return o
}

func (o *option) isBool() bool {
	b, ok := o.Value.(interface{ IsBoolFlag() bool })
	return ok && b.IsBoolFlag()
}

// parse sets the flags and returns the other arguments. "--" ends the flags, and with
// stopAtArgument so does the first argument.
func (f *Flags) parse(args []string, stopAtArgument bool) ([]string, error) {
	var rest []string
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch {
		case arg == "--":
			return append(rest, args[i+1:]...), nil
		case len(arg) < 2 || arg[0] != '-':
			if stopAtArgument {
				return args[i:], nil
			}
			rest = append(rest, arg)
			continue
		}
		name, text, attached := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
		o := f.byName[name]
		switch {
		case o == nil:
			return nil, f.unknown(name)
		case attached:
		case o.isBool():
			text = "true"
		case i+1 == len(args):
			return nil, Usagef("-%s needs a value", name)
		default:
			i++
			text = args[i]
		}
		if err := o.Value.Set(text); err != nil {
			return nil, Usagef("-%s %q: %w", name, text, err)
		}
		o.given = true
	}
	return rest, nil
}

func (f *Flags) unknown(name string) error {
	const longestName = 40
	best, least := "", min(3, (len(name)+1)/2)
	for _, o := range f.options {
		if len(name) > longestName {
			break
		}
		if d := editDistance(name, o.Name); d < least {
			best, least = o.Name, d
		}
	}
	if best != "" {
		return Usagef("unknown flag -%s: did you mean -%s?", name, best)
	}
	return Usagef("unknown flag -%s", name)
}

// editDistance is the Levenshtein distance.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		above := slices.Clone(row)
		row[0] = i + 1
		for j := range len(b) {
			replace := above[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, above[j+1]+1, row[j]+1)
		}
	}
	return row[len(b)]
}
