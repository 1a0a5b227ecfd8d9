package main

import (
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// draw plots the speed-up of the planner's choice against density, with a line for each block size.
func draw(file, title string, curves [][]point) error {
	chart := plot.New()
	chart.Title.Text, chart.X.Label.Text, chart.Y.Label.Text = title, "density", "speed beside a dense layer"
	chart.X.Scale, chart.Y.Scale = plot.LogScale{}, plot.LogScale{}
	chart.X.Tick.Marker, chart.Y.Tick.Marker = ticks("%g", 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1), ticks("%g×", 0.5, 1, 2, 5, 10, 20, 50)
	chart.Legend.Top = true
	even := plotter.NewFunction(func(float64) float64 { return 1 })
	even.Color = color.Black
	chart.Add(plotter.NewGrid(), even)
	for i, curve := range curves {
		var points plotter.XYs
		for _, p := range curve {
			points = append(points, plotter.XY{X: p.Density, Y: p.Dense / p.chosen()})
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color, line.Width = plotutil.DarkColors[i], vg.Points(1.5)
		marks.Color, marks.Shape = line.Color, plotutil.Shape(i)
		chart.Add(line, marks)
		chart.Legend.Add(fmt.Sprintf("%d×%[1]d blocks: faster below %.2f", curve[0].Block, crossover(curve)), line, marks)
	}
	chart.Y.Min = min(chart.Y.Min, 0.5)
	return chart.Save(8*vg.Inch, 5*vg.Inch, file)
}

func ticks(format string, values ...float64) plot.ConstantTicks {
	var list plot.ConstantTicks
	for _, v := range values {
		list = append(list, plot.Tick{Value: v, Label: fmt.Sprintf(format, v)})
	}
	return list
}
