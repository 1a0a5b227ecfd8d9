package metrics

import (
	"io"
	"os"
)

// MaxPoints is the most points in each list of [Losses].
const MaxPoints = 1024

// A Point is the loss at a step, or the mean of both over a window of steps.
type Point struct{ Step, Loss float64 }

// Losses are the points of a run's curves.
type Losses struct{ Training, Validation []Point }

// ReadLosses reads the log at path, beside its writer if need be. A long run's neighbouring steps
// are averaged, so memory does not grow with the log.
func ReadLosses(path string) (Losses, error) {
	if err := checkRegular(path); err != nil {
		return Losses{}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return Losses{}, err
	}
	defer file.Close()
	return readLosses(file)
}

func readLosses(r io.Reader) (Losses, error) {
	training, validation := series{window: 1}, series{window: 1}
	_, err := scan(r, func(r record) bool {
		switch {
		case r.Loss == nil:
		case r.Event == "step":
			training.add(Point{float64(r.Step), *r.Loss})
		case r.Event == "val":
			validation.add(Point{float64(r.Step), *r.Loss})
		}
		return true
	})
	return Losses{training.means, validation.means}, err
}

// series keeps the means of equal windows, and doubles their length when there are too many.
type series struct {
	means     []Point
	window    int // points in each mean
	remaining int // points that the last mean still has room for
}

func (s *series) add(p Point) {
	if s.remaining > 0 {
		last := &s.means[len(s.means)-1]
		s.remaining--
		*last = interpolate(*last, p, 1/float64(s.window-s.remaining))
		return
	}
	if len(s.means) == MaxPoints {
		for i := range MaxPoints / 2 {
			s.means[i] = interpolate(s.means[2*i], s.means[2*i+1], 0.5)
		}
		s.means, s.window = s.means[:MaxPoints/2], 2*s.window
	}
	s.means, s.remaining = append(s.means, p), s.window-1
}

func interpolate(a, b Point, share float64) Point {
	return Point{a.Step*(1-share) + b.Step*share, a.Loss*(1-share) + b.Loss*share}
}
