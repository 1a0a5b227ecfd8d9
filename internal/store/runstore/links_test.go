package runstore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

func TestNothingIsWrittenThroughALink(t *testing.T) {
	for _, name := range []string{lockFile, markerFile, MetricsFile, CurveFile} {
		dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "outside")
		w, err := Create(dir, Options{})
		check(t, err)
		_, err = w.Save(Contents{Step: 1})
		check(t, err)
		w.Close()
		check(t, os.RemoveAll(filepath.Join(dir, name)))
		if err := os.Symlink(outside, filepath.Join(dir, name)); err != nil {
			t.Skip("no symbolic links here:", err)
		}
		if _, _, err := Resume(t.Context(), dir, Options{}); err == nil || !strings.Contains(err.Error(), name+" is a link") {
			t.Errorf("%s: got %v", name, err)
		}
		if disk.Taken(outside) {
			t.Errorf("%s was written through", name)
		}
	}
}
