package compat_test

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var listMode = flag.String("lists", "check", "check or update; scripts/update-baselines sets it")

// holdToList compares facts with a committed list. Each line is one promise, so a line that is
// gone is a break, and a new one is an addition.
func holdToList(t *testing.T, path string, facts []string) {
	t.Helper()
	slices.Sort(facts)
	facts = slices.Compact(facts)
	promised := strings.FieldsFunc(readFile(t, path), func(r rune) bool { return r == '\n' })
	gone := without(promised, facts)
	if silent := withoutUpgradeStep(gone, readFile(t, "../CHANGELOG.md")); len(silent) > 0 {
		t.Errorf("users' scripts rely on these lines of %s: keep them, or give the upgrade step in CHANGELOG.md:\n%s", path, strings.Join(silent, "\n"))
	}
	if changed := slices.Concat(gone, without(facts, promised)); len(changed) > 0 && *listMode == "check" {
		t.Errorf("%s differs in these; if that is meant, run scripts/update-baselines:\n%s", path, strings.Join(changed, "\n"))
	}
	if *listMode != "check" && !t.Failed() {
		check(t, os.WriteFile(path, []byte(strings.Join(facts, "\n")+"\n"), 0o666))
	}
}

// lastName finds the flag or the JSON field that a line of a list is about.
var lastName = regexp.MustCompile(`(-[\w-]+|\w+)(?:\[\])*(?::|$)`)

// withoutUpgradeStep returns the lines whose flag or field the changelog's unreleased part doesn't name.
func withoutUpgradeStep(lines []string, changelog string) []string {
	_, unreleased, _ := strings.Cut(changelog, "\n## Unreleased\n")
	unreleased, _, _ = strings.Cut(unreleased, "\n## ")
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		name := lastName.FindStringSubmatch(line)
		return name != nil && strings.Contains(unreleased, "`"+name[1]+"`")
	})
}

func TestABreakNeedsItsUpgradeStep(t *testing.T) {
	const changelog = "# Changelog\n\n## Unreleased\n\n`-val-every` and `ms` are gone.\n\n## 1\n\n`-seed` and `lr` are gone.\n"
	lines := []string{"train -val-every: integer", "train event=step .ms: number", "train -seed: integer", "train event=step .lr: number"}
	if got := withoutUpgradeStep(lines, changelog); !slices.Equal(got, lines[2:]) {
		t.Errorf("got %q", got)
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}
