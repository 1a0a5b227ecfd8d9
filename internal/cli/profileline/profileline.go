// Package profileline is the JSON line in which commands print a row of a profile.
package profileline

import "github.com/gradus-ml/gradus/autograd"

// Line is the time of one operation in one direction.
type Line struct {
	Event     string             `json:"event"`
	Direction autograd.Direction `json:"direction"`
	Op        string             `json:"op"`
	Calls     int                `json:"calls"`
	TotalMS   float64            `json:"total_ms"`
	MeanMS    float64            `json:"mean_ms"`
	Share     float64            `json:"share"`
	GFLOPS    float64            `json:"gflops"`
}

// Of returns a row's line.
func Of(direction autograd.Direction, row autograd.ProfileRow) Line {
	return Line{"profile", direction, row.Name, row.Calls, 1000 * row.Total.Seconds(), 1000 * row.Mean().Seconds(), row.Share, row.GFLOPS()}
}
