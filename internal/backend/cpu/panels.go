package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// A grid is a row-major matrix whose size its user knows. Unlike a [Matrix] it fits in registers,
// which shows in attention, where a product may last a third of a microsecond.
type grid[T Float] struct {
	data   []T
	stride int
}

// below returns the rows from i on.
func (g grid[T]) below(i int) grid[T] { return grid[T]{g.data[i*g.stride:], g.stride} }

func (g grid[T]) row(i, cols int) []T { return g.data[i*g.stride:][:cols] }

// panels is a right operand b, packed whole for many products inside one task.
// Each product uses as much of b as it needs.
type panels[T Float] struct {
	loops *simd.Loops[T]
	data  []T
	tiles simd.Product[T]
}

func panelsSize[T Float](loops *simd.Loops[T], depth, cols int) int {
	return roundUp(depth*roundUp(cols, loops.Tile.Cols), lineValues)
}

// pack packs a rows×cols b at the start of room, and returns what is left of room.
func (p *panels[T]) pack(loops *simd.Loops[T], room []T, b grid[T], rows, cols int) (rest []T) {
	loops.PackB(room, b.data, rows, cols, b.stride, 1)
	return p.keep(loops, room, rows, cols)
}

// packTransposed is pack for the transpose of a rows×cols matrix.
func (p *panels[T]) packTransposed(loops *simd.Loops[T], room []T, m grid[T], rows, cols int) (rest []T) {
	loops.PackB(room, m.data, cols, rows, 1, m.stride)
	return p.keep(loops, room, cols, rows)
}

func (p *panels[T]) keep(loops *simd.Loops[T], room []T, depth, cols int) (rest []T) {
	size := panelsSize(loops, depth, cols)
	p.loops, p.data = loops, room[:size]
	p.tiles.BDepthStride, p.tiles.BPanelStride = loops.Tile.Cols, loops.Tile.Cols*depth
	return room[size:]
}

// multiply sets the rows×cols matrix c to a·b.
func (p *panels[T]) multiply(c, a grid[T], rows, cols, depth int, add bool) {
	t := &p.tiles
	t.Rows, t.Cols, t.Depth, t.Add = rows, cols, depth, add
	t.C, t.CStride = c.data, c.stride
	t.A, t.ARowStride, t.ADepthStride, t.B = a.data, a.stride, 1, p.data
	p.loops.Multiply(t)
}

// multiplyTransposed sets the rows×cols matrix c to aᵀ·b, over the rows of both from first up to end.
func (p *panels[T]) multiplyTransposed(c, a grid[T], rows, cols, first, end int, add bool) {
	t := &p.tiles
	t.Rows, t.Cols, t.Depth, t.Add = rows, cols, end-first, add
	t.C, t.CStride = c.data, c.stride
	t.A, t.ARowStride, t.ADepthStride, t.B = nil, 1, a.stride, nil
	if cols > 0 && first < end {
		t.A, t.B = a.below(first).data, p.data[first*t.BDepthStride:]
	}
	p.loops.Multiply(t)
}
