package learn

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// wordCost is what a word takes beyond its bytes, in units of the memory that merging one byte takes.
const wordCost = 4

// Words are the distinct words of a text and their counts, in order of first sight.
type Words struct {
	list  []word
	index map[string]int32
	cost  int   // of list
	floor int64 // the count below which words were last sampled, or 0
}

type word struct {
	text  string
	count int64
}

// Sampled reports whether there were too many rare words to keep them all.
func (w *Words) Sampled() bool { return w.floor > 0 }

// Empty reports whether there was no text.
func (w *Words) Empty() bool { return len(w.list) == 0 }

func (w *Words) add(text string, count int64) {
	if i, ok := w.index[text]; ok {
		w.list[i].count += count
		return
	}
	if w.index == nil {
		w.index = map[string]int32{}
	}
	text = strings.Clone(text) // or it would keep its whole document
	w.index[text] = int32(len(w.list))
	w.list = append(w.list, word{text, count})
	w.cost += len(text) + wordCost
}

// thin samples the rare words until they cost at most limit. One that is below the floor stays with a chance of
// count/floor, and then counts as floor. Merely dropping them would slight the pairs that are spread over many rare words.
func (w *Words) thin(limit int, chance *rand.Rand) {
	for w.cost > limit {
		w.floor += max(1, w.floor/16)
		for w.expectedCost() > limit {
			w.floor += max(1, w.floor/16)
		}
		for i := range w.list {
			if rare := &w.list[i]; rare.count < w.floor {
				if chance.Int64N(w.floor) < rare.count {
					rare.count = w.floor
				} else {
					rare.count, w.cost = 0, w.cost-len(rare.text)-wordCost
				}
			}
		}
		w.list = slices.DeleteFunc(w.list, func(dropped word) bool { return dropped.count == 0 })
		w.floor -= w.floor / 8 // so that it rises only as far as it must
	}
	clear(w.index)
	for i, kept := range w.list {
		w.index[kept.text] = int32(i)
	}
}

// expectedCost is the mean of what sampling at the present floor would leave.
func (w *Words) expectedCost() int {
	var sum int64
	for _, each := range w.list {
		sum += min(each.count, w.floor) * int64(len(each.text)+wordCost)
	}
	return int(sum / w.floor)
}
