package data

import "slices"

// A Source is a file or stream that [Open] read.
type Source struct {
	Path   string // "-" for standard input
	Format Format // never Auto
	Split  Split  // "" unless it is in a folder or glob that has splits

	// Tokenizer is the name of the one that a token file records, or "".
	Tokenizer string

	Documents int64 // those that are not empty; 0 for token files
	Tokens    int64
	LargestID int64

	// OwnSeparators counts documents whose own end-of-text marker, at their start or end, took the
	// place of the separator that would have stood beside it.
	OwnSeparators int64
	// SkippedRecords counts records whose text is null, or an empty cell.
	SkippedRecords int64
}

// A Skip is a file or folder that [Open] came upon and did not read.
type Skip struct {
	Path   string
	Reason SkipReason
	Split  Split  // the one that it belongs to, for SkipOtherSplit
	What   string // a short phrase for people, such as "the test split"
}

// SkipReason says why a file was not read.
type SkipReason string

// The reasons for a [Skip].
const (
	SkipNotData    SkipReason = "not data"     // such as an image or a broken link
	SkipMetadata   SkipReason = "metadata"     // a data set's card, licence or description
	SkipOtherSplit SkipReason = "other split"  // not of [Options.Split]
	SkipModel      SkipReason = "run or model" // the folder of a run or a model, or a trace or log of train
	SkipExcluded   SkipReason = "excluded"     // by [Options.Exclude]
	SkipDuplicate  SkipReason = "duplicate"    // what it holds is read from another file
)

// A Split is a part of a data set, which the names of its files or folders show.
type Split string

// The splits that [Open] tells apart.
const (
	Train      Split = "train"
	Validation Split = "validation"
	Test       Split = "test"
)

// Sources returns what [Open] read, in order. A slice of a corpus has those of the whole.
func (c *Corpus) Sources() []Source { return slices.Clone(c.sources) }

// Skipped returns what [Open] left out.
func (c *Corpus) Skipped() []Skip { return slices.Clone(c.skipped) }

// Files returns the files that [Open] read, in order, without those it skipped.
func (c *Corpus) Files() (files []string) {
	for _, s := range c.sources {
		if s.Path != stdin {
			files = append(files, s.Path)
		}
	}
	return files
}
