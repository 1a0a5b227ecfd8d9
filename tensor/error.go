package tensor

import (
	"fmt"
	"slices"
	"strings"
)

// OpError says that an operation was given shapes, types or indices that it
// can't take. Operations panic with it, and a tape returns it as an error.
type OpError struct {
	Op     string  // the operation, such as "MatMul"
	Shapes [][]int // the shapes that it was given
	Reason string
}

// Error names the operation, the shapes and the reason.
func (e *OpError) Error() string {
	if len(e.Shapes) == 0 {
		return e.Op + ": " + e.Reason
	}
	shapes := make([]string, len(e.Shapes))
	for i, shape := range e.Shapes {
		shapes[i] = fmt.Sprint(shape)
	}
	return fmt.Sprintf("%s of %s: %s", e.Op, strings.Join(shapes, " and "), e.Reason)
}

func check(err error, op string, shapes ...[]int) {
	if err == nil {
		return
	}
	fault := &OpError{Op: op, Reason: err.Error()}
	for _, shape := range shapes {
		fault.Shapes = append(fault.Shapes, slices.Clone(shape))
	}
	panic(fault)
}

func fail(op string, shape []int, format string, args ...any) {
	check(fmt.Errorf(format, args...), op, shape)
}

func checkType(dtype DType, op string, shape []int) {
	if dtype != Float32 && dtype != Int32 && dtype != Float64 {
		fail(op, shape, "%v is not an element type", dtype)
	}
}
