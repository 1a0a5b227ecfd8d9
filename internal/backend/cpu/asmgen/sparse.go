package main

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"
)

// sparseTile is a block of sums that stays in registers.
type sparseTile struct{ rows, cols int }

// sparseSizes has the tiles of package csr, whose kernels.go says what each kernel computes.
type sparseSizes struct {
	tiles     [3]sparseTile
	elements  int // columns
	outerRows int
}

func sparseSizesFor(t *vec.Target) sparseSizes {
	return map[string]sparseSizes{
		"avx2":   {tiles: [3]sparseTile{{4, 16}, {2, 32}, {1, 32}}, elements: 32, outerRows: 4},
		"avx512": {tiles: [3]sparseTile{{4, 64}, {2, 64}, {1, 64}}, elements: 64, outerRows: 8},
		"neon":   {tiles: [3]sparseTile{{4, 16}, {2, 32}, {1, 32}}, elements: 32, outerRows: 4},
	}[t.Name]
}

func sparseKernels(t *vec.Target) {
	variant := func(field string, rows, width int, signature string, body func(k *vec.Kernel)) {
		t.Value(field+".rows", rows)
		t.Value(field+".width", width)
		t.Func(field+".run", signature, body)
	}
	sizes := sparseSizesFor(t)
	for i, tile := range sizes.tiles {
		variant(fmt.Sprintf("tiles[%d]", i), tile.rows, tile.cols,
			"func(out, panel, values, ahead []float32, first, at, aheadAt []int32, rowStep, depthStep, depth int, resume bool)",
			func(k *vec.Kernel) { sparseBlocks(k, tile) })
	}
	variant("elements", 1, sizes.elements, "func(out, panel, values []float32, first []int32)",
		func(k *vec.Kernel) { sparseElements(k, sizes.elements) })
	variant("samples", 1, sizes.elements, "func(out, dy, panel []float32, first []int32)",
		func(k *vec.Kernel) { sparseSamples(k, sizes.elements) })
	t.Func("gather", "func(dst, values []float32, at []int32)", sparseGather)
	variant("outer", sizes.outerRows, lineValues, "func(out, dy, x []float32, outStride, n int)",
		func(k *vec.Kernel) { sparseOuter(k, sizes.outerRows) })
	for i, tile := range []sparseTile{{4, 2}, {2, 4}, {1, 4}} {
		variant(fmt.Sprintf("dots[%d]", i), tile.rows, tile.cols,
			"func(out, dy, x []float32, first, at []int32, outStride, stride, n, ahead int)",
			func(k *vec.Kernel) { sparseDots(k, tile) })
	}
	for i, rows := range []int{4, 1} {
		variant(fmt.Sprintf("vectors[%d]", i), rows, t.Lanes, "func(out, x, values []float32, first []int32, area, depth int)",
			func(k *vec.Kernel) { sparseVector(k, rows) })
	}
}

// tileSums are the registers of a tile, row by row.
type tileSums [][]vec.Vec

func newTileSums(k *vec.Kernel, rows, vectors int) tileSums {
	sums := make(tileSums, rows)
	for i := range sums {
		sums[i] = k.Zeros(vectors)
	}
	return sums
}

// accumulate adds the outer product of a factor for each row and the vectors that begin at across.
func (sums tileSums) accumulate(k *vec.Kernel, factor func(row int) vec.Mem, across vec.Mem) {
	var vectors []vec.Vec
	for j := range sums[0] {
		vectors = append(vectors, across.Plus(j*k.Lanes).Load())
	}
	for i, row := range sums {
		f := factor(i).Factor()
		for j, sum := range row {
			sum.AccumulateScaled(vectors[j], f)
		}
	}
}

// each pairs the sums with their places in the argument out, where the rows follow one another.
func (sums tileSums) each(k *vec.Kernel, body func(sum vec.Vec, at vec.Mem)) {
	out := k.Ptr("out")
	for i, row := range sums {
		for j, sum := range row {
			body(sum, out.At((i*len(row)+j)*k.Lanes))
		}
	}
}

func (sums tileSums) store(k *vec.Kernel) {
	sums.each(k, func(sum vec.Vec, at vec.Mem) { at.Store(sum) })
}

// stepper names row i of some rows that are step apart, from wherever the first is. It takes rows-1 registers.
func stepper(step vec.Int, rows int) func(first vec.Ptr, i int) vec.Mem {
	offsets := make([]vec.Int, rows)
	for i := 1; i < rows; i++ {
		offsets[i] = step.Times(i)
	}
	return func(first vec.Ptr, i int) vec.Mem {
		if i == 0 {
			return first.At(0)
		}
		return first.Index(offsets[i])
	}
}

// unrolled counts left down in turns of several steps, and then of one. The instructions that this saves matter
// most where another thread shares the core.
func unrolled(k *vec.Kernel, left vec.Int, turn func(steps int)) {
	for _, steps := range []int{depthUnroll, 1} {
		k.While(left.AtLeast(steps), func() {
			turn(steps)
			left.Inc(-steps)
		})
	}
}

func sparseBlocks(k *vec.Kernel, tile sparseTile) {
	sums, rowAt := newTileSums(k, tile.rows, tile.cols/k.Lanes), stepper(k.Int("rowStep"), tile.rows)
	k.If(k.Flag("resume"), func() { sums.each(k, func(sum vec.Vec, at vec.Mem) { sum.Set(at.Load()) }) })
	depthStep := k.Int("depthStep")
	k.For(0, k.Len("first"), 1, func(block vec.Int) {
		x := k.Ptr("panel").Plus(k.Ptr("first").Index(block).Int32().Times(tile.cols))
		w := k.Ptr("values").Plus(k.Ptr("at").Index(block).Int32())
		ahead := k.Ptr("ahead").Plus(k.Ptr("aheadAt").Index(block).Int32())
		unrolled(k, k.Int("depth"), func(steps int) {
			ahead.At(0).Prefetch()
			ahead.Advance(steps * max(tile.rows/2, 1))
			for step := range steps {
				sums.accumulate(k, func(i int) vec.Mem { return rowAt(w, i) }, x.At(step*tile.cols))
				w.Advance(depthStep)
			}
			x.Advance(steps * tile.cols)
		})
	})
	sums.store(k)
}

func sparseElements(k *vec.Kernel, width int) {
	sums := newTileSums(k, 1, width/k.Lanes)
	panel, values, first := k.Ptr("panel"), k.Ptr("values"), k.Ptr("first")
	unrolled(k, k.Len("first"), func(steps int) {
		for step := range steps {
			x := panel.Plus(first.At(step).Int32().Times(width))
			sums.accumulate(k, func(int) vec.Mem { return values.At(step) }, x.At(0))
		}
		first.Advance(steps)
		values.Advance(steps)
	})
	sums.store(k)
}

// sparseSamples takes four dot products a turn, as they share most of the work of adding up their lanes.
func sparseSamples(k *vec.Kernel, width int) {
	dy := loadVectors(k, k.Ptr("dy"), width/k.Lanes)
	out, panel, first := k.Ptr("out"), k.Ptr("panel"), k.Ptr("first")
	products := func(step int) vec.Vec {
		x := panel.Plus(first.At(step).Int32().Times(width))
		sum := dy[0].Mul(x.At(0).Load())
		for j := 1; j < len(dy); j++ {
			sum.Accumulate(dy[j], x.At(j*k.Lanes).Load())
		}
		return sum
	}
	unrolled(k, k.Len("first"), func(steps int) {
		if steps == 1 {
			out.At(0).StoreFirst(products(0).SumLanes().Add(out.At(0).Broadcast()))
		} else {
			out.At(0).AddFour(k.SumEach([depthUnroll]vec.Vec{products(0), products(1), products(2), products(3)}))
		}
		first.Advance(steps)
		out.Advance(steps)
	})
}

// sparseGather prefetches the rest of each row that it visits, which later columns will want.
func sparseGather(k *vec.Kernel) {
	dst, values, at := k.Ptr("dst"), k.Ptr("values"), k.Ptr("at")
	unrolled(k, k.Len("at"), func(steps int) {
		for step := range steps {
			from := values.Index(at.At(step).Int32())
			from.Plus(lineValues).Prefetch()
			dst.At(step).CopyFrom(from, 1)
		}
		at.Advance(steps)
		dst.Advance(steps)
	})
}

func sparseOuter(k *vec.Kernel, rows int) {
	sums := newTileSums(k, rows, lineValues/k.Lanes)
	dy, x := k.Ptr("dy"), k.Ptr("x")
	unrolled(k, k.Int("n"), func(steps int) {
		for step := range steps {
			sums.accumulate(k, func(i int) vec.Mem { return dy.At(step*lineValues + i) }, x.At(step*lineValues))
		}
		dy.Advance(steps * lineValues)
		x.Advance(steps * lineValues)
	})
	out, outStride := k.Ptr("out"), k.Int("outStride")
	for _, row := range sums {
		for j, sum := range row {
			out.At(j * k.Lanes).Store(sum.Add(out.At(j * k.Lanes).Load()))
		}
		out.Advance(outStride)
	}
}

// sparseDots takes the chosen rows of x several at a time, and the last ones singly. Both ways sum in the same order.
func sparseDots(k *vec.Kernel, tile sparseTile) {
	const sumRegisters = 8
	chains := min(lineValues/k.Lanes, sumRegisters/(tile.rows*tile.cols))
	dy, first, at, left := rowPointers(k.Ptr("dy"), k.Int("stride"), tile.rows), k.Ptr("first"), k.Ptr("at"), k.Len("first")
	for _, cols := range []int{tile.cols, 1} {
		k.While(left.AtLeast(cols), func() {
			ahead := k.Int("ahead")
			first.Index(ahead).Prefetch()
			k.Ptr("out").Index(ahead.Plus(at.At(0).Int32())).Prefetch()
			var x []vec.Ptr
			for j := range cols {
				offset := first.At(j).Int32().Times(k.Int("stride"))
				x = append(x, k.Ptr("x").Plus(offset))
			}
			sums := dotTile(k, dy, x, chains)
			for j := range cols {
				out := k.Ptr("out").Plus(at.At(j).Int32())
				for i := range dy {
					if i > 0 {
						out.Advance(k.Int("outStride"))
					}
					dot := pairwise(sums[i*cols+j], vec.Vec.Add).SumLanes()
					out.At(0).StoreFirst(dot.Add(out.At(0).Broadcast()))
				}
			}
			first.Advance(cols)
			at.Advance(cols)
			left.Inc(-cols)
		})
	}
}

// dotTile returns, for each row of a with each row of b, chains vectors whose lanes add up to their dot product.
func dotTile(k *vec.Kernel, a, b []vec.Ptr, chains int) tileSums {
	sums := newTileSums(k, len(a)*len(b), chains)
	k.For(0, k.Int("n"), lineValues, func(t vec.Int) {
		for step := range lineValues / k.Lanes {
			var left []vec.Vec
			for _, row := range a {
				left = append(left, row.Index(t).Plus(step*k.Lanes).Load())
			}
			for j, row := range b {
				right := row.Index(t).Plus(step * k.Lanes).Load()
				for i := range a {
					sums[i*len(b)+j][step%chains].Accumulate(left[i], right)
				}
			}
		}
	})
	return sums
}

func sparseVector(k *vec.Kernel, rows int) {
	sums, depth := k.Zeros(rows), k.Int("depth")
	w, first := rowPointers(k.Ptr("values"), depth, rows), k.Ptr("first")
	k.For(0, k.Len("first"), 1, func(block vec.Int) {
		x := k.Ptr("x").Plus(first.Index(block).Int32())
		k.For(0, depth, k.Lanes, func(t vec.Int) {
			inputs := x.Index(t).Load()
			for i, sum := range sums {
				sum.Accumulate(w[i].Index(t).Load(), inputs)
			}
		})
		area := k.Int("area")
		for _, row := range w {
			row.Advance(area)
		}
	})
	out := k.Ptr("out")
	for i, sum := range sums {
		out.At(i).StoreFirst(sum.SumLanes())
	}
}
