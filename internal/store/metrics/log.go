// Package metrics keeps a run's figures as JSON Lines.
//
// A line is any JSON object. Three fields mean something here: "step", by which a resumed run's
// log is cut back, and "loss" on lines whose "event" is "step" or "val", which make the curve.
// Lines that are not such objects, as a crash can leave, or longer than 1 MiB are passed over.
package metrics

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gradus-ml/gradus/internal/format/jsonline"
)

const maxLine = 1 << 20

// A Log appends to a metrics file. Each line is written at once, so others can follow the file.
// It is not safe for concurrent use.
type Log struct {
	file *os.File
	size int64 // of the whole lines
}

// Open opens or creates the log at path for a run that has made step updates. It drops everything
// from the first line of a later step, since the run will do those again, and a torn last line.
func Open(path string, step int) (*Log, error) {
	if err := checkRegular(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	size, err := scan(file, func(r record) bool { return r.Step <= step })
	if err == nil {
		err = file.Truncate(size)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &Log{file: file, size: size}, nil
}

func checkRegular(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: remove it", path)
	}
	return nil
}

// Append adds v, a struct or map, as one line. Numbers that are not finite become null. After a
// failure the file still has whole lines only, and Append may be called again.
func (l *Log) Append(v any) error {
	w := io.NewOffsetWriter(l.file, l.size)
	if err := jsonline.Write(w, v); err != nil {
		_ = l.file.Truncate(l.size)
		return err
	}
	written, err := w.Seek(0, io.SeekCurrent)
	l.size += written
	return err
}

// Sync makes the lines durable. Call it before a save, so that the log is never behind one.
func (l *Log) Sync() error { return l.file.Sync() }

// Close closes the file.
func (l *Log) Close() error { return l.file.Close() }

type record struct {
	Event string   `json:"event"`
	Step  int      `json:"step"`
	Loss  *float64 `json:"loss"`
}

// scan calls accept with each record until it returns false, and returns the length of the whole lines
// before that point.
func scan(r io.Reader, accept func(record) bool) (int64, error) {
	var (
		lines      = bufio.NewReader(r)
		line       []byte
		start, end int64
	)
	for {
		piece, err := lines.ReadSlice('\n')
		end += int64(len(piece))
		if end-start <= maxLine {
			line = append(line, piece...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return start, nil
		case err != nil:
			return 0, err
		}
		var r record
		if end-start <= maxLine && json.Unmarshal(line, &r) == nil && !accept(r) {
			return start, nil
		}
		start, line = end, line[:0]
	}
}
