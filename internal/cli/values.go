package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// value is a flag.Value over a variable of any type.
type value[T any] struct {
	target *T
	parse  func(string) (T, error)
	format func(T) string
	want   string // what a valid text is, for the error
}

func (v value[T]) String() string {
	if v.format != nil {
		return v.format(*v.target)
	}
	return fmt.Sprint(*v.target)
}

func (v value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err != nil {
		return errors.New("want " + v.want)
	}
	*v.target = parsed
	return nil
}

func (v value[T]) IsBoolFlag() bool {
	_, ok := any(v.target).(*bool)
	return ok
}

var errInvalid = errors.New("invalid value")

// StringVar declares a flag of text.
func (f *Flags) StringVar(p *string, name, initial, usage string) {
	*p = initial
	f.Var(value[string]{target: p, parse: func(s string) (string, error) { return s, nil }}, name, usage)
}

// StringsVar declares a flag that may be repeated, each time adding to *p.
func (f *Flags) StringsVar(p *[]string, name, usage string) {
	f.Var(value[[]string]{
		target: p,
		parse:  func(s string) ([]string, error) { return append(*p, s), nil },
		format: func(all []string) string { return strings.Join(all, ", ") },
	}, name, usage)
}

// ChoiceVar declares a flag that takes one of choices, which help lists.
func (f *Flags) ChoiceVar(p *string, name, initial string, choices []string, usage string) {
	*p = initial
	list := strings.Join(choices, ", ")
	f.Var(value[string]{target: p, want: "one of " + list, parse: func(s string) (string, error) {
		if !slices.Contains(choices, s) {
			return "", errInvalid
		}
		return s, nil
	}}, name, usage+": "+list)
}

// BoolVar declares a flag that takes no value, or one as in -name=false.
func (f *Flags) BoolVar(p *bool, name string, initial bool, usage string) {
	*p = initial
	f.Var(value[bool]{target: p, parse: strconv.ParseBool, want: "true or false"}, name, usage)
}

// IntVar declares a flag of a whole number.
func (f *Flags) IntVar(p *int, name string, initial int, usage string) {
	*p = initial
	f.Var(value[int]{target: p, parse: strconv.Atoi, want: "a whole number"}, name, usage)
}

// CountVar declares a flag of a whole number that is at least least. The default is exempt.
func (f *Flags) CountVar(p *int, name string, initial, least int, usage string) {
	*p = initial
	want := fmt.Sprintf("a whole number, %d or more", least)
	f.Var(value[int]{target: p, want: want, parse: func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if n < least {
			return 0, errInvalid
		}
		return n, err
	}}, name, usage)
}

// Uint64Var declares a flag such as a seed.
func (f *Flags) Uint64Var(p *uint64, name string, initial uint64, usage string) {
	*p = initial
	parse := func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) }
	f.Var(value[uint64]{target: p, parse: parse, want: "a whole number, 0 or more"}, name, usage)
}

// Float64Var declares a flag of a finite number.
func (f *Flags) Float64Var(p *float64, name string, initial float64, usage string) {
	*p = initial
	f.Var(value[float64]{target: p, want: "a number", parse: func(s string) (float64, error) {
		x, err := strconv.ParseFloat(s, 64)
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return 0, errInvalid
		}
		return x, err
	}}, name, usage)
}

// DurationVar declares a flag of a length of time, which is not negative.
func (f *Flags) DurationVar(p *time.Duration, name string, initial time.Duration, usage string) {
	*p = initial
	f.Var(value[time.Duration]{target: p, want: "a time such as 90s, 10m or 1h30m", parse: func(s string) (time.Duration, error) {
		d, err := time.ParseDuration(s)
		if d < 0 {
			return 0, errInvalid
		}
		return d, err
	}}, name, usage)
}

// SizeVar declares a flag of a number of bytes, such as 768MiB or 1.5GB.
func (f *Flags) SizeVar(p *int64, name string, initial int64, usage string) {
	*p = initial
	f.Var(value[int64]{target: p, format: FormatSize, want: "a size such as 768MiB or 2GiB", parse: func(s string) (int64, error) {
		n, err := humanize.ParseBytes(s)
		if n > math.MaxInt64 {
			return 0, errInvalid
		}
		return int64(n), err
	}}, name, usage)
}

// FormatSize shows a number of bytes for people, as in "768 MiB" or "2.15 GiB".
func FormatSize(bytes int64) string {
	number, unit, _ := strings.Cut(humanize.IBytesN(uint64(max(bytes, 0)), 3), " ")
	if strings.Contains(number, ".") { // 1 GiB, not 1.00 GiB
		number = strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
	}
	return number + " " + unit
}
