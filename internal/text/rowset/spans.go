package rowset

import "math/bits"

// A Span is a range of a corpus. Its inputs are the tokens from Start, and its targets those
// after Start, up to and including End. So neighbours share a token, but no target.
type Span struct{ Start, End int64 }

// Whole returns the one span of a corpus of that many tokens.
func Whole(tokens int64) []Span { return []Span{{0, max(tokens-1, 0)}} }

// maxBlocks bounds the table of spans.
const maxBlocks = 4096

// HoldOut takes held rows of seq tokens from a corpus, in evenly spaced blocks. The corpus must have that many.
func HoldOut(tokens, held int64, seq int) (training, validation []Span) {
	row := int64(seq)
	blocks, others := min(held, maxBlocks), (tokens-1)/row-held
	var end int64
	for b := range blocks {
		before := middle(b, blocks, others) // the training rows before this block
		block := Span{(before + b*held/blocks) * row, (before + (b+1)*held/blocks) * row}
		training, validation = append(training, Span{end, block.Start}), append(validation, block)
		end = block.End
	}
	return append(training, Span{end, tokens - 1}), validation
}

// middle returns the middle of part i when total is cut into n equal parts.
func middle(i, n, total int64) int64 {
	hi, lo := bits.Mul64(uint64(2*i+1), uint64(total))
	quotient, _ := bits.Div64(hi, lo, uint64(2*n))
	return int64(quotient)
}
