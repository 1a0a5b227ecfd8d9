package main

import "github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"

// These are simd's. Their twelve sums, three rows and a vector fill AVX2's registers.
const dotTileRows, dotTileVectors = 3, 4

func dotTileKernels(t *vec.Target) {
	t.Func("packDots", "func(dst, x []float32, count, depth, stride int)", packDots)
	t.Func("dotTile", "func(y, a, x []float32, count, depth, yStride, stride, ahead int, slowly bool)", func(k *vec.Kernel) {
		addDotTile(k, vec.Span.Load, k.Lanes)
	})
	t.Func("dotTileBFloat16", "func(y []float32, a []uint16, x []float32, count, depth, yStride, stride, ahead int, slowly bool)", func(k *vec.Kernel) {
		addDotTile(k, vec.Span.LoadBFloat16, k.Lanes/2)
	})
}

// eachInSlot runs body on the part of the depth that dotsWith adds up in one slot.
func eachInSlot(k *vec.Kernel, slot int, body func(at vec.Span)) {
	k.EachWhole(k.Int("depth"), dotSlots, func(at vec.Span) {
		if at.Slot == slot {
			body(at)
		}
	})
}

// packDots writes the vectors in the order in which addDotTile reads them. Those past the count repeat the last.
func packDots(k *vec.Kernel) {
	dst, vectors := k.Ptr("dst"), make([]vec.Ptr, dotTileVectors)
	for j := range vectors {
		vectors[j] = k.Ptr("x").Plus(k.Int("count").Minus(1).Min(j).Times(k.Int("stride")))
	}
	for slot := range dotSlots {
		eachInSlot(k, slot, func(at vec.Span) {
			for j, x := range vectors {
				dst.At(j * k.Lanes).Store(at.Load(x))
			}
			dst.Advance(dotTileVectors * k.Lanes)
		})
	}
}

// addDotTile gives the bits of dotsWith. The registers hold the sums of one slot, so each slot has a pass over the rows.
// A vector of a row takes that many elements of memory.
func addDotTile(k *vec.Kernel, load loader, elements int) {
	const tile = dotTileRows * dotTileVectors
	x, rows, spill := k.Ptr("x"), rowPointers(k.Ptr("a"), k.Int("stride"), dotTileRows), k.Local(tile*k.Lanes)
	ahead, pace := k.Ptr("a").Plus(k.Int("ahead")), k.NewInt(dotTileRows*elements)
	k.If(k.Flag("slowly"), func() { pace.Set(pace.ShiftRight(1)) })
	pass := func(slot int) []vec.Vec {
		sums := k.Zeros(tile)
		eachInSlot(k, slot, func(at vec.Span) {
			for line := 0; line < dotTileRows*elements; line += lineValues {
				ahead.At(line).Prefetch()
			}
			ahead.Advance(pace)
			var weights []vec.Vec
			for _, row := range rows {
				weights = append(weights, load(at, row))
			}
			for j := range dotTileVectors {
				v := x.At(j * k.Lanes).Load()
				for i, weight := range weights {
					sums[j*dotTileRows+i].Accumulate(weight, v)
				}
			}
			x.Advance(dotTileVectors * k.Lanes)
		})
		return sums
	}
	for i, sum := range pass(0) {
		spill.At(i * k.Lanes).Store(sum)
	}
	sums, y := pass(1), k.Ptr("y")
	for j := range dotTileVectors {
		k.If(k.Int("count").Greater(j), func() {
			for i := range dotTileRows {
				n := j*dotTileRows + i
				y.At(i).StoreFirst(spill.At(n * k.Lanes).Load().Add(sums[n]).SumLanes().Add(y.At(i).Broadcast()))
			}
			y.Advance(k.Int("yStride"))
		})
	}
}
