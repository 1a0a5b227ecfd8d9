// Package progress shows how far long work has come: on a terminal as a bar that is redrawn in
// place, elsewhere as a whole line now and then. It writes no escape codes to either.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"

	"github.com/gradus-ml/gradus/internal/cli"
)

const (
	redrawInterval = 100 * time.Millisecond
	lineInterval   = 10 * time.Second
	minBarWidth    = len("100%")
	maxBarWidth    = 30
)

// A Bar shows one piece of work. Its methods are safe for concurrent use.
type Bar struct {
	w       io.Writer
	columns func() int // 0 when w is not a terminal
	now     func() time.Time

	mu        sync.Mutex
	began     time.Time // of the first report, from which the pace is measured
	firstDone int64
	shown     time.Time
	drawn     string // what the terminal's last line holds
}

// New returns a bar that writes to w, usually standard error. It shows nothing until a report.
func New(w io.Writer) *Bar {
	columns := func() int { return cli.Columns(w) }
	if os.Getenv("TERM") == "dumb" {
		columns = func() int { return 0 }
	}
	return &Bar{w: w, columns: columns, now: time.Now}
}

// Live reports whether the bar is redrawn in place. If not, a caller that prints a line for each
// step has no need of it.
func (b *Bar) Live() bool { return b.columns() > 0 }

// Status is the state of training or evaluation.
type Status struct {
	Done, Total     int64 // steps or rows; Done need not start at 0, and Total is 0 if unknown
	Loss            float64
	TokensPerSecond float64
	Left            time.Duration // 0: estimated from the pace of the reports
}

// Update reports on training or evaluation. With its bar the line fits 40 columns.
func (b *Bar) Update(s Status) {
	count := fmt.Sprint(s.Done)
	if s.Total > 0 {
		count += fmt.Sprint("/", s.Total)
	}
	b.report(s.Done, s.Total, s.Left, count, func(float64) string {
		return fmt.Sprintf("loss %.3f %s tok/s", s.Loss, FormatCount(s.TokensPerSecond))
	})
}

// Bytes reports on the download or reading of the named file. total is 0 or less if unknown.
func (b *Bar) Bytes(name string, done, total int64) {
	b.report(done, total, 0, cli.OneLine(name), func(perSecond float64) string {
		if perSecond == 0 {
			return cli.FormatSize(done)
		}
		return fmt.Sprintf("%s %s/s", cli.FormatSize(done), cli.FormatSize(int64(perSecond)))
	})
}

func (b *Bar) report(done, total int64, left time.Duration, label string, figures func(perSecond float64) string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.now()
	first := b.began.IsZero() || done < b.firstDone
	if first {
		b.began, b.firstDone, b.shown = now, done, now
	}
	waited := now.Sub(b.shown)
	if !first && waited < redrawInterval && done != total {
		return
	}
	columns := b.columns()
	if columns == 0 && waited < lineInterval {
		return
	}
	b.shown = now

	var perSecond float64
	if elapsed := now.Sub(b.began).Seconds(); elapsed > 0 {
		perSecond = float64(done-b.firstDone) / elapsed
	}
	if left == 0 && perSecond > 0 && total > done {
		const century = 100 * 365 * 24 * 3600
		left = time.Duration(min(float64(total-done)/perSecond, century) * float64(time.Second))
	}
	text := figures(perSecond)
	if left > 0 {
		text += " " + FormatDuration(left) + " left"
	}
	if columns == 0 {
		fmt.Fprintf(b.w, "%s: %s\n", label, text)
		return
	}
	// The last column stays empty, as some terminals wrap on reaching it.
	b.draw(layout(label, text, done, total, columns-1), columns-1)
}

// layout fits a line to width: the figures come first, then the bar, then the label.
func layout(label, figures string, done, total int64, width int) string {
	room := width - len(figures) - 1
	prefix := ""
	if need := displayWidth(label) + 1; room-need >= 3*minBarWidth || total <= 0 && room >= need {
		prefix, room = label+" ", room-need
	}
	if total > 0 && room >= minBarWidth {
		prefix += gauge(float64(done)/float64(total), min(room, maxBarWidth)) + " "
	}
	return prefix + figures[:min(len(figures), max(width, 0))]
}

// gauge draws a percentage and a bar in at most width columns. The rest of the line is ours,
// since progressbar's own rate and times don't fit a narrow terminal beside the loss.
func gauge(share float64, width int) string {
	const scale = 1000
	bar := progressbar.NewOptions(scale,
		progressbar.OptionSetWriter(io.Discard),
		progressbar.OptionSetWidth(max(width-len("100% "), 0)),
		progressbar.OptionSetTheme(progressbar.Theme{Saucer: "█", SaucerPadding: "░"}),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetRenderBlankState(true))
	_ = bar.Set(int(scale * min(max(share, 0), 1))) // Only its writer could fail.
	return strings.TrimSpace(bar.String())
}

// displayWidth is at least the width of s on a terminal, where some characters take two columns.
func displayWidth(s string) int { return min(len(s), 2*utf8.RuneCountInString(s)) }

// draw replaces the terminal's last line, blanking at most width columns of the old one.
// The cursor goes back to the start, so that an echo such as ^C lands where the next draw blanks it.
func (b *Bar) draw(line string, width int) {
	old := min(displayWidth(strings.NewReplacer("█", " ", "░", " ").Replace(b.drawn)), max(width, 0))
	if line == "" && old == 0 {
		return
	}
	fmt.Fprintf(b.w, "\r%s\r%s\r", strings.Repeat(" ", old), line)
	b.drawn = line
}

// Above calls print, which writes whole lines to any stream, with the bar out of the way.
func (b *Bar) Above(print func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	line, width := b.drawn, b.columns()-1
	b.draw("", width)
	print()
	b.draw(line, width)
}

// Clear removes the bar. A later report starts a new piece of work.
func (b *Bar) Clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.draw("", b.columns()-1)
	b.began = time.Time{}
}

// FormatCount shows x in at most five characters, as in 183, 12.3k or 124M.
func FormatCount(x float64) string {
	unit := ""
	for _, larger := range []string{"k", "M", "G", "T"} {
		if x < 999.5 {
			break
		}
		x, unit = x/1000, larger
	}
	if x < 1 {
		return fmt.Sprintf("%.2g%s", x, unit)
	}
	return fmt.Sprintf("%.3g%s", x, unit)
}

// FormatDuration shows d in its two largest units, as in 45s, 3m07s, 2h05m or 3d04h.
func FormatDuration(d time.Duration) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch s := int64((d + time.Second - 1) / time.Second); {
	case s < minute:
		return fmt.Sprintf("%ds", s)
	case s < hour:
		return fmt.Sprintf("%dm%02ds", s/minute, s%minute)
	case s < day:
		return fmt.Sprintf("%dh%02dm", s/hour, s%hour/minute)
	case s < 100*day:
		return fmt.Sprintf("%dd%02dh", s/day, s%day/hour)
	default:
		return fmt.Sprintf("%dd", s/day)
	}
}
