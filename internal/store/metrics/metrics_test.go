package metrics

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestResumeCutsTheLogBack(t *testing.T) {
	const kept = `{"event":"start"}` + "\n" + `{"event":"step","step":1,"loss":3}` + "\n\x00\x00\n" +
		`{"event":"step","step":2,"loss":2}` + "\n" + `{"event":"val","step":2,"loss":2.5}` + "\n"
	long := `{"step":9,"text":"` + strings.Repeat("x", maxLine) + "\"}\n"
	for _, c := range []struct{ kept, dropped string }{
		{"", ""},
		{kept, `{"event":"step","st`},
		{kept, `{"event":"step","step":2}`},
		{kept, `{"event":"step","step":3,"loss":1}` + "\n" + `{"event":"start"}` + "\n"},
		{long + kept, long[:len(long)-1]},
	} {
		path := filepath.Join(t.TempDir(), "metrics.jsonl")
		if err := os.WriteFile(path, []byte(c.kept+c.dropped), 0o666); err != nil {
			t.Fatal(err)
		}
		log, err := Open(path, 2)
		if err != nil {
			t.Fatal(err)
		}
		err = errors.Join(log.Append(map[string]any{"loss": math.NaN()}), log.Append(map[string]int{"step": 3}), log.Sync(), log.Close())
		got, _ := os.ReadFile(path)
		if want := c.kept + "{\"loss\":null}\n{\"step\":3}\n"; err != nil || string(got) != want {
			t.Errorf("got %.300q (%v), want %.300q", got, err, want)
		}
	}
}

func TestLongRunsAreAveraged(t *testing.T) {
	var log bytes.Buffer
	for step := 1; step <= 4*700+3; step++ {
		fmt.Fprintf(&log, `{"event":"step","step":%d,"loss":%d}`+"\n", step, 10*step)
	}
	log.WriteString(`{"event":"val","step":5,"loss":null}` + "\n" + `{"event":"val","step":6,"loss":0}` + "\n" + `{"event":"val","step":7,"loss":1`)
	got, err := readLosses(&log)
	if err != nil || len(got.Training) != 701 || !slices.Equal(got.Validation, []Point{{6, 0}}) {
		t.Fatalf("got %d points and %v, %v", len(got.Training), got.Validation, err)
	}
	for i, p := range got.Training {
		want := min(float64(4*i)+2.5, 2802) // the last window has three steps
		if math.Abs(p.Step-want) > 1e-9 || math.Abs(p.Loss-10*want) > 1e-8 {
			t.Fatalf("point %d is %v, want step %v", i, p, want)
		}
	}
}

func FuzzLog(f *testing.F) {
	f.Add([]byte(`{"event":"step","step":1,"loss":1e308}` + "\n[]\n{\"step\":"))
	f.Fuzz(func(t *testing.T, text []byte) {
		size, err := scan(bytes.NewReader(text), func(record) bool { return true })
		if want := bytes.LastIndexByte(text, '\n') + 1; err != nil || size != int64(want) {
			t.Errorf("whole lines end at %d (%v), want %d", size, err, want)
		}
		if got, err := readLosses(bytes.NewReader(text)); err != nil || len(got.Training) > MaxPoints {
			t.Errorf("got %d points, %v", len(got.Training), err)
		}
	})
}
