package tensor

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	printedWhole = 200 // elements; larger tensors show only their edges
	printedEdge  = 3
)

// String shows the type, the shape and the values in aligned rows. Of a large
// tensor it shows the first and last three positions of each axis.
func (t *Tensor) String() string {
	if t == nil || t.DType() == 0 {
		return "<nil>"
	}
	heading := fmt.Sprintf("%v%v", t.DType(), t.layout().Shape)
	if t.Size() == 0 {
		return heading + " []"
	}
	measured := printer{tensor: t}
	measured.print(nil)
	aligned := printer{tensor: t, width: measured.width}
	aligned.print(nil)
	if len(t.layout().Shape) < 2 {
		return heading + " " + aligned.text.String()
	}
	return heading + "\n" + aligned.text.String()
}

type printer struct {
	tensor *Tensor
	width  int // of the widest number so far
	text   strings.Builder
}

func (p *printer) print(index []int) {
	shape := p.tensor.layout().Shape
	axis := len(index)
	if axis == len(shape) {
		p.number(p.tensor.At(index...))
		return
	}
	gap := " "
	if below := len(shape) - 1 - axis; below > 0 {
		gap = strings.Repeat("\n", min(below, 2)) + strings.Repeat(" ", axis+1)
	}
	p.text.WriteByte('[')
	for i := 0; i < shape[axis]; i++ {
		if i > 0 {
			p.text.WriteString(gap)
		}
		if i == printedEdge && shape[axis] > 2*printedEdge && p.tensor.Size() > printedWhole {
			p.text.WriteString("..." + gap)
			i = shape[axis] - printedEdge
		}
		p.print(append(index, i))
	}
	p.text.WriteByte(']')
}

func (p *printer) number(value float64) {
	text := strconv.FormatFloat(value, 'g', 5, 64)
	if p.tensor.DType() == Int32 {
		text = strconv.Itoa(int(value))
	}
	p.width = max(p.width, len(text))
	fmt.Fprintf(&p.text, "%*s", p.width, text)
}
