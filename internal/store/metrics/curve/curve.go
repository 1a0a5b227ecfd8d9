// Package curve draws a run's losses. Only commands import it, as the plotter is large.
package curve

import (
	"image/color"
	"image/png"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/gradus-ml/gradus/internal/store/metrics"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

const (
	width, height = 720, 432 // pixels
	dotsPerInch   = 96
	mostMarked    = 60  // a curve with more points gets no dot on each
	highestLoss   = 1e9 // the plotter's axes fail near the largest floats
)

// Write draws the metrics log at logPath as a PNG at imagePath, which is replaced atomically.
// While the log has no loss it writes nothing.
//
// Drawing takes about 4 MiB for a moment. To keep that out of a run's peak, trim the runtime's
// buffer pool first.
func Write(imagePath, logPath string) error {
	losses, err := metrics.ReadLosses(logPath)
	if err != nil || len(losses.Training)+len(losses.Validation) == 0 {
		return err
	}
	defer releaseFonts()
	p := newPlot()
	if err := addCurve(p, "training", losses.Training, color.RGBA{R: 0x1f, G: 0x6f, B: 0xb4, A: 0xff}, 1); err != nil {
		return err
	}
	if err := addCurve(p, "validation", losses.Validation, color.RGBA{R: 0xe6, G: 0x6a, B: 0x00, A: 0xff}, 1.75); err != nil {
		return err
	}
	margin := 0.04 * (p.Y.Max - p.Y.Min)
	p.Y.Min, p.Y.Max = p.Y.Min-margin, p.Y.Max+margin

	const pixel = vg.Inch / dotsPerInch
	canvas := vgimg.NewWith(vgimg.UseWH(width*pixel, height*pixel), vgimg.UseDPI(dotsPerInch))
	p.Draw(draw.Crop(draw.New(canvas), 6, -14, 6, -10))
	return disk.Write(imagePath, func(w io.Writer) error { return png.Encode(w, canvas.Image()) })
}

func newPlot() *plot.Plot {
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text = "step", "loss"
	p.X.Tick.Marker = roundTicks{finest: 1}
	p.Y.Tick.Marker = roundTicks{finest: 1e-6}
	p.Legend.Top, p.Legend.Padding = true, 3
	for _, f := range []*font.Font{
		&p.Title.TextStyle.Font, &p.Legend.TextStyle.Font,
		&p.X.Label.TextStyle.Font, &p.Y.Label.TextStyle.Font, &p.X.Tick.Label.Font, &p.Y.Tick.Label.Font,
	} {
		f.Variant = "Sans"
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 0xe4}, color.Gray{Y: 0xe4}
	p.Add(grid)
	return p
}

func addCurve(p *plot.Plot, name string, points []metrics.Point, ink color.Color, thickness vg.Length) error {
	if len(points) == 0 {
		return nil
	}
	xys := make(plotter.XYs, len(points))
	for i, point := range points {
		xys[i] = plotter.XY{X: point.Step, Y: max(min(point.Loss, highestLoss), -highestLoss)}
	}
	line, dots, err := plotter.NewLinePoints(xys)
	if err != nil {
		return err
	}
	line.Color, line.Width = ink, thickness
	p.Add(line)
	p.Legend.Add(name, line)
	if len(points) <= mostMarked {
		dots.Color, dots.Shape, dots.Radius = ink, draw.CircleGlyph{}, thickness+0.75
		p.Add(dots)
	}
	return nil
}

// roundTicks marks multiples of 1, 2 or 5 times a power of ten. The plotter's own would mark
// fractions of a step.
type roundTicks struct{ finest float64 }

func (r roundTicks) Ticks(low, high float64) []plot.Tick {
	const most = 8
	wanted := max((high-low)/most, r.finest)
	exponent := math.Floor(math.Log10(wanted))
	var gap float64
	for _, multiple := range []float64{10, 5, 2, 1} {
		if g := multiple * math.Pow(10, exponent); g >= wanted || gap == 0 {
			gap = g
		}
	}
	decimals := max(0, -int(math.Floor(math.Log10(gap)+1e-9)))
	var ticks []plot.Tick
	for i := range most + 1 {
		if x := (math.Ceil(low/gap) + float64(i)) * gap; x <= high {
			ticks = append(ticks, plot.Tick{Value: x, Label: strconv.FormatFloat(x, 'f', decimals, 64)})
		}
	}
	return ticks
}
