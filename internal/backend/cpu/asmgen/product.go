package main

import (
	"fmt"
	"math/bits"

	"github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"
)

// tileSizes is simd.Tile, with the width in vectors, a power of two.
type tileSizes struct{ rows, vectors, blockDepth, blockCols int }

func sizesFor(t *vec.Target) tileSizes {
	return map[string]tileSizes{
		"avx2": {rows: 6, vectors: 2, blockDepth: 768, blockCols: 96},
		// Twelve rows would fit the registers, but when A is read in place at a stride such as 3072 all its rows fall
		// in one set of the first-level cache, which has as few as eight ways.
		"avx512": {rows: 8, vectors: 2, blockDepth: 768, blockCols: 192},
		"neon":   {rows: 6, vectors: 4, blockDepth: 768, blockCols: 96},
	}[t.Name]
}

const (
	depthUnroll = 4
	lineValues  = 16 // in a cache line
)

func productKernels(t *vec.Target) {
	sizes := sizesFor(t)
	cols := sizes.vectors * t.Lanes
	t.Value("Tile.Rows", sizes.rows)
	t.Value("Tile.Cols", cols)
	t.Value("Tile.BlockDepth", sizes.blockDepth)
	t.Value("Tile.BlockCols", sizes.blockCols)

	const signature = "func(c, a, b, bias []float32, cStride, aStride, bStride, bPanel, depth, cols int, add bool)"
	for rows := 1; rows <= sizes.rows; rows++ {
		t.Func(fmt.Sprintf("tileByRow[%d]", rows-1), signature, func(k *vec.Kernel) { strip(k, rows, sizes.vectors, readByRow) })
		t.Func(fmt.Sprintf("tileByDepth[%d]", rows-1), signature, func(k *vec.Kernel) { strip(k, rows, sizes.vectors, readByDepth) })
	}
	t.Func("peak", "func(steps int) float32", func(k *vec.Kernel) { peak(k, sizes.rows*sizes.vectors) })

	const copySignature = "func(dst, src []float32, count, depth, stride int)"
	t.Func("copyPanelsA", copySignature, func(k *vec.Kernel) { copyPanels(k, sizes.rows) })
	t.Func("copyPanelsB", copySignature, func(k *vec.Kernel) { copyPanels(k, cols) })
	const transposeSignature = "func(dst, src []float32, rows, cols, dstStride, srcStride int)"
	t.NarrowFunc("transposeBlocks", transposeSignature, transposeBlocks)
	if t.Lanes == lineValues {
		t.Func("transposeLines", transposeSignature, transposeBlocks)
	}
}

// panelReader walks down the depth of A's panel, a turn of several steps at a time.
type panelReader struct {
	at      func(row, step int) vec.Mem
	endStep func()
	endTurn func(steps int)
}

// readByRow reads an A whose depth stride is 1, through a pointer for each row.
func readByRow(k *vec.Kernel, rows int) panelReader {
	pointers := rowPointers(k.Ptr("a"), k.Int("aStride"), rows)
	return panelReader{
		at:      func(row, step int) vec.Mem { return pointers[row].At(step) },
		endStep: func() {},
		endTurn: func(steps int) {
			for _, p := range pointers {
				p.Advance(steps)
			}
		},
	}
}

// readByDepth reads an A whose row stride is 1.
func readByDepth(k *vec.Kernel, _ int) panelReader {
	a, stride := k.Ptr("a"), k.Int("aStride")
	return panelReader{
		at:      func(row, _ int) vec.Mem { return a.At(row) },
		endStep: func() { a.Advance(stride) },
		endTurn: func(int) {},
	}
}

// strip does a row of tiles. A shallow tile takes as little as 50 ns, so a call for each would show.
func strip(k *vec.Kernel, rows, vectors int, read func(k *vec.Kernel, rows int) panelReader) {
	col := k.NewInt(0)
	half := 0
	if k.Lanes == lineValues { // A whole tile would waste half its work on an adapter of rank 16.
		half = k.Lanes
	}
	end := k.Int("cols")
	if half > 0 {
		end.Inc(-half)
	}
	k.While(col.Less(end), func() {
		tile(k, rows, vectors, vectors, read, col)
		col.Inc(vectors * k.Lanes)
	})
	if half > 0 {
		k.If(col.Less(k.Int("cols")), func() { tile(k, rows, 1, vectors, read, col) })
	}
}

// tile multiplies A's panel by one of B, into the columns of C from col on.
func tile(k *vec.Kernel, rows, vectors, panelVectors int, read func(k *vec.Kernel, rows int) panelReader, col vec.Int) {
	width := vectors * k.Lanes
	prefetchTile(k, rows, width, col)

	sums := make([][]vec.Vec, rows)
	for i := range sums {
		sums[i] = k.Zeros(vectors)
	}
	b := k.Ptr("b").Plus(col.ShiftRight(bits.TrailingZeros(uint(panelVectors * k.Lanes))).Times(k.Int("bPanel")))
	a, bStride := read(k, rows), k.Int("bStride")
	unrolled(k, k.Int("depth"), func(steps int) {
		for step := range steps {
			across := loadVectors(k, b, vectors)
			for i, row := range sums {
				factor := a.at(i, step).Factor()
				for j, sum := range row {
					sum.AccumulateScaled(across[j], factor)
				}
			}
			b.Advance(bStride)
			a.endStep()
		}
		a.endTurn(steps)
	})
	cols := k.Int("cols").Minus(col)
	k.IfElse(cols.AtLeast(width), func() { storeTile(k, sums, col) }, func() {
		storeNarrowTile(k, sums, col, cols, func() vec.Int { return k.NewInt(rows) })
	})
}

func prefetchTile(k *vec.Kernel, rows, width int, col vec.Int) {
	eachRowOfC(k, rows, col, func(_ int, c vec.Ptr) {
		for j := 0; j < width; j += lineValues {
			c.At(j).Prefetch()
		}
		c.At(width - 1).Prefetch()
	})
}

func loadVectors(k *vec.Kernel, p vec.Ptr, n int) []vec.Vec {
	list := make([]vec.Vec, n)
	for j := range list {
		list[j] = p.At(j * k.Lanes).Load()
	}
	return list
}

func eachRowOfC(k *vec.Kernel, rows int, col vec.Int, body func(i int, c vec.Ptr)) {
	c, stride := k.Ptr("c").Plus(col), k.Int("cStride")
	for i := range rows {
		if i > 0 {
			c.Advance(stride)
		}
		body(i, c)
	}
}

func storeTile(k *vec.Kernel, sums [][]vec.Vec, col vec.Int) {
	addTo := func(row, values []vec.Vec) {
		for j, sum := range row {
			sum.Set(sum.Add(values[j]))
		}
	}
	ifGiven(k, "bias", func(p vec.Ptr) {
		bias := loadVectors(k, p.Plus(col), len(sums[0]))
		for _, row := range sums {
			addTo(row, bias)
		}
	})
	k.If(k.Flag("add"), func() {
		eachRowOfC(k, len(sums), col, func(i int, c vec.Ptr) { addTo(sums[i], loadVectors(k, c, len(sums[i]))) })
	})
	eachRowOfC(k, len(sums), col, func(i int, c vec.Ptr) {
		for j, sum := range sums[i] {
			c.At(j * k.Lanes).Store(sum)
		}
	})
}

// storeNarrowTile writes the ragged right edge of C, by way of the stack so that one small loop serves every width.
func storeNarrowTile(k *vec.Kernel, sums [][]vec.Vec, col, cols vec.Int, rows func() vec.Int) {
	width := len(sums[0]) * k.Lanes
	spill := k.Local(len(sums) * width)
	for i, row := range sums {
		for j, sum := range row {
			spill.At(i*width + j*k.Lanes).Store(sum)
		}
	}
	c, add := k.Ptr("c").Plus(col), k.Flag("add")
	k.Repeat(rows(), func() {
		k.Each(cols, func(at vec.Span) {
			sum := at.In(spill).Load()
			ifGiven(k, "bias", func(bias vec.Ptr) { sum.Set(sum.Add(at.Load(bias.Plus(col)))) })
			at.Put(c, sum, add)
		})
		spill.Advance(width)
		c.Advance(k.Int("cStride"))
	})
}

// peak does as many multiply-adds in a step as a whole tile does, with no loads.
func peak(k *vec.Kernel, count int) {
	sums, x, y := k.Zeros(count), k.Const(0.7), k.Const(1e-3)
	k.Repeat(k.Int("steps"), func() {
		for _, sum := range sums {
			sum.Accumulate(x, y)
		}
	})
	k.Result(pairwise(sums, vec.Vec.Add))
}

// copyPanels reads the source a few rows at a time, from left to right, which suits the prefetcher. The panels may all
// fall in one set of the cache, so a visit to one writes several lines.
func copyPanels(k *vec.Kernel, width int) {
	dst, src, stride, left := k.Ptr("dst"), k.Ptr("src"), k.Int("stride"), k.Int("depth")
	panelSize, ahead := left.Times(width), stride.Times(8)
	for _, rows := range []int{min(max(128/width, 2), 8), 1} {
		k.While(left.AtLeast(rows), func() {
			to, corner := dst.Copy(), src.Copy()
			k.Repeat(k.Int("count"), func() {
				from := corner.Copy()
				for i := range rows {
					for j := 0; j < width; j += lineValues {
						from.Index(ahead).Plus(j).Prefetch()
					}
					to.At(i*width).CopyFrom(from.At(0), width)
					from.Advance(stride)
				}
				to.Advance(panelSize)
				corner.Advance(width)
			})
			dst.Advance(rows * width)
			src.Advance(stride.Times(rows))
			left.Inc(-rows)
		})
	}
}

func transposeBlocks(k *vec.Kernel) {
	dstStride, srcStride := k.Int("dstStride"), k.Int("srcStride")
	nextBand := srcStride.Times(k.Lanes)
	k.For(0, k.Int("rows"), k.Lanes, func(i vec.Int) {
		to, band := k.Ptr("dst").Plus(i), k.Ptr("src").Plus(i.Times(srcStride))
		k.For(0, k.Int("cols"), k.Lanes, func(j vec.Int) {
			from := band.Plus(j)
			var rows []vec.Vec
			for range k.Lanes {
				rows = append(rows, from.At(0).Load())
				from.Index(nextBand).Prefetch()
				from.Advance(srcStride)
			}
			for _, col := range k.Transpose(rows) {
				to.At(0).Store(col)
				to.Advance(dstStride)
			}
		})
	})
}
