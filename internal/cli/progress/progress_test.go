package progress

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// newBar returns a bar whose clock moves by tick at each report.
func newBar(columns int, tick time.Duration) (*Bar, *strings.Builder) {
	out, now := new(strings.Builder), time.Unix(1, 0)
	return &Bar{w: out, columns: func() int { return columns }, now: func() time.Time {
		now = now.Add(tick)
		return now
	}}, out
}

// screen plays output on a terminal that knows only carriage returns and newlines.
func screen(output string) string {
	var lines []string
	for line := range strings.SplitSeq(output, "\n") {
		var cells []rune
		for pass := range strings.SplitSeq(line, "\r") {
			written := []rune(pass)
			cells = append(written, cells[min(len(written), len(cells)):]...)
		}
		lines = append(lines, strings.TrimRight(string(cells), " "))
	}
	return strings.Join(lines, "\n")
}

func TestTerminal(t *testing.T) {
	bar, out := newBar(40, time.Second)
	bar.Update(Status{Done: 100, Total: 200, Loss: 10.5, TokensPerSecond: 123456})
	bar.Update(Status{Done: 101, Total: 200, Loss: 4.6778, TokensPerSecond: 183})
	bar.Above(func() { out.WriteString("val\n") })
	if got, want := screen(out.String()), "val\n50% █░ loss 4.678 183 tok/s 1m39s left"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	bar.Clear()
	bar.Bytes("a.bin", 5<<20, -1)
	if got, want := screen(out.String()), "val\na.bin 5 MiB"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheEchoOfCtrlCLeavesNoTrace(t *testing.T) {
	bar, out := newBar(40, time.Second)
	bar.Update(Status{Done: 1, Total: 2, Loss: 1, TokensPerSecond: 1})
	out.WriteString("^C")
	bar.Above(func() { out.WriteString("saved\n") })
	bar.Clear()
	if got, want := screen(out.String()), "saved\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPipeGetsWholeLinesNowAndThen(t *testing.T) {
	bar, out := newBar(0, 5*time.Second)
	for i := range int64(5) {
		bar.Bytes("a\x1b.bin", i*5<<20, 100<<20)
	}
	bar.Above(func() {})
	bar.Clear()
	if want := `a\x1b.bin: 10 MiB 1 MiB/s 1m30s left` + "\n" + `a\x1b.bin: 20 MiB 1 MiB/s 1m20s left` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out, want)
	}
}

func TestLineAlwaysFits(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		columns := rapid.SampledFrom([]int{1, 2, 20, 40, 41, 80}).Draw(t, "columns")
		bar, out := newBar(columns, time.Second)
		bar.Update(Status{
			Done:            rapid.Int64Range(0, 1e9).Draw(t, "done"),
			Total:           rapid.Int64Range(0, 1e9).Draw(t, "total"),
			Loss:            rapid.Float64Range(0, 99).Draw(t, "loss"),
			TokensPerSecond: rapid.Float64Range(0.1, 1e9).Draw(t, "rate"),
			Left:            time.Duration(rapid.Int64Range(1, 1e18).Draw(t, "left")),
		})
		line := screen(out.String())
		if utf8.RuneCountInString(line) >= columns || columns >= 40 && !strings.HasSuffix(line, " left") {
			t.Fatalf("got %q", line)
		}
	})
}

func TestFormats(t *testing.T) {
	for want, got := range map[string]string{
		"0.25": FormatCount(0.25), "1k": FormatCount(999.6), "12.3k": FormatCount(12345), "124M": FormatCount(124439808),
		"1s": FormatDuration(time.Millisecond), "2h05m": FormatDuration(125 * time.Minute), "3d04h": FormatDuration(76 * time.Hour),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
