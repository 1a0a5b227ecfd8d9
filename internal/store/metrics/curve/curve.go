// Package curve draws a run's losses. Only commands import it, as it embeds a font.
//
// It draws on a plain canvas because gonum's plotter loads twelve fonts as a program starts,
// which adds 4 MiB to every run.
package curve

import (
	"math"
	"slices"

	"codeberg.org/go-fonts/liberation/liberationsansregular"
	"git.sr.ht/~sbinet/gg"

	"github.com/gradus-ml/gradus/internal/store/metrics"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// Lengths are in pixels.
const (
	width, height      = 720, 432
	top, right, bottom = 14, width - 32, height - 56 // the plot's edges; the left one depends on the labels
	fontSize           = 14
	tickLength         = 6

	maxMarked = 60  // a curve with more points gets no dot on each
	maxLoss   = 1e9 // keeps the labels of a diverged run short
)

type series struct {
	name, color string
	thickness   float64
	points      []metrics.Point
}

// Write draws the metrics log at logPath as a PNG at imagePath, which is replaced atomically.
// While the log has no loss it writes nothing.
//
// Drawing takes about 4 MiB for a moment. To keep that out of a run's peak, trim the runtime's
// buffer pool first.
func Write(imagePath, logPath string) error {
	losses, err := metrics.ReadLosses(logPath)
	points := slices.Concat(losses.Training, losses.Validation)
	if err != nil || len(points) == 0 {
		return err
	}
	c, err := newChart(points)
	if err != nil {
		return err
	}
	c.drawAxes()
	legendY := float64(top + fontSize)
	for _, s := range []series{{"training", "#1f6fb4", 1.3, losses.Training}, {"validation", "#e66a00", 2.3, losses.Validation}} {
		if len(s.points) > 0 {
			c.drawSeries(s, legendY)
			legendY += fontSize + 5
		}
	}
	return disk.Write(imagePath, c.EncodePNG)
}

type chart struct {
	*gg.Context
	x, y axis
}

// newChart returns a blank chart whose axes span the points.
func newChart(points []metrics.Point) (*chart, error) {
	c := &chart{Context: gg.NewContext(width, height)}
	if err := c.LoadFontFaceFromBytes(liberationsansregular.TTF, fontSize); err != nil {
		return nil, err
	}
	c.SetHexColor("#ffffff")
	c.Clear()

	var steps, losses []float64
	for _, p := range points {
		steps, losses = append(steps, p.Step), append(losses, clamp(p.Loss))
	}
	c.y = newAxis(losses, 1e-6, bottom, top)
	var widest float64
	for _, t := range c.y.ticks() {
		w, _ := c.MeasureString(t.label)
		widest = max(widest, w)
	}
	c.x = newAxis(steps, 1, math.Ceil(widest)+3*fontSize, right)
	return c, nil
}

func clamp(loss float64) float64 { return max(min(loss, maxLoss), -maxLoss) }

func (c *chart) drawAxes() {
	const black, grey = "#000000", "#e4e4e4"
	left := c.x.start
	// Half a pixel puts a thin line on one row of pixels.
	rule := func(color string, x1, y1, x2, y2 float64) {
		c.line(color, 1, math.Floor(x1)+0.5, math.Floor(y1)+0.5, math.Floor(x2)+0.5, math.Floor(y2)+0.5)
	}
	for _, t := range c.x.ticks() {
		x := c.x.pixel(t.value)
		rule(grey, x, top, x, bottom)
		rule(black, x, bottom, x, bottom+tickLength)
		c.label(t.label, x, bottom+tickLength+fontSize, 0.5)
	}
	for _, t := range c.y.ticks() {
		y := c.y.pixel(t.value)
		rule(grey, left, y, right, y)
		rule(black, left-tickLength, y, left, y)
		c.label(t.label, left-tickLength-4, y, 1)
	}
	rule(black, left, top, left, bottom)
	rule(black, left, bottom, right, bottom)
	c.label("step", (left+right)/2, height-fontSize, 0.5)
	c.Push()
	c.RotateAbout(-math.Pi/2, fontSize, (top+bottom)/2)
	c.label("loss", fontSize, (top+bottom)/2, 0.5)
	c.Pop()
}

func (c *chart) drawSeries(s series, legendY float64) {
	const sample = 28 // the length of the legend's line
	c.label(s.name, right-sample-4, legendY, 1)
	c.line(s.color, s.thickness, right-sample, legendY, right, legendY)
	for _, p := range s.points {
		c.LineTo(c.position(p))
	}
	c.Stroke()
	if len(s.points) <= maxMarked {
		for _, p := range s.points {
			x, y := c.position(p)
			c.DrawCircle(x, y, s.thickness+1)
		}
		c.Fill()
	}
}

func (c *chart) position(p metrics.Point) (x, y float64) {
	return c.x.pixel(p.Step), c.y.pixel(clamp(p.Loss))
}

// line leaves its color and thickness set.
func (c *chart) line(color string, thickness, x1, y1, x2, y2 float64) {
	c.SetHexColor(color)
	c.SetLineWidth(thickness)
	c.DrawLine(x1, y1, x2, y2)
	c.Stroke()
}

// label centres text on y. align is the share of its width that lies left of x.
func (c *chart) label(text string, x, y, align float64) {
	c.SetHexColor("#000000")
	c.DrawStringAnchored(text, x, math.Round(y+fontSize/3.0), align, 0)
}
