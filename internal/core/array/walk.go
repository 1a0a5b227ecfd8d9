package array

// Offsets holds one position, or one step, for each operand of a Walk.
type Offsets [4]int

// Walk visits up to four layouts of one shape together, in row-major order.
// It merges axes where it can, so that the runs are as long as possible.
type Walk struct {
	sizes   []int // outermost first, never empty
	strides []Offsets
	start   Offsets
}

// NewWalk plans a walk over layouts of the same shape.
func NewWalk(layouts ...Layout) Walk {
	rank := max(len(layouts[0].Shape), 1)
	w := Walk{sizes: make([]int, 0, rank), strides: make([]Offsets, 0, rank)}
	for i, l := range layouts {
		w.start[i] = l.Offset
	}
	for axis, size := range layouts[0].Shape {
		if size == 1 {
			continue
		}
		var stride, span Offsets
		for i, l := range layouts {
			stride[i], span[i] = l.Strides[axis], l.Strides[axis]*size
		}
		if last := len(w.sizes) - 1; last >= 0 && w.strides[last] == span {
			w.sizes[last] *= size
			w.strides[last] = stride
			continue
		}
		w.sizes, w.strides = append(w.sizes, size), append(w.strides, stride)
	}
	if len(w.sizes) == 0 {
		w.sizes, w.strides = append(w.sizes, 1), append(w.strides, Offsets{1, 1, 1, 1})
	}
	return w
}

// Axes returns the merged axes, outermost first. Don't change them.
func (w Walk) Axes() (sizes []int, strides []Offsets) { return w.sizes, w.strides }

// Steps returns each operand's distance between neighbours in a run.
func (w Walk) Steps() Offsets { return w.strides[len(w.strides)-1] }

// RunLength returns the number of elements in a whole run.
func (w Walk) RunLength() int { return w.sizes[len(w.sizes)-1] }

// Runs calls visit for each run of n elements among the elements lo to hi.
func (w Walk) Runs(lo, hi int, visit func(at Offsets, n int)) {
	last := len(w.sizes) - 1
	length, rows, down := w.sizes[last], 1, Offsets{}
	if last > 0 {
		rows, down = w.sizes[last-1], w.strides[last-1]
	}
	for lo < hi {
		at := w.At(lo)
		if skipped := lo % length; skipped > 0 {
			n := min(length-skipped, hi-lo)
			visit(at, n)
			lo += n
			continue
		}
		// Runs may be short, so the next along the second-last axis is found without dividing.
		for row := lo / length % rows; row < rows && lo < hi; row++ {
			visit(at, min(length, hi-lo))
			lo += length
			at = Offsets{at[0] + down[0], at[1] + down[1], at[2] + down[2], at[3] + down[3]}
		}
	}
}

// At returns where each operand has the walk's i-th element.
func (w Walk) At(i int) Offsets {
	at := w.start
	for axis := len(w.sizes) - 1; i > 0; axis-- {
		index := i % w.sizes[axis]
		i /= w.sizes[axis]
		for operand, stride := range w.strides[axis] {
			at[operand] += index * stride
		}
	}
	return at
}

// Copy copies elements lo to hi of a walk from its second operand to its first.
func (w Walk) Copy(dst, src Buffer, lo, hi int) {
	switch src.dtype {
	case Float32:
		copyRuns(w, Elements[float32](dst), Elements[float32](src), lo, hi)
	case Int32:
		copyRuns(w, Elements[int32](dst), Elements[int32](src), lo, hi)
	case Float64:
		copyRuns(w, Elements[float64](dst), Elements[float64](src), lo, hi)
	}
}

func copyRuns[T Element](w Walk, dst, src []T, lo, hi int) {
	step := w.Steps()
	w.Runs(lo, hi, func(at Offsets, n int) {
		if step[0] == 1 && step[1] == 1 {
			copy(dst[at[0]:at[0]+n], src[at[1]:at[1]+n])
			return
		}
		for i := range n {
			dst[at[0]+i*step[0]] = src[at[1]+i*step[1]]
		}
	})
}
