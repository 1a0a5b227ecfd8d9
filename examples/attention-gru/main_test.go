package main

import (
	"io"
	"testing"
)

func TestLearnsToAttendToTheMarkedDigit(t *testing.T) {
	o, err := run(t.Context(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if o.accuracy < 0.95 || o.markedScore < o.plainScore+0.3 {
		t.Errorf("got %+v", o)
	}
}
