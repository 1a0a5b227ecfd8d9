package dataflags

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
)

var formatNames = map[data.Format]string{
	data.Text: "text", data.JSONLines: "JSON Lines", data.JSON: "JSON", data.CSV: "CSV", data.Parquet: "Parquet", data.Tokens: "token",
}

// Describe returns short phrases for what was read, such as "2 CSV files, 1,100 records", and for
// what was skipped, which is "" if nothing was.
func Describe(corpus Data) (read, skipped string) {
	var (
		formats        []data.Format
		files          = map[data.Format]int64{}
		parts          []string
		records, nulls int64
		split          data.Split
	)
	for _, s := range corpus.Sources() {
		if s.Path == "-" {
			parts = append(parts, formatNames[s.Format]+" data on standard input")
		} else {
			if files[s.Format] == 0 {
				formats = append(formats, s.Format)
			}
			files[s.Format]++
		}
		if s.Format != data.Text {
			records += s.Documents
		}
		nulls, split = nulls+s.SkippedRecords, cmp.Or(split, s.Split)
	}
	for _, format := range formats {
		parts = append(parts, count(files[format], formatNames[format]+" file"))
	}
	read = english.WordSeries(parts, "and")
	if split != "" {
		read += fmt.Sprintf(" of the %s split", split)
	}
	if records > 0 {
		read += ", " + count(records, "record")
	}
	lacking := "text"
	if _, ok := corpus.(*data.Examples); ok {
		lacking = "answer"
	}
	return read, describeSkips(corpus.Skipped(), nulls, lacking)
}

// NoteSkips says what was read and what was not, if anything was skipped. It is for commands that
// otherwise say nothing of their data.
func NoteSkips(env *cli.Env, corpus Data) {
	if read, skipped := Describe(corpus); skipped != "" {
		env.Notef("read %s; skipped %s", read, skipped)
	}
}

// describeSkips names a few of the skipped files, covering every reason first.
func describeSkips(skips []data.Skip, nulls int64, lacking string) string {
	const named = 4
	var (
		parts, others []string
		seen          []data.Skip
	)
	if nulls > 0 {
		parts = append(parts, count(nulls, "record")+" with no "+lacking)
	}
	for _, s := range skips {
		phrase := cli.OneLine(fmt.Sprintf("%s (%s)", filepath.ToSlash(s.Path), s.What))
		if kind := (data.Skip{Reason: s.Reason, Split: s.Split}); !slices.Contains(seen, kind) {
			parts, seen = append(parts, phrase), append(seen, kind)
		} else {
			others = append(others, phrase)
		}
	}
	more := min(len(others), max(0, named-len(parts)))
	parts = append(parts, others[:more]...)
	if more < len(others) {
		parts = append(parts, humanize.Comma(int64(len(others)-more))+" more")
	}
	return english.WordSeries(parts, "and")
}

func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}
