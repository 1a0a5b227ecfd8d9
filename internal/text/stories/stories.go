// Package stories makes the text that train learns from when it is given none: short stories in a
// few hundred plain words, so that a tiny model picks up spelling and phrases within a minute.
package stories

import (
	"math/rand/v2"
	"strings"
)

// Text returns the default text, about 300 kB.
func Text() string { return Generate(1, 300_000) }

// Generate returns whole stories, at least size bytes of them, each followed by a blank line.
// A seed gives the same text on every machine, and a saved run depends on that.
func Generate(seed uint64, size int) string {
	w := writer{random: rand.NewPCG(seed, 0), words: vocabulary()}
	for w.text.Len() < size {
		w.story()
	}
	return w.text.String()
}

type writer struct {
	random *rand.PCG
	words  map[string][]string
	cast   map[string]string // the choices that hold for a whole story
	text   strings.Builder
}

// pick uses the generator's own output, which is fixed; the methods of rand.Rand may change.
func (w *writer) pick(choices []string) string {
	return choices[w.random.Uint64()%uint64(len(choices))]
}

func (w *writer) story() {
	w.cast = map[string]string{}
	for _, role := range []string{"hero", "friend", "animal", "thing", "place", "food"} {
		w.cast[role] = w.pick(w.words[role])
	}
	w.cast["she"], w.cast["her"] = "she", "her"
	if name, isBoy := strings.CutSuffix(w.cast["hero"], "+"); isBoy {
		w.cast["hero"], w.cast["she"], w.cast["her"] = name, "he", "his"
	}
	for i, beat := range strings.Fields(w.pick(w.words["plot"])) {
		if i > 0 {
			w.text.WriteByte(' ')
		}
		sentence := w.expand("{" + beat + "}")
		w.text.WriteString(strings.ToUpper(sentence[:1]) + sentence[1:])
	}
	w.text.WriteString("\n\n")
}

// expand replaces each {name} with the story's choice, or else with a fresh one.
func (w *writer) expand(template string) string {
	before, rest, found := strings.Cut(template, "{")
	if !found {
		return template
	}
	name, after, _ := strings.Cut(rest, "}")
	choice, ok := w.cast[name]
	if !ok {
		choice = w.expand(w.pick(w.words[name]))
	}
	return before + choice + w.expand(after)
}
