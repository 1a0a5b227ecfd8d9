package mixed

import "fmt"

const (
	// MaxRun is the most values that share a scale.
	MaxRun = 256
	// RunUnit is the multiple to which a run is padded with zeros.
	RunUnit = 32
	// Group is how many lines are rounded together.
	Group = 16
	// Room is how much scratch memory rounding needs.
	Room = 2*Group*MaxRun + Group*runWords

	runWords = MaxRun / 2
	maxCols  = 32 // of any tile
)

// Source is one run of some lines, in which value k of line i is Data[i·LineStride + k·DepthStride].
// It is fast when either stride is 1.
type Source struct {
	Data                                  []float32
	Lines, Depth, LineStride, DepthStride int
}

// group returns up to Group lines from first on.
func (s Source) group(first int) Source {
	s.Data, s.Lines = s.Data[first*s.LineStride:], min(Group, s.Lines-first)
	return s
}

// Run is a rounded [Source]. A word holds the int16 of two values, half the padded run apart.
// A left operand's words are [line][runWords], and a right one's [panel][runWords][Cols].
type Run struct {
	words, units []float32
	lines, width int // width is the words in use
}

// padded leaves room for a last whole group or tile.
func padded(lines int) int { return (lines + 2*maxCols - 2) / maxCols * maxCols }

// RunSize returns how much memory [NewRun] needs.
func RunSize(lines int) int { return padded(lines) * (runWords + 1) }

// NewRun lays a run out in memory.
func NewRun(memory []float32, lines, depth int) Run {
	if depth < 1 || depth > MaxRun {
		panic(fmt.Sprintf("mixed: a run can't have %d values", depth))
	}
	size := padded(lines) * runWords
	return Run{memory[:size], memory[size:][:padded(lines)], lines, (depth + RunUnit - 1) / RunUnit * RunUnit / 2}
}

// Part returns the lines from lo up to hi. In a right operand lo is a multiple of Cols. To be rounded into while
// another part is, lo is a multiple of [Group] too.
func (r Run) Part(lo, hi int) Run {
	if lo < 0 || hi < lo || hi > r.lines {
		panic(fmt.Sprintf("mixed: a run of %d lines has none from %d to %d", r.lines, lo, hi))
	}
	return Run{r.words[lo*runWords:], r.units[lo:], hi - lo, r.width}
}

func (r Run) check(s Source) {
	last := int64(s.Lines-1)*int64(s.LineStride) + int64(s.Depth-1)*int64(s.DepthStride)
	if s.Lines != r.lines || s.Depth > 2*r.width || s.Depth <= 2*r.width-RunUnit ||
		s.LineStride < 0 || s.DepthStride < 0 || s.Lines > 0 && last >= int64(len(s.Data)) {
		panic(fmt.Sprintf("mixed: %d values at strides %d and %d don't fill a run of %d lines and %d words",
			len(s.Data), s.LineStride, s.DepthStride, r.lines, r.width))
	}
}

// RoundLeft rounds the rows of a left operand.
func (k *Kernels) RoundLeft(dst Run, src Source, room []float32) {
	dst.check(src)
	if src.DepthStride == 1 && src.Depth == 2*dst.width {
		k.roundAlong(dst.words, dst.units, src.Data, src.Lines, dst.width, src.LineStride)
		return
	}
	turned, room := room[:Group*runWords], room[Group*runWords:Room]
	for first := 0; first < src.Lines; first += Group {
		words, units := dst.words[first*runWords:][:Group*runWords], dst.units[first:][:Group]
		if group := src.group(first); src.DepthStride == 1 {
			k.along(words, units, group, dst.width, room)
		} else {
			k.across(turned, Group, units, group, dst.width, room)
			k.loops.Transpose(words, runWords, turned, Group, dst.width, Group)
		}
	}
}

// RoundRight rounds the columns of a right operand.
func (k *Kernels) RoundRight(dst Run, src Source, room []float32) {
	dst.check(src)
	turned, room := room[:Group*runWords], room[Group*runWords:Room]
	for first := 0; first < src.Lines; first += Group {
		within := first % k.Cols
		words, units := dst.words[(first-within)*runWords:][within:k.Cols*runWords], dst.units[first:][:Group]
		if group := src.group(first); src.DepthStride == 1 {
			k.along(turned, units, group, dst.width, room)
			k.loops.Transpose(words, k.Cols, turned, runWords, Group, dst.width)
		} else {
			k.across(words, k.Cols, units, group, dst.width, room)
		}
	}
}

// along rounds a group of contiguous lines into [line][runWords].
func (k *Kernels) along(words, units []float32, s Source, width int, room []float32) {
	if s.Depth < 2*width {
		for i := range s.Lines {
			line := room[i*MaxRun:][:2*width]
			clear(line[copy(line, s.Data[i*s.LineStride:][:s.Depth]):])
		}
		s.Data, s.LineStride = room, MaxRun
	}
	k.roundAlong(words, units, s.Data, s.Lines, width, s.LineStride)
}

// across rounds a group of lines into rows of words. The kernel reads a whole group, and that is harmless wherever
// the slice reaches, since no line affects another.
func (k *Kernels) across(words []float32, stride int, units []float32, s Source, width int, room []float32) {
	stage, gathered := room[:Group*MaxRun], room[Group*MaxRun:]
	if s.LineStride != 1 || (s.Depth-1)*s.DepthStride+Group > len(s.Data) {
		clear(gathered[:s.Depth*Group])
		for at := range s.Depth {
			for i := range s.Lines {
				gathered[at*Group+i] = s.Data[i*s.LineStride+at*s.DepthStride]
			}
		}
		s.Data, s.DepthStride = gathered, Group
	}
	k.roundAcross(words, units, s.Data, stage, s.Depth, width, s.DepthStride, stride)
}
