package compat_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestFlags(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	commands, err := os.ReadDir("../cmd")
	check(t, err)
	var facts []string
	for _, command := range commands {
		if command.IsDir() {
			facts = append(facts, flagFacts(s, command.Name())...)
		}
	}
	holdToList(t, "testdata/flags.txt", facts)
}

var (
	helpFlag       = regexp.MustCompile(`(?m)^  (-[\w-]+)((?:, -[\w-]+)*)( \S)?`)
	helpSubcommand = regexp.MustCompile(`(?m)^  ([a-z][\w-]*)`)
	wantedValue    = regexp.MustCompile(`: want (.*) \(see `)
)

// flagFacts reads the flags of a command and its subcommands from their help, which lists them all.
func flagFacts(s *shell, command string) (facts []string) {
	help, _ := s.run(command + " -h")
	for _, match := range helpFlag.FindAllStringSubmatch(help, -1) {
		name, aliases, takesValue := match[1], match[2], match[3] != ""
		kinds := []string{"switch"}
		if takesValue {
			kinds = valueKinds(s, command, name)
		}
		for _, kind := range kinds {
			facts = append(facts, command+" "+name+": "+kind)
		}
		for _, alias := range strings.Split(aliases, ", ")[1:] {
			facts = append(facts, command+" "+name+": alias "+alias)
		}
	}
	_, subcommands, _ := strings.Cut(help, "\nSubcommands:\n")
	subcommands, _, _ = strings.Cut(subcommands, "\n\n")
	for _, match := range helpSubcommand.FindAllStringSubmatch(subcommands, -1) {
		facts = append(facts, flagFacts(s, command+" "+match[1])...)
	}
	return facts
}

// valueKinds gives a flag a value that only text accepts, and reads what the refusal asks for.
func valueKinds(s *shell, command, name string) []string {
	_, stderr, status := s.try(command + " " + name + "=? -version")
	if status == 0 || name == "-config" { // which is read at once
		return []string{"text"}
	}
	if match := wantedValue.FindStringSubmatch(stderr); match != nil {
		if name == "-device" {
			return []string{"choice cpu", "choice cuda", "choice cuda:N"}
		}
		if choices, ok := strings.CutPrefix(match[1], "one of "); ok {
			return strings.Split("choice "+strings.ReplaceAll(choices, ", ", ",choice "), ",")
		}
		for wording, kind := range map[string]string{
			"a whole number": "integer", "whole numbers": "integers", "a number": "number", "a time": "duration", "a size": "size",
		} {
			if strings.HasPrefix(match[1], wording) {
				return []string{kind}
			}
		}
	}
	s.t.Fatalf("teach this test the kind of value that this asks for: %s", stderr)
	return nil
}
