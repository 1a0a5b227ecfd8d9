package chat

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

// The limits of a template, and of one run of it.
const (
	maxSource = 256 << 10
	maxTime   = 3 * time.Second
	maxRange  = 100_000 // as in Jinja's sandbox
	// A template may write, or keep in one value, this many bytes and growth times the conversation's own.
	spareBytes = 4 << 20
	growth     = 16
	itemBytes  = 16 // what a list or dictionary is charged for each item
)

// A budget is what one run of a rewritten template may spend.
type budget struct {
	bytes, written int
	terms          int // the size of what the present tag has added together
	depth          int
	time, spent    time.Duration
	last           time.Time
}

type (
	arguments = []jinja.Value
	keywords  = map[string]jinja.Value
)

// define adds the functions that rewrite refers to.
func (b *budget) define(variables keywords) {
	b.last = time.Now()
	for name, function := range map[string]func(arguments, keywords) (jinja.Value, error){
		"__write": b.write, "__enter": b.enter, "__leave": b.leave, "__check": b.check, "__times": b.times, "__change": refuseChange,
		"__replace": b.replace, "__join": b.join, "__indent": b.indent, "__tojson": b.toJSON, "range": b.numbers,
		"__format": b.format, "__string": b.string, "__term": b.term,
	} {
		variables[name] = jinja.NewCallable(name, function)
	}
}

// argument returns one that is given by place or by name, or else an undefined value.
func argument(args arguments, named keywords, i int, name string) jinja.Value {
	if i < len(args) {
		return args[i]
	}
	return named[name]
}

// str is Python's.
func str(v jinja.Value) string {
	switch {
	case v.IsString():
		return v.AsString()
	case v.IsUndefined():
		return ""
	case v.IsFloat():
		return formatFloat(v.AsFloat())
	}
	return v.String()
}

// allow checks the time, and the size of a value that is about to be made.
func (b *budget) allow(size float64) error {
	now := time.Now()
	b.spent, b.last = b.spent+min(now.Sub(b.last), b.time/10), now // a pause of the process is not the template's fault
	if b.spent > b.time {
		return fmt.Errorf("it ran for longer than the limit of %v", b.time)
	}
	if size > float64(b.bytes) {
		return fmt.Errorf("it made more text than the limit of %d MiB", b.bytes>>20)
	}
	return nil
}

// sizeOf stops counting once it is past limit. A value that holds itself is past any.
func sizeOf(v jinja.Value, limit, depth int) int {
	size := itemBytes
	switch {
	case depth > maxNesting:
		return limit + 1
	case v.IsString():
		size += len(v.AsString())
	case v.IsList():
		for _, item := range v.AsList().Items {
			if size <= limit {
				size += sizeOf(item, limit-size, depth+1)
			}
		}
	case v.IsDict():
		for key, item := range v.AsDict().Data {
			if size <= limit {
				size += len(key) + sizeOf(item, limit-size, depth+1)
			}
		}
	}
	return size
}

func (b *budget) check(args arguments, _ keywords) (jinja.Value, error) {
	b.terms = 0
	return jinja.Undefined(), b.allow(float64(sizeOf(jinja.NewList(args), b.bytes, 0)))
}

func (b *budget) term(args arguments, _ keywords) (jinja.Value, error) {
	b.terms += sizeOf(args[0], b.bytes, 0)
	return args[0], b.allow(float64(b.terms))
}

func (b *budget) string(args arguments, _ keywords) (jinja.Value, error) {
	if err := b.allow(float64(sizeOf(args[0], b.bytes, 0))); err != nil {
		return jinja.None(), err
	}
	return jinja.NewString(str(args[0])), nil
}

var fieldPattern = regexp.MustCompile(`\{\d*\}`)

// format fills in {} and {0}.
func (b *budget) format(args arguments, _ keywords) (jinja.Value, error) {
	text, next := str(args[0]), 0
	fields := len(fieldPattern.FindAllStringIndex(text, -1))
	if err := b.allow(float64(fields) * float64(sizeOf(jinja.NewList(args[1:]), b.bytes, 0))); err != nil {
		return jinja.None(), err
	}
	return jinja.NewString(fieldPattern.ReplaceAllStringFunc(text, func(field string) string {
		i, err := strconv.Atoi(strings.Trim(field, "{}"))
		if err != nil {
			i, next = next, next+1
		}
		return str(args[1+i])
	})), nil
}

func (b *budget) write(args arguments, _ keywords) (jinja.Value, error) {
	if _, err := b.check(args, nil); err != nil {
		return jinja.None(), err
	}
	text := str(argument(args, nil, 0, ""))
	b.written += len(text)
	return jinja.NewString(text), b.allow(float64(b.written))
}

// enter starts a macro's body, and is given its parameters.
func (b *budget) enter(args arguments, _ keywords) (jinja.Value, error) {
	b.depth++
	if b.depth > maxNesting {
		return jinja.None(), fmt.Errorf("its macros call each other more than %d deep", maxNesting)
	}
	return b.check(args, nil)
}

func (b *budget) leave(arguments, keywords) (jinja.Value, error) {
	b.depth--
	return jinja.None(), nil
}

func refuseChange(arguments, keywords) (jinja.Value, error) {
	return jinja.None(), errors.New("it changes a list or a dictionary, which transformers does not allow either")
}

func (b *budget) numbers(args arguments, _ keywords) (jinja.Value, error) {
	start, stop, step := int64(0), args[0].AsInt(), int64(1)
	if len(args) > 1 {
		start, stop = stop, args[1].AsInt()
	}
	if len(args) > 2 {
		step = args[2].AsInt()
	}
	var items []jinja.Value
	for i := start; step >= 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRange {
			return jinja.None(), fmt.Errorf("it has a range of more than the limit of %d numbers", maxRange)
		}
		items = append(items, jinja.NewInt(i))
	}
	return jinja.NewList(items), b.allow(0)
}

func (b *budget) times(args arguments, _ keywords) (jinja.Value, error) {
	x, y := args[0], args[1]
	if y.IsString() {
		x, y = y, x
	}
	switch {
	case x.IsInt() && y.IsInt():
		return jinja.NewInt(x.AsInt() * y.AsInt()), nil
	case x.IsNumber() && y.IsNumber():
		return jinja.NewFloat(number(x) * number(y)), nil
	case !x.IsString() || !y.IsInt():
		return jinja.None(), errors.New("it multiplies what is not a number or a string")
	}
	if err := b.allow(float64(len(x.AsString())) * number(y)); err != nil {
		return jinja.None(), err
	}
	return jinja.NewString(strings.Repeat(x.AsString(), int(max(0, y.AsInt())))), nil
}

func number(v jinja.Value) float64 {
	if v.IsInt() {
		return float64(v.AsInt())
	}
	return v.AsFloat()
}

func (b *budget) replace(args arguments, named keywords) (jinja.Value, error) {
	text, old, with, count := str(args[0]), str(args[1]), str(args[2]), -1
	if given := argument(args, named, 3, "count"); given.IsInt() {
		count = int(given.AsInt())
	}
	if err := b.allow(float64(len(text)) + float64(strings.Count(text, old))*float64(len(with))); err != nil {
		return jinja.None(), err
	}
	return jinja.NewString(strings.Replace(text, old, with, count)), nil
}

func (b *budget) join(args arguments, named keywords) (jinja.Value, error) {
	if !args[0].IsList() {
		return jinja.NewString(str(args[0])), nil
	}
	separator, attribute := str(argument(args, named, 1, "d")), argument(args, named, 2, "attribute")
	var parts []string
	size := 0
	for _, item := range args[0].AsList().Items {
		if attribute.IsString() && item.IsDict() {
			item = item.AsDict().Data[attribute.AsString()]
		}
		size += sizeOf(item, b.bytes, 0) + len(separator)
		if err := b.allow(float64(size)); err != nil {
			return jinja.None(), err
		}
		parts = append(parts, str(item))
	}
	return jinja.NewString(strings.Join(parts, separator)), nil
}

// padding returns an indent that is given as a width or as a string.
func (b *budget) padding(width jinja.Value) (string, error) {
	if width.IsString() {
		return width.AsString(), nil
	}
	spaces, err := b.times(arguments{jinja.NewString(" "), width}, nil)
	return str(spaces), err
}

func (b *budget) indent(args arguments, named keywords) (jinja.Value, error) {
	width := argument(args, named, 1, "width")
	if width.IsUndefined() {
		width = jinja.NewInt(4)
	}
	pad, err := b.padding(width)
	if err != nil {
		return jinja.None(), err
	}
	lines := strings.Split(str(args[0]), "\n")
	if err := b.allow(float64(len(lines)) * float64(len(pad))); err != nil {
		return jinja.None(), err
	}
	first, blank := argument(args, named, 2, "first").IsTruthy(), argument(args, named, 3, "blank").IsTruthy()
	for i, line := range lines {
		if i == 0 && first || i > 0 && (blank || line != "") {
			lines[i] = pad + line
		}
	}
	return jinja.NewString(strings.Join(lines, "\n")), nil
}
