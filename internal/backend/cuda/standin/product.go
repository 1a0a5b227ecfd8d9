package standin

import (
	"encoding/binary"
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

// A product is a copy of its descriptors, which may change before it runs.
type product struct {
	a, b, c     matrix
	bias        driver.Pointer
	alpha, beta float32
}

type matrix struct {
	layout
	data       driver.Pointer
	transposed bool
}

func (x matrix) batch() int { return max(int(x.attributes[driver.LayoutBatch]), 1) }

func (x matrix) size() int {
	if x.dataType == driver.TypeBFloat16 {
		return 2
	}
	return 4
}

// shape is that of op(x).
func (x matrix) shape() (rows, cols int) {
	if x.transposed {
		return x.cols, x.rows
	}
	return x.rows, x.cols
}

func (x matrix) column(batch, col int) (first driver.Pointer, size int) {
	return x.data + driver.Pointer((batch*int(x.attributes[driver.LayoutBatchStride])+col*x.leading)*x.size()), x.rows * x.size()
}

// overlaps looks only at the first columns, since matrices may rightly interleave.
func (x matrix) overlaps(y matrix) bool {
	p, n := x.column(0, 0)
	q, k := y.column(0, 0)
	return p < q+driver.Pointer(k) && q < p+driver.Pointer(n)
}

func (m *Machine) productOf(operation, a, b, c, d handle) product {
	o := find[desc](m, operation)
	p := product{
		a: matrix{layout: *find[layout](m, a), transposed: o.attributes[driver.DescTransposeA] == driver.OpTranspose},
		b: matrix{layout: *find[layout](m, b), transposed: o.attributes[driver.DescTransposeB] == driver.OpTranspose},
		c: matrix{layout: *find[layout](m, c)},
	}
	if o.attributes[driver.DescEpilogue] == driver.EpilogueBias {
		p.bias = driver.Pointer(o.attributes[driver.DescBias])
		require(p.bias != 0, "the bias is missing")
	}
	rows, inner := p.a.shape()
	depth, cols := p.b.shape()
	require(c == d && rows == p.c.rows && cols == p.c.cols && inner == depth, "%d×%d by %d×%d is not %d×%d", rows, inner, depth, cols, p.c.rows, p.c.cols)
	require(p.a.batch() == p.c.batch() && p.b.batch() == p.c.batch(), "the batches differ")
	require(p.c.batch() == 1 || p.c.attributes[driver.LayoutBatchStride] >= int64(rows), "the results of the batch overlap")
	exact := p.a.dataType == driver.TypeFloat32 && o.compute == driver.ComputePedantic
	mixed := p.a.dataType == driver.TypeBFloat16 && o.compute == driver.ComputeFloat32
	require((exact || mixed) && p.b.dataType == p.a.dataType && p.c.dataType == driver.TypeFloat32, "these types are neither true float32 nor mixed")
	return p
}

func floatAt(data []byte, i int) float32 {
	return math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
}

func putFloat(data []byte, i int, v float32) {
	binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(v))
}

// load returns x's columns one after another, or its rows.
func (x matrix) load(c *card, batch int, byRows bool) []float32 {
	values, rowStep, colStep := make([]float32, x.rows*x.cols), 1, x.rows
	if byRows {
		rowStep, colStep = x.cols, 1
	}
	narrow := x.size() == 2
	for col := range x.cols {
		data := c.read(x.column(batch, col))
		for row := range x.rows {
			if narrow {
				values[row*rowStep+col*colStep] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(data[2*row:])) << 16)
			} else {
				values[row*rowStep+col*colStep] = floatAt(data, row)
			}
		}
	}
	return values
}

func (p product) run(c *card) {
	_, depth := p.a.shape()
	bias := make([]byte, 4*p.c.rows)
	if p.bias != 0 {
		copy(bias, c.read(p.bias, len(bias)))
	}
	for batch := range p.c.batch() {
		left, right := p.a.load(c, batch, !p.a.transposed), p.b.load(c, batch, p.b.transposed)
		for col := range p.c.cols {
			var old []byte
			if p.beta != 0 {
				old = c.read(p.c.column(batch, col))
			}
			out := c.write(p.c.column(batch, col))
			for row := range p.c.rows {
				v := p.alpha*dot(left[row*depth:][:depth], right[col*depth:][:depth]) + floatAt(bias, row)
				if old != nil {
					v += p.beta * floatAt(old, row)
				}
				putFloat(out, row, v)
			}
		}
	}
}

// dot sums in float32, as a GPU does, in four chains for speed.
func dot(x, y []float32) float32 {
	var a, b, c, d float32
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		a, b, c, d = a+x[0]*y[0], b+x[1]*y[1], c+x[2]*y[2], d+x[3]*y[3]
	}
	for i, v := range x {
		a += v * y[i]
	}
	return a + b + (c + d)
}
