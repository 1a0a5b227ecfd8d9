package cli

import "github.com/gradus-ml/gradus/autograd"

// ProfileLine is the JSON line with the time of one operation in one direction.
type ProfileLine struct {
	Event     string             `json:"event"`
	Direction autograd.Direction `json:"direction"`
	Op        string             `json:"op"`
	Calls     int                `json:"calls"`
	TotalMS   float64            `json:"total_ms"`
	MeanMS    float64            `json:"mean_ms"`
	Share     float64            `json:"share"`
	GFLOPS    float64            `json:"gflops"`
}

// NewProfileLine returns a row's line.
func NewProfileLine(direction autograd.Direction, row autograd.ProfileRow) ProfileLine {
	return ProfileLine{"profile", direction, row.Name, row.Calls, 1000 * row.Total.Seconds(), 1000 * row.Mean().Seconds(), row.Share, row.GFLOPS()}
}
