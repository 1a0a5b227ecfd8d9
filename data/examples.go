package data

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/rowset"
)

// Examples is conversations as token ids, with a mark on those to train on. [OpenAny] makes it.
// The ids stay on disk, and an example takes 24 bytes of memory. It is safe for concurrent use.
type Examples struct {
	corpus      *Corpus // it has no tokens, but knows the sources and closes the store
	store       *store
	index       []entry
	fingerprint string
	template    string
	endIDs      []int32
	owner       bool // it is not a part of another
}

// An example's ids are stored in four bytes each, with the highest bit set on those that are trained.
const (
	storedWidth = 4
	trainedBit  = math.MinInt32
)

// An entry describes a stored example.
type entry struct {
	offset                  int64
	length, prompt, trained int32
	need                    int32 // the place of its last trained id, and so the inputs that it takes in a row
}

// An Example is one conversation as a model sees it.
type Example struct {
	IDs     []int32
	Trained []bool // for each id, whether predicting it is part of the loss
	Prompt  int    // IDs[:Prompt] is what its first trained answer is generated from; 0 if it has no answer
}

// Len returns the number of examples. Each has a token to train on.
func (e *Examples) Len() int { return len(e.index) }

// Fingerprint returns a short checksum of every example's ids and marks. It never equals a corpus's.
func (e *Examples) Fingerprint() string { return e.fingerprint }

// Sources is [Corpus.Sources]. Documents counts examples, and SkippedRecords those with no answer.
func (e *Examples) Sources() []Source { return e.corpus.Sources() }

// Skipped is [Corpus.Skipped].
func (e *Examples) Skipped() []Skip { return e.corpus.Skipped() }

// Files is [Corpus.Files].
func (e *Examples) Files() []string { return e.corpus.Files() }

// Template returns the source of the chat template, and the ids that end an answer in it, its own first.
// Keep both with the trained model. They are empty if no example went through a template.
func (e *Examples) Template() (source string, endIDs []int32) {
	return e.template, slices.Clone(e.endIDs)
}

// Close releases the scratch file, after which neither e nor its parts may be used. On a part it does nothing.
func (e *Examples) Close() error {
	if !e.owner {
		return nil
	}
	return e.corpus.Close()
}

// At returns example i, which must be from 0 to e.Len()-1.
func (e *Examples) At(i int) (Example, error) {
	at := e.index[i]
	ids, err := e.read(at, at.length)
	example := Example{ids, make([]bool, len(ids)), int(at.prompt)}
	for j, id := range ids {
		example.IDs[j], example.Trained[j] = id&^trainedBit, id < 0
	}
	return example, err
}

// read returns the first n ids of an example, with their marks.
func (e *Examples) read(at entry, n int32) ([]int32, error) {
	raw, ids := make([]byte, int(n)*storedWidth), make([]int32, n)
	if got, err := e.store.ReadAt(raw, at.offset); got < len(raw) {
		return nil, fmt.Errorf("can't read the examples' scratch file: %w", disk.Cause(err))
	}
	tokenfile.Decode(ids, raw, storedWidth)
	return ids, nil
}

// HoldOut sets n examples apart for validation, drawn from all over. The choice depends only on n
// and e.Len(), and both parts keep their order. It panics unless 0 ≤ n ≤ e.Len().
func (e *Examples) HoldOut(n int) (training, validation *Examples) {
	if n < 0 || n > e.Len() {
		panic(fmt.Sprintf("data: can't hold out %d of %d examples", n, e.Len()))
	}
	held := make([]bool, e.Len())
	for i := range int64(n) {
		held[rowset.Shuffle(0, int64(e.Len()), i)] = true
	}
	part := func(sign string, size int, wanted bool) *Examples {
		p := *e
		p.index, p.fingerprint, p.owner = make([]entry, 0, size), fmt.Sprintf("%s[%s%d]", e.fingerprint, sign, n), false
		for i, at := range e.index {
			if held[i] == wanted {
				p.index = append(p.index, at)
			}
		}
		return &p
	}
	return part("-", e.Len()-n, false), part("+", n, true)
}

// longest returns the shortest row in which no example is cut.
func (e *Examples) longest() (seq int) {
	for _, at := range e.index {
		seq = max(seq, int(at.need))
	}
	return seq
}

// Seq suggests a length for rows, of at most limit: a multiple of 64 that cuts no example, and
// is up to three such steps longer if that saves much padding.
func (e *Examples) Seq(limit int) int {
	const (
		step, tries = 64, 4
		worthwhile  = 0.97 // of the positions that a shorter row takes in all
	)
	shortest := max(1, (e.longest()+step-1)/step) * step
	if shortest >= limit {
		return limit
	}
	sizes := make([]int32, e.Len())
	for i, at := range e.index {
		sizes[i] = at.need
	}
	best, least := shortest, math.Inf(1)
	for seq := shortest; seq < shortest+tries*step && seq <= limit; seq += step {
		if positions := float64(seq) * float64(rowset.Pack(sizes, seq, 0).Len()); positions < worthwhile*least {
			best, least = seq, positions
		}
	}
	return best
}
