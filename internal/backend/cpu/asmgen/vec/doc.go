// Package vec is a small language for vector kernels. A kernel is written once, as a Go function that runs at
// generation time, and comes out as Go assembly for AVX2, AVX-512 and NEON:
//
//	t.Func("axpy", "func(y, x []float32, s float32)", func(k *vec.Kernel) {
//		y, x, s := k.Ptr("y"), k.Ptr("x"), k.Float("s")
//		k.Each(k.Len("y"), func(at vec.Span) {
//			at.Store(y, at.Load(x).MulAdd(s, at.Load(y)))
//		})
//	})
//
// A Go `for` or `if` is decided while generating, so it unrolls or specializes. [Kernel.Each], [Kernel.For],
// [Kernel.Repeat], [Kernel.While] and [Kernel.If] are the loops and branches of the generated code.
//
// # Values
//
// A [Vec] is a register of Lanes 32-bit values, an [Int] a 64-bit integer, and a [Ptr] an address. All offsets and
// strides count 4-byte elements. Operations return new values, except Set, Inc, Advance and the Accumulate family,
// which change their receiver: a value that a loop carries, or that a branch changes, is made before it and changed
// with these. Go's `=` only renames, so `sum = sum.Add(x)` inside a generated loop is a mistake.
//
// # Registers
//
// A value holds its register from its first mention to its last, and throughout any loop that it enters from outside.
// Nothing is spilled: generation fails if a kernel needs more than [Target.Registers] vectors, or 13 integers and
// pointers. Arguments and constants are loaded where they are asked for, at the cost of one load, so ask for them inside a
// loop to save a register and before it to save the load.
//
// Kernels check nothing. Their Go callers check every length and index first.
package vec
