package arch

import (
	"fmt"
	"strings"
)

// A Table lists architectures, each by the zero value of its Config.
type Table []Config

// Names lists what [Table.Named] knows.
func (t Table) Names() []string {
	var names []string
	for _, entry := range t {
		for _, preset := range entry.Presets() {
			names = append(names, preset.Name)
		}
	}
	return names
}

// Named returns the recipe of a preset.
func (t Table) Named(name string) (Recipe, error) {
	for _, entry := range t {
		for _, preset := range entry.Presets() {
			if preset.Name == name {
				return NewRecipe(preset.Config), nil
			}
		}
	}
	return Recipe{}, fmt.Errorf("there is no kind of model called %q: choose from %s", name, strings.Join(t.Names(), ", "))
}

// Having returns the entries that implement one of the optional interfaces.
func Having[T Config](t Table) []T {
	var entries []T
	for _, entry := range t {
		if able, ok := entry.(T); ok {
			entries = append(entries, able)
		}
	}
	return entries
}

// Titles names the entries that implement T, for a message.
func Titles[T Config](t Table) string {
	var titles []string
	for _, entry := range Having[T](t) {
		titles = append(titles, entry.Title())
	}
	return joinWords(titles)
}

// joinWords gives "a, b and c".
func joinWords(words []string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " and " + words[last]
}
