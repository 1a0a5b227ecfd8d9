package compat_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var listMode = flag.String("lists", "check", "check, update or update-with-breaks; scripts/update-baselines sets it")

// holdToList compares facts with a committed list. Each line is one promise, so a line that is
// gone is a break, and a new one is an addition.
func holdToList(t *testing.T, path string, facts []string) {
	t.Helper()
	slices.Sort(facts)
	facts = slices.Compact(facts)
	promised := strings.FieldsFunc(readFile(t, path), func(r rune) bool { return r == '\n' })
	if gone := without(promised, facts); len(gone) > 0 && *listMode != "update-with-breaks" {
		t.Errorf("users' scripts rely on these lines of %s, which no longer hold:\n%s", path, strings.Join(gone, "\n"))
	}
	if added := without(facts, promised); len(added) > 0 && *listMode == "check" {
		t.Errorf("%s lacks these; if they are to stay for ever, run scripts/update-baselines:\n%s", path, strings.Join(added, "\n"))
	}
	if *listMode != "check" && !t.Failed() {
		check(t, os.WriteFile(path, []byte(strings.Join(facts, "\n")+"\n"), 0o666))
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
