package verify

import (
	"fmt"
	"io"
	"math"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/format/numio"
)

// Kind is what a check compares.
type Kind string

// The kinds of check, in the order in which they are made.
const (
	Logits   Kind = "logits"
	Loss     Kind = "loss"
	Gradient Kind = "gradient"
	Step     Kind = "step"
)

// Check is one comparison. An Error that is NaN is never OK.
type Check struct {
	Kind  Kind
	Name  string // llm.c's for a gradient, such as "dln2w"
	Layer int    // of a gradient within the blocks, from 0; otherwise -1
	Step  int    // from 1; otherwise 0

	OK           bool
	Error, Limit float64 // relative for a gradient, otherwise absolute

	Index     []int // of the worst element, within its layer
	Got, Want float64
}

// Label names what was compared, as in "dln2w layer 3".
func (c Check) Label() string {
	switch {
	case c.Kind == Step:
		return fmt.Sprintf("step %d", c.Step)
	case c.Layer >= 0:
		return fmt.Sprintf("%s layer %d", c.Name, c.Layer)
	}
	return c.Name
}

// Details gives the error, the limit and the worst pair of values.
func (c Check) Details() string {
	values := fmt.Sprintf("got %.7g, want %.7g", c.Got, c.Want)
	switch c.Kind {
	case Logits:
		return fmt.Sprintf("largest difference %.2g, limit %g; at index %v %s", c.Error, c.Limit, c.Index, values)
	case Gradient:
		return fmt.Sprintf("relative error %.2g, limit %g; at index %v %s", c.Error, c.Limit, c.Index, values)
	}
	return fmt.Sprintf("%s; difference %.2g, limit %g", values, c.Error, c.Limit)
}

func compareLoss(kind Kind, step int, got, want float64) Check {
	gap := math.Abs(got - want)
	return Check{
		Kind: kind, Name: "loss", Layer: -1, Step: step,
		OK: gap < absoluteTolerance, Error: gap, Limit: absoluteTolerance, Got: got, Want: want,
	}
}

// difference measures our values against a stream of the reference's, of which it holds only a few.
type difference struct {
	want io.Reader

	gapSquares, wantSquares float64
	largest                 float64 // NaN from the first NaN on
	at                      int
	gotAt, wantAt           float64
}

// add takes our next values, which start at offset.
func (d *difference) add(offset int, piece array.Buffer) error {
	got := array.Elements[float32](piece)
	buffer := make([]float32, min(len(got), 1<<15))
	for len(got) > 0 {
		want := buffer[:min(len(got), len(buffer))]
		if err := numio.Read(d.want, want); err != nil {
			return err
		}
		for i := range want {
			g, w := float64(got[i]), float64(want[i])
			gap := math.Abs(g - w)
			d.gapSquares += gap * gap
			d.wantSquares += w * w
			if offset+i == 0 || !(gap <= d.largest) && !math.IsNaN(d.largest) {
				d.largest, d.at, d.gotAt, d.wantAt = gap, offset+i, g, w
			}
		}
		got, offset = got[len(want):], offset+len(want)
	}
	return nil
}

// relative is ‖got − want‖ / ‖want‖, which is NaN or infinite if either holds such a value.
func (d *difference) relative(tolerance float64) float64 {
	return math.Sqrt(d.gapSquares) / max(math.Sqrt(d.wantSquares), gradientFloor/tolerance)
}

func (d *difference) check(kind Kind, name string, shape []int) Check {
	index, rest := make([]int, len(shape)), d.at
	for axis := len(shape) - 1; axis >= 0; axis-- {
		index[axis], rest = rest%shape[axis], rest/shape[axis]
	}
	return Check{Kind: kind, Name: name, Layer: -1, Index: index, Got: d.gotAt, Want: d.wantAt}
}
