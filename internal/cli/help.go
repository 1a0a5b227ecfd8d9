package cli

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	helpWidth  = 80
	helpIndent = 26 // where the descriptions start
)

func (c Command) printHelp(w io.Writer, name string, flags *Flags) {
	var b strings.Builder
	usage := "[flags]"
	if len(c.Subcommands) > 0 {
		usage = "SUBCOMMAND [flags]"
	}
	fmt.Fprintf(&b, "%s\n\nUsage: %s %s\n", wrap(c.Summary, 0, helpWidth), name, cmp.Or(c.Usage, usage))
	if c.Details != "" {
		for paragraph := range strings.SplitSeq(c.Details, "\n\n") {
			fmt.Fprintf(&b, "\n%s\n", wrap(paragraph, 0, helpWidth))
		}
	}
	if len(c.Examples) > 0 {
		fmt.Fprintf(&b, "\nExamples:\n  %s\n", strings.Join(c.Examples, "\n  "))
	}
	if len(c.Subcommands) > 0 {
		b.WriteString("\nSubcommands:\n")
		for _, sub := range c.Subcommands {
			writeEntry(&b, sub.Name, sub.Summary)
		}
	}
	var titles []string
	for _, o := range flags.options {
		if !slices.Contains(titles, o.group) {
			titles = append(titles, o.group)
		}
	}
	for _, title := range titles {
		fmt.Fprintf(&b, "\n%s:\n", title)
		for _, o := range flags.options {
			if o.group == title {
				term, text := o.describe()
				writeEntry(&b, term, text)
			}
		}
	}
	fmt.Fprint(w, b.String())
}

func (o *option) describe() (term, text string) {
	placeholder, text := flag.UnquoteUsage(&o.Flag)
	term = "-" + strings.Join(append([]string{o.Name}, o.aliases...), ", -")
	if !o.IsBoolFlag() {
		term += " " + strings.ToUpper(placeholder)
	}
	if !slices.Contains([]string{"", "0", "0s", "0 B", "false"}, o.DefValue) {
		text += " (default: " + o.DefValue + ")"
	}
	return term, text
}

func writeEntry(b *strings.Builder, term, text string) {
	if len(term)+4 > helpIndent {
		fmt.Fprintf(b, "  %s\n", term)
		term = ""
	}
	fmt.Fprintf(b, "  %-*s%s\n", helpIndent-2, term, wrap(text, helpIndent, helpWidth))
}

// wrap fills lines that start at column indent, where the caller has already put the first.
func wrap(text string, indent, width int) string {
	var b strings.Builder
	column := indent
	for i, word := range strings.Fields(text) {
		switch {
		case i == 0:
		case column+1+len(word) > width:
			b.WriteString("\n" + strings.Repeat(" ", indent))
			column = indent
		default:
			b.WriteByte(' ')
			column++
		}
		b.WriteString(word)
		column += len(word)
	}
	return b.String()
}

// Fit breaks the lines of text that are wider than columns between words. Each line starts with a label
// of indent bytes, and goes on under the label's end. With 0 columns, as in a pipe, nothing changes.
func Fit(text string, indent, columns int) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if columns > indent && len(line) > columns {
			lines[i] = line[:indent] + wrap(line[indent:], indent, columns)
		}
	}
	return strings.Join(lines, "\n")
}
