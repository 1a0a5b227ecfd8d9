package main

import "github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"

// These are as in package mixed, whose reference.go explains the arithmetic.
const (
	runWords                 = 128
	coarseTop, coarseSlack   = 180, 128
	fineRatio, greatestNorm  = 182, 46000
	leastTop                 = 0x1p-110
	countingBias, signedBias = 1 << 23, 3 << 22 // a sum with either has no bits left for a fraction
)

func mixedKernels(t *vec.Target) {
	if !t.HasPairs() {
		return
	}
	sizes := sizesFor(t)
	t.Value("Rows", sizes.rows)
	t.Value("Cols", sizes.vectors*t.Lanes)
	t.Func("roundAlong", "func(dst, units, src []float32, lines, words, stride int)", roundAlong)
	t.Func("roundAcross", "func(dst, units, src, stage []float32, depth, words, stride, dstStride int)", roundAcross)

	const signature = "func(c, a, aUnits, b, bUnits, bias, ahead []float32, " +
		"cStride, words, rows, cols, aheadRows, aheadCols, aheadStride int, add bool)"
	body := func(k *vec.Kernel) { pairStrip(k, sizes.rows, sizes.vectors) }
	t.VNNIFunc("stripVNNI", signature, body)
	if t.Name == "avx2" { // With AVX-512 the two instructions share float32's two ports, and gain nothing.
		t.Func("strip", signature, body)
	}
}

// coarseScale is from the greatest magnitude of a run.
func coarseScale(top vec.Vec) vec.Vec {
	k := top.Kernel()
	return k.Const(coarseTop).Div(top.Max(k.Const(leastTop)))
}

// fineScale is from the sum of the rounded squares at the coarse scale.
func fineScale(coarse, squares vec.Vec) (scale, unit vec.Vec) {
	k := coarse.Kernel()
	scale = k.Const(greatestNorm).Div(squares.Add(k.Const(coarseSlack)).Sqrt()).Min(k.Const(fineRatio)).Mul(coarse)
	return scale, k.Const(1).Div(scale).ZeroIf(squares.Equal(k.Zero()))
}

// A squareCounter adds up squares, each rounded to an integer, in several chains.
type squareCounter []vec.Vec

func newSquareCounter(k *vec.Kernel, chains int) squareCounter {
	sums := make([]vec.Vec, chains)
	for i := range sums {
		sums[i] = k.Const(countingBias)
	}
	return sums
}

func (s squareCounter) add(chain int, y vec.Vec) { s[chain].Accumulate(y, y) }

func (s squareCounter) total() vec.Vec {
	bias := s[0].Kernel().Const(countingBias)
	parts := make([]vec.Vec, len(s))
	for i, sum := range s {
		parts[i] = sum.Sub(bias)
	}
	return pairwise(parts, vec.Vec.Add)
}

// pairer returns a function that rounds two vectors into the halves of each lane of one.
func pairer(k *vec.Kernel) func(low, high, scale vec.Vec) vec.Vec {
	bias, half := k.Const(signedBias), k.Bits(1<<16-1)
	return func(low, high, scale vec.Vec) vec.Vec {
		return low.MulAdd(scale, bias).And(half).Or(high.MulAdd(scale, bias).ShiftLeft(16))
	}
}

// roundAlong rounds contiguous lines. It takes them eight at a time, which share the divisions and stay in cache.
func roundAlong(k *vec.Kernel) {
	const group = 8
	scales, squares := k.Local(k.Lanes), k.Local(k.Lanes)
	scales.At(0).Store(k.Const(1))
	squares.At(0).Store(k.Const(1))
	k.For(0, k.Int("lines"), group, func(first vec.Int) {
		// eachLine's turn gets two vectors, from the same place in either half of the line.
		eachLine := func(body func(i vec.Int, each func(turn func(at vec.Span, low, high vec.Vec)))) {
			k.For(0, k.Int("lines").Minus(first).Min(group), 1, func(i vec.Int) {
				words := k.Int("words")
				low := k.Ptr("src").Plus(first.Plus(i).Times(k.Int("stride")))
				high := low.Plus(words)
				body(i, func(turn func(at vec.Span, low, high vec.Vec)) {
					k.EachWhole(words, 2, func(at vec.Span) { turn(at, at.Load(low), at.Load(high)) })
				})
			})
		}
		eachLine(func(i vec.Int, each func(func(at vec.Span, low, high vec.Vec))) {
			tops, magnitude := k.Zeros(2), k.Bits(1<<31-1)
			ahead := k.Ptr("src").Plus(first.Plus(i).Plus(group).Times(k.Int("stride")))
			each(func(at vec.Span, low, high vec.Vec) {
				if at.Slot*k.Lanes%lineValues == 0 {
					ahead.At(0).Prefetch()
					ahead.At(lineValues).Prefetch()
				}
				ahead.Advance(2 * k.Lanes)
				tops[at.Slot].Set(tops[at.Slot].Max(low.And(magnitude).Max(high.And(magnitude))))
			})
			scales.Index(i).StoreFirst(pairwise(tops, vec.Vec.Max).MaxLanes())
		})
		coarse := coarseScale(scales.At(0).Load())
		scales.At(0).Store(coarse)
		eachLine(func(i vec.Int, each func(func(at vec.Span, low, high vec.Vec))) {
			sums, scale := newSquareCounter(k, 4), scales.Index(i).Broadcast()
			each(func(at vec.Span, low, high vec.Vec) {
				sums.add(2*at.Slot, low.Mul(scale))
				sums.add(2*at.Slot+1, high.Mul(scale))
			})
			squares.Index(i).StoreFirst(sums.total().SumLanes())
		})
		fine, units := fineScale(coarse, squares.At(0).Load())
		scales.At(0).Store(fine)
		squares.At(0).Store(units)
		k.Ptr("units").Index(first).CopyFrom(squares.At(0), group)
		squares.At(0).Store(k.Const(1))
		pair := pairer(k)
		eachLine(func(i vec.Int, each func(func(at vec.Span, low, high vec.Vec))) {
			scale, dst := scales.Index(i).Broadcast(), k.Ptr("dst").Plus(first.Plus(i).Times(runWords))
			each(func(at vec.Span, low, high vec.Vec) { at.Store(dst, pair(low, high, scale)) })
		})
		scales.At(0).Store(k.Const(1))
	})
}

// roundAcross rounds a cache line's worth of columns. It copies them to stage, since at a stride such as 3072 they
// would not stay in the first-level cache.
func roundAcross(k *vec.Kernel) {
	vectors := lineValues / k.Lanes
	const chains = 4 // in all
	tops, magnitude := k.Zeros(4*vectors), k.Bits(1<<31-1)
	src, stage, stride := k.Ptr("src"), k.Ptr("stage"), k.Int("stride")
	unrolled(k, k.Int("depth"), func(steps int) {
		for step := range steps {
			src.At(2*lineValues - 1).PrefetchFar()
			for j, v := range loadVectors(k, src, vectors) {
				stage.At(step*lineValues + j*k.Lanes).Store(v)
				top := tops[j*4+step]
				top.Set(top.Max(v.And(magnitude)))
			}
			src.Advance(stride)
		}
		stage.Advance(steps * lineValues)
	})
	words := k.Int("words")
	k.Repeat(words.Plus(words).Minus(k.Int("depth")), func() {
		for j := range vectors {
			stage.At(j * k.Lanes).Store(k.Zero())
		}
		stage.Advance(lineValues)
	})

	scales, sums := make([]vec.Vec, vectors), make([]squareCounter, vectors)
	for j := range vectors {
		scales[j] = coarseScale(pairwise(tops[j*4:][:4], vec.Vec.Max))
	}
	for j := range vectors {
		sums[j] = newSquareCounter(k, 2*chains/vectors)
	}
	stage, rows := k.Ptr("stage"), len(sums[0])
	k.For(0, words.Plus(words), rows, func(vec.Int) {
		for row := range rows {
			for j, sum := range sums {
				sum.add(row, stage.At(row*lineValues+j*k.Lanes).Load().Mul(scales[j]))
			}
		}
		stage.Advance(rows * lineValues)
	})
	for j := range vectors {
		var unit vec.Vec
		scales[j], unit = fineScale(scales[j], sums[j].total())
		k.Ptr("units").At(j * k.Lanes).Store(unit)
	}

	low, dst, dstStride, pair := k.Ptr("stage"), k.Ptr("dst"), k.Int("dstStride"), pairer(k)
	high := low.Plus(words.Times(lineValues))
	k.For(0, words, 2, func(vec.Int) {
		for row := range 2 {
			for j, scale := range scales {
				at := row*lineValues + j*k.Lanes
				dst.At(j * k.Lanes).Store(pair(low.At(at).Load(), high.At(at).Load(), scale))
			}
			dst.Advance(dstStride)
		}
		low.Advance(2 * lineValues)
		high.Advance(2 * lineValues)
	})
}

// lookAhead returns a step that prefetches a little more of the matrix that the caller will round next.
// Spread through the tiles, that hides the wait for memory.
func lookAhead(k *vec.Kernel) func() {
	row, col, left := k.Ptr("ahead"), k.NewInt(0), k.Int("aheadRows")
	return func() {
		k.If(left.Greater(0), func() {
			row.Index(col).PrefetchFar()
			row.Index(col).Plus(lineValues).PrefetchFar()
			col.Inc(2 * lineValues)
			k.If(col.AtLeast(k.Int("aheadCols")), func() {
				col.Set(0)
				row.Advance(k.Int("aheadStride"))
				left.Inc(-1)
			})
		})
	}
}

// pairStrip does one run for a row of tiles.
func pairStrip(k *vec.Kernel, rows, vectors int) {
	width, prefetch := vectors*k.Lanes, lookAhead(k)
	k.For(0, k.Int("cols"), width, func(col vec.Int) {
		prefetchTile(k, rows, width, col)
		sums := make([][]vec.Vec, rows)
		for i := range sums {
			sums[i] = k.Zeros(vectors)
		}
		a, b := k.Ptr("a"), k.Ptr("b").Plus(col.Times(runWords))
		k.For(0, k.Int("words"), lineValues, func(vec.Int) {
			for step := range lineValues {
				if step%8 == 0 {
					prefetch()
				}
				if step%2 == 1 && step/2 < rows {
					a.At((rows + step/2) * runWords).Prefetch() // the next strip's
				}
				across := make([]vec.Vec, vectors)
				for j := range across {
					across[j] = b.At(step*width + j*k.Lanes).Load()
				}
				for i, row := range sums {
					factor := a.At(i*runWords + step).Broadcast()
					for j, sum := range row {
						sum.AccumulatePairs(across[j], factor)
					}
				}
			}
			a.Advance(lineValues)
			b.Advance(lineValues * width)
		})

		aUnits, bUnits := k.Ptr("aUnits"), loadVectors(k, k.Ptr("bUnits").Plus(col), vectors)
		for i, row := range sums {
			unit := aUnits.At(i).Broadcast()
			for j, sum := range row {
				sum.Set(sum.IntToFloat().Mul(unit).Mul(bUnits[j]))
			}
		}
		whole := k.Int("cols").Minus(col).Min(width).Plus(k.Int("rows")).Equal(width + rows)
		k.IfElse(whole, func() { storeTile(k, sums, col) }, func() {
			storeNarrowTile(k, sums, col, k.Int("cols").Minus(col).Min(width), func() vec.Int { return k.Int("rows") })
		})
	})
}
