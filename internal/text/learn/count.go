package learn

import (
	"math/rand/v2"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/pretoken"
)

const (
	// The cost of the words, and so the memory, has a budget. A larger vocabulary needs more words to choose from.
	budgetPerToken       = 512
	minBudget, maxBudget = 4 << 20, 64 << 20
	// maxWord is where a longer word is cut, so that no token is longer.
	maxWord = 255
	// jobBytes is how much text one goroutine counts at a time.
	jobBytes = 256 << 10
	// maxJobs bounds those under way. Adding up their counts could not keep pace with more.
	maxJobs = 8
)

// A Counter counts words in parallel. Jobs are added up in order, so the result is the same for any number of threads.
type Counter struct {
	splitter        *pretoken.Splitter
	literal         bool
	threads, budget int
	chance          *rand.Rand

	pieces []string      // the next job
	size   int           // of pieces
	jobs   []chan []word // under way, oldest first
	words  Words
}

// NewCounter returns an empty counter, for a vocabulary of size tokens. With literal, the spelling of end-of-text is ordinary text.
func NewCounter(size, threads int, literal bool) *Counter {
	splitter, _ := pretoken.NewSplitter([]hftokenizer.Step{ // it knows these steps
		{Type: "Split", Pattern: hftokenizer.Pattern{Regex: hftokenizer.Qwen2Pattern}, Behavior: "Isolated"}, {Type: "ByteLevel"},
	})
	budget := min(max(size*budgetPerToken, minBudget), maxBudget)
	return &Counter{splitter: splitter, literal: literal, threads: min(threads, maxJobs), budget: budget, chance: rand.New(rand.NewPCG(1, 1))}
}

// Add counts a document, or a piece of one that was cut where [Blank] allows.
func (c *Counter) Add(text string) {
	c.pieces, c.size = append(c.pieces, text), c.size+len(text)
	if c.size >= jobBytes {
		c.launch()
	}
}

// Words ends the counting.
func (c *Counter) Words() *Words {
	c.launch()
	for len(c.jobs) > 0 {
		c.addOldest()
	}
	return &c.words
}

func (c *Counter) launch() {
	pieces, result := c.pieces, make(chan []word, 1)
	long := c.size > 4*jobBytes // such jobs don't pile up, for the memory they take
	c.pieces, c.size, c.jobs = nil, 0, append(c.jobs, result)
	go func() { result <- c.count(pieces) }()
	for len(c.jobs) > 0 && (long || len(c.jobs) >= c.threads) {
		c.addOldest()
	}
}

func (c *Counter) count(pieces []string) []word {
	words := Words{index: make(map[string]int32, jobBytes/32)}
	split := c.splitter.Into(func(text string) {
		for ; len(text) > maxWord; text = text[maxWord:] {
			words.add(text[:maxWord], 1)
		}
		words.add(text, 1)
	})
	for _, rest := range pieces {
		for rest != "" {
			text := rest
			if rest = ""; !c.literal {
				text, rest, _ = strings.Cut(text, hftokenizer.EndOfText)
			}
			if text != "" {
				split(text)
			}
		}
	}
	return words.list
}

func (c *Counter) addOldest() {
	for _, w := range <-c.jobs[0] {
		if c.words.add(w.text, w.count); c.words.cost > c.budget {
			c.words.thin(c.budget*3/4, c.chance)
		}
	}
	c.jobs = c.jobs[1:]
}
