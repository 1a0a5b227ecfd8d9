package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestClassifiesNewPoints(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	var accuracy float64
	_, last, _ := strings.Cut(out.String(), "new points:")
	if _, err := fmt.Sscanf(last, "%f%%", &accuracy); err != nil || accuracy < 97 {
		t.Errorf("%v: it printed\n%s", err, &out)
	}
}
