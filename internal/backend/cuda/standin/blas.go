package standin

import (
	"cmp"
	"unsafe"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

// Descriptors hold their attributes by number. One that was never set is 0.
type (
	attributes [9]int64
	blas       struct{ card *card }
	preference struct{ attributes }
	desc       struct {
		attributes
		compute int32
	}
	layout struct {
		attributes
		dataType            int32
		rows, cols, leading int
	}
)

func (a *attributes) set(sizes map[int32]uint64, attribute int32, value unsafe.Pointer, size uint64) {
	require(size > 0 && sizes[attribute] == size, "attribute %d can't take %d bytes", attribute, size)
	if size == 4 {
		a[attribute] = int64(*(*int32)(value))
	} else {
		a[attribute] = *(*int64)(value)
	}
}

func setter[T any, P interface {
	*T
	set(map[int32]uint64, int32, unsafe.Pointer, uint64)
}](m *Machine, sizes map[int32]uint64) driver.Setter {
	return func(h handle, attribute int32, value unsafe.Pointer, size uint64) status {
		return m.call(func() { P(find[T](m, h)).set(sizes, attribute, value, size) })
	}
}

// destroyer is no call that FailCall counts, as nobody can act on its failure.
func destroyer[T any](m *Machine) func(handle) status {
	return func(h handle) status {
		find[T](m, h)
		m.objects.Delete(h)
		return 0
	}
}

func (m *Machine) blas() driver.BLAS {
	return driver.BLAS{
		LtCreate: func(h *handle) status {
			return m.onCard(func(c *card) { *h = m.keep(&blas{c}); c.workspaces++ })
		},
		LtGetStatusString: m.message,
		DescCreate: func(h *handle, compute, scale int32) status {
			return m.call(func() {
				require(scale == driver.TypeFloat32, "the scale must be float32")
				*h = m.keep(&desc{compute: compute})
			})
		},
		LayoutCreate: func(h *handle, dataType int32, rows, cols uint64, leading int64) status {
			return m.call(func() {
				require(rows > 0 && cols > 0 && leading >= int64(rows), "a column-major %d×%d matrix can't have the leading dimension %d", rows, cols, leading)
				*h = m.keep(&layout{dataType: dataType, rows: int(rows), cols: int(cols), leading: int(leading)})
			})
		},
		PreferenceCreate: func(h *handle) status { return m.call(func() { *h = m.keep(&preference{}) }) },

		DescSet:   setter[desc](m, map[int32]uint64{driver.DescTransposeA: 4, driver.DescTransposeB: 4, driver.DescEpilogue: 4, driver.DescBias: 8}),
		LayoutSet: setter[layout](m, map[int32]uint64{driver.LayoutBatch: 4, driver.LayoutBatchStride: 8}),
		PreferenceSet: setter[preference](m, map[int32]uint64{
			driver.PreferWorkspace: 8, driver.PreferReductions: 4,
			driver.PreferAlignmentA: 4, driver.PreferAlignmentB: 4, driver.PreferAlignmentC: 4, driver.PreferAlignmentD: 4,
		}),
		DescDestroy: destroyer[desc](m), LayoutDestroy: destroyer[layout](m), PreferenceDestroy: destroyer[preference](m),

		AlgoGetHeuristic: m.heuristic, Matmul: m.matmul,
	}
}

// heuristic picks an algorithm that needs all it is allowed: the alignments of A to D and the bias, and the workspace.
func (m *Machine) heuristic(h, operation, a, b, c, d, preferred handle, wanted int32, result *driver.Heuristic, found *int32) status {
	return m.onCard(func(current *card) {
		require(find[blas](m, h).card == current && wanted > 0, "the handle is not of the current context, or nothing is wanted")
		p, allowed := m.productOf(operation, a, b, c, d), find[preference](m, preferred).attributes
		*result, *found = driver.Heuristic{WorkspaceBytes: uint64(allowed[driver.PreferWorkspace])}, 1
		for i := range 4 {
			result.Algorithm[i] = uint64(cmp.Or(allowed[driver.PreferAlignmentA+i], 256))
		}
		result.Algorithm[4], result.Algorithm[5] = uint64(min(cmp.Or(p.bias&-p.bias, 256), 256)), result.WorkspaceBytes
	})
}

func (m *Machine) matmul(h, operation handle, alpha unsafe.Pointer, a driver.Pointer, aLayout handle, b driver.Pointer, bLayout handle, beta unsafe.Pointer,
	c driver.Pointer, cLayout handle, d driver.Pointer, dLayout handle, algorithm *driver.Algorithm, workspace driver.Pointer, size uint64, on handle) status {
	return m.onStream(on, func(s *stream) {
		require(find[blas](m, h).card == s.card, "the handle is not of the current context")
		p := m.productOf(operation, aLayout, bLayout, cLayout, dLayout)
		p.a.data, p.b.data, p.c.data, p.alpha, p.beta = a, b, c, *(*float32)(alpha), *(*float32)(beta)
		require(c == d, "only a product in place is known")
		for i, pointer := range []driver.Pointer{a, b, c, d, p.bias} {
			least := uint64([]int{p.a.size(), p.b.size(), 4, 4, 4}[i])
			require(algorithm[i] > 0 && uint64(pointer)%max(algorithm[i], least) == 0, "the address %#x is not aligned as the algorithm needs", pointer)
		}
		require(size >= algorithm[5] && uint64(s.allocations[workspace].bytes) >= size, "the workspace is too small")
		require(!p.c.overlaps(p.a) && !p.c.overlaps(p.b), "the result overlaps an operand")
		m.products.Add(1)
		s.queue("cublasLtMatmul", m.spoilable(s.card, "cublasLtMatmul", func() { p.run(s.card) }))
	})
}
