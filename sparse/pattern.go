package sparse

import (
	"cmp"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// evenPattern is a layer's initial pattern. Chance alone would leave many of a small layer's inputs and outputs
// unconnected, so the rows get equal shares of the blocks, dealt from shuffled decks of all columns.
type evenPattern struct {
	shape  csr.Shape
	blocks int
}

// before is the number of blocks above a block row.
func (e evenPattern) before(row int) int {
	return int(int64(e.blocks) * int64(row) / int64(e.shape.Down()))
}

func (e evenPattern) fillOffsets(_ uint64, _ []int, offset int, piece array.Buffer) {
	offsets := array.Elements[int32](piece)
	for i := range offsets {
		offsets[i] = int32(e.before(offset+i) * e.shape.Area())
	}
}

func (e evenPattern) fillColumns(key uint64, _ []int, offset int, piece array.Buffer) {
	random, columns := newRandom(key), make([]int32, 0, e.blocks)
	lastRowOf := make([]int, e.shape.Across()) // one more than the last row that got each column
	var shuffled []int
	for row := range e.shape.Down() {
		for len(columns) < e.before(row+1) {
			if len(shuffled) == 0 {
				shuffled = random.Perm(e.shape.Across())
			}
			// A row that began in the previous shuffle may already have the first columns of this one.
			next := slices.IndexFunc(shuffled, func(column int) bool { return lastRowOf[column] != row+1 })
			column := shuffled[next]
			shuffled[next], shuffled = shuffled[0], shuffled[1:]
			lastRowOf[column], columns = row+1, append(columns, int32(column*e.shape.BlockCols))
		}
		slices.Sort(columns[e.before(row):])
	}
	copyPadded(piece, array.Wrap(columns), offset)
}

// copyPadded fills a piece with the elements of whole from offset on, and with zeros once those run out.
func copyPadded(piece, whole array.Buffer, offset int) {
	begin := min(offset, whole.Len())
	n := min(piece.Len(), whole.Len()-begin)
	array.Convert(piece.Range(0, n), whole.Range(begin, begin+n))
	clear(piece.Range(n, piece.Len()).Bytes())
}

func writePadded[T array.Element](p *param.Param, values []T) error {
	return p.Fill(param.Values, func(offset int, piece array.Buffer) error {
		copyPadded(piece, array.Wrap(values), offset)
		return nil
	})
}

// blockMove is where a block is among the stored ones, before and after a change of pattern.
type blockMove struct{ from, to int }

// commonBlocks matches two ascending lists of places.
func commonBlocks(before, after []int64) []blockMove {
	var moves []blockMove
	for from, to := 0, 0; from < len(before) && to < len(after); {
		order := cmp.Compare(before[from], after[to])
		if order == 0 {
			moves = append(moves, blockMove{from, to})
		}
		if order <= 0 {
			from++
		}
		if order >= 0 {
			to++
		}
	}
	return moves
}

// setPattern stores a pattern, and moves the optimizer's state to match it.
func (l *Linear) setPattern(index *csr.Index, moves []blockMove) error {
	for i := range inner(l.Values).States() {
		if err := l.moveBlocks(param.State(i), moves); err != nil {
			return err
		}
	}
	if err := writePadded(inner(l.Columns), index.ByRow().First); err != nil {
		return err
	}
	return writePadded(inner(l.Offsets), index.ByRow().Offsets(l.shape.Area()))
}

// moveBlocks rearranges one of the arrays of Values. The blocks that no move fills become zero.
func (l *Linear) moveBlocks(slot param.Slot, moves []blockMove) error {
	p, area := inner(l.Values), l.shape.Area()
	before, err := p.Read(slot)
	if err != nil {
		return err
	}
	after := array.Alloc(p.DType(), p.Len())
	to, from, size := after.Bytes(), before.Bytes(), area*p.DType().Size()
	for _, move := range moves {
		copy(to[move.to*size:], from[move.from*size:][:size])
	}
	return p.Write(slot, after)
}
