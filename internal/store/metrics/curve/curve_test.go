package curve

import (
	"bytes"
	"fmt"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCurvesAreDrawn(t *testing.T) {
	line := func(event string, step int, loss float64) string {
		return fmt.Sprintf(`{"event":%q,"step":%d,"loss":%g}`+"\n", event, step, loss)
	}
	for name, c := range map[string]struct {
		log          string
		blue, orange bool
	}{
		"no loss":   {log: `{"event":"start"}` + "\n"},
		"one point": {log: line("val", 0, 5), orange: true},
		"diverged":  {log: line("step", 1, 4) + line("step", 2, 1e308), blue: true},
		"flat":      {log: line("step", 1, 4) + line("step", 2, 4+1e-15) + line("val", 2, 4), blue: true, orange: true},
	} {
		log, image := filepath.Join(t.TempDir(), "log"), filepath.Join(t.TempDir(), "loss.png")
		if err := os.WriteFile(log, []byte(c.log), 0o666); err != nil {
			t.Fatal(err)
		}
		if err := Write(image, log); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var blue, orange bool
		if file, err := os.ReadFile(image); err == nil {
			picture, err := png.Decode(bytes.NewReader(file))
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			for i := range width / 2 * height / 2 {
				r, _, b, _ := picture.At(i%(width/2)*2, i/(width/2)*2).RGBA()
				blue, orange = blue || b > r+0x4000, orange || r > b+0x4000
			}
		}
		if blue != c.blue || orange != c.orange {
			t.Errorf("%s: training drawn %v, validation drawn %v", name, blue, orange)
		}
	}
}

func TestTicksAreRound(t *testing.T) {
	for _, c := range []struct {
		finest, low, high float64
		want              string
	}{
		{1, 0, 3, "0 1 2 3"}, {1, 1, 1000, "200 400 600 800 1000"}, {1e-6, 4.02, 4.33, "4.05 4.10 4.15 4.20 4.25 4.30"},
	} {
		var labels []string
		for _, tick := range (axis{low: c.low, high: c.high, finest: c.finest}).ticks() {
			labels = append(labels, tick.label)
		}
		if got := strings.Join(labels, " "); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
