package simd

import "fmt"

// Product describes C = A·B, where C is Rows×Cols and the sum runs over Depth. It may be one tile or a block of many.
//
// A is read in panels of Tile.Rows rows, and B in panels of Tile.Cols columns:
//
//	A(i, k) = A[i/Tile.Rows·APanelStride + i%Tile.Rows·ARowStride + k·ADepthStride]
//	B(k, j) = B[j/Tile.Cols·BPanelStride + j%Tile.Cols            + k·BDepthStride]
//
// A panel stride of 0 means a plain matrix, read in place. For what PackA wrote the strides are 1 by row, Tile.Rows by
// depth and Tile.Rows·Depth by panel; for what PackB wrote, Tile.Cols by depth and Tile.Cols·Depth by panel.
type Product[T Float] struct {
	Rows, Cols, Depth int

	C       []T
	CStride int

	A                                      []T
	ARowStride, ADepthStride, APanelStride int // slow unless one of the first two is 1

	// B's last panel is read at its full width even if Cols ends sooner. What lies there doesn't reach C.
	B                          []T
	BDepthStride, BPanelStride int

	Bias []T // nil, or one value for each column
	Add  bool
}

// Multiply computes p: each panel of A in turn, against every panel of B. An element of C is its products summed in
// order of depth, plus the bias, plus its old value with Add, so its bits don't depend on strides or on its neighbours.
func (l *Loops[T]) Multiply(p *Product[T]) {
	holds("Multiply", len(p.C), p.Rows, p.Cols, p.CStride)
	optional("Multiply", len(p.Bias), p.Cols)
	if p.Rows == 0 || p.Cols == 0 {
		return
	}
	height, width := l.Tile.Rows, l.Tile.Cols
	aPanel, bPanel := p.APanelStride, p.BPanelStride
	if aPanel == 0 {
		aPanel = height * p.ARowStride
	}
	if bPanel == 0 {
		bPanel = width
	}
	aRow := p.ARowStride
	if p.Depth == 0 { // A and B may be empty
		aPanel, bPanel, aRow = 0, 0, 0
	} else {
		l.checkOperands(p, aPanel, bPanel)
	}

	tiles, aStride, step := &l.tileByDepth, p.ADepthStride, height
	if p.ADepthStride == 1 {
		tiles, aStride = &l.tileByRow, aRow
	} else if aRow != 1 {
		step = 1 // a single row needs no row stride
	}
	for top, aAt := 0, 0; top < p.Rows; top, aAt = top+height, aAt+aPanel {
		rows := min(height, p.Rows-top)
		for i := 0; i < rows; i += step {
			tile, a, c := tiles[min(step, rows)-1], p.A[aAt+i*aRow:], p.C[(top+i)*p.CStride:]
			tile(c, a, p.B, p.Bias, p.CStride, aStride, p.BDepthStride, bPanel, p.Depth, p.Cols, p.Add)
		}
	}
}

func (l *Loops[T]) checkOperands(p *Product[T], aPanel, bPanel int) {
	height, width := l.Tile.Rows, l.Tile.Cols
	whole, rest := p.Rows/height, p.Rows%height
	var lastRow uint64
	if whole > 0 {
		lastRow = reach(whole, aPanel) + reach(height, p.ARowStride)
	}
	if rest > 0 {
		lastRow = max(lastRow, reach(whole+1, aPanel)+reach(rest, p.ARowStride))
	}
	lastCol := reach((p.Cols-1)/width+1, bPanel) + reach(width, 1)
	if p.Depth < 0 ||
		lastRow+reach(p.Depth, p.ADepthStride) >= uint64(len(p.A)) ||
		lastCol+reach(p.Depth, p.BDepthStride) >= uint64(len(p.B)) {
		panic(fmt.Sprintf("simd: Multiply: %d values of A and %d of B don't hold a %d×%d product of depth %d at their strides",
			len(p.A), len(p.B), p.Rows, p.Cols, p.Depth))
	}
}

// Peak does multiply-adds in registers alone, as fast as the set can, and returns the number of floating-point
// operations that it did. A million steps take a few milliseconds, during which the goroutine can't be preempted.
func (l *Loops[T]) Peak(steps int) float64 {
	l.peak(steps)
	return 2 * float64(steps) * float64(l.Tile.Rows*l.Tile.Cols)
}
