package cuda

import "github.com/gradus-ml/gradus/internal/backend"

func (m arithmetic) Fill(y buffer, value float64) {
	defer m.writing(y)()
	m.launchEach("fill", y.Len(), y, y.Len(), value)
}

func (m arithmetic) Scale(y, x buffer, factor float64, add bool) {
	defer m.writing(y)()
	m.launchEach("scale", y.Len(), y, x, buffer{}, y.Len(), factor, add)
}

func (m arithmetic) ScaleBy(y, x, factor buffer, add bool) {
	defer m.writing(y)()
	m.launchEach("scale", y.Len(), y, x, factor, y.Len(), 0.0, add)
}

func nameOf(f backend.Func) string {
	return [backend.Funcs]string{
		backend.Exp: "EXP", backend.Log: "LOG", backend.Sqrt: "SQRT", backend.Abs: "ABS", backend.ReLU: "RELU", backend.GELU: "GELU",
		backend.GELUErf: "GELU_ERF", backend.SiLU: "SILU", backend.Sigmoid: "SIGMOID", backend.Tanh: "TANH",
	}[f]
}

func (m arithmetic) Map(f backend.Func, y, x buffer) {
	defer m.writing(y)()
	m.launchEach("map"+nameOf(f), y.Len(), y, x, y.Len())
}

func (m arithmetic) MapGrad(f backend.Func, dx, dy, x buffer, add bool) {
	defer m.writing(dx)()
	m.launchEach("mapGrad"+nameOf(f), dx.Len(), dx, dy, x, dx.Len(), add)
}

func (m arithmetic) SwiGLU(y, gate, up buffer) {
	defer m.writing(y)()
	m.launchEach("swiGLU", y.Len(), y, gate, up, y.Len())
}

func (m arithmetic) SwiGLUGrad(dGate, dUp, dy, gate, up buffer) {
	defer m.writing(dGate, dUp)()
	m.launchEach("swiGLUGrad", dy.Len(), dGate, dUp, dy, gate, up, dy.Len())
}

// dropout is the kernels' Dropout.
type dropout struct {
	Key       uint64
	FirstRow  int64
	Threshold uint32
	Scale     float32
}

func dropoutOf(d backend.Dropout) dropout {
	if d.Rate >= 1 {
		return dropout{}
	}
	return dropout{d.Key, int64(d.FirstRow), uint32(max(d.Rate, 0) * (1 << 31)), float32(1 / (1 - d.Rate))}
}

func (m arithmetic) Drop(d backend.Dropout, y, x buffer, rowSize int, add bool) {
	defer m.writing(y)()
	m.launchEach("drop", y.Len(), y, x, y.Len(), rowSize, dropoutOf(d), add)
}

func (m arithmetic) RotaryTable(table, positions, frequencies buffer) {
	defer m.writing(table)()
	m.launchThreads("rotaryTable", table.Len()/2, table, positions, frequencies, table.Len()/2, frequencies.Len())
}

func (m arithmetic) Rotate(r backend.Rotation, y, x buffer, add bool) {
	defer m.writing(y)()
	sign, points := float64(1-2*oneIf(r.Inverse)), y.Len()/2
	m.launchEach("rotate", points, y, x, r.Table, points, r.Size/2, r.Heads, r.Table.Len()/max(r.Size, 1), sign, add)
}
