package remote

import (
	"testing"

	"github.com/gradus-ml/gradus/internal/core/array"
)

func TestBufferRefusesMemoryOfAnotherKind(t *testing.T) {
	b, err := New(t.TempDir(), array.Int32, 1000, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if b.Load(array.Alloc(array.Int32, 999), 0) == nil || b.Store(0, array.Alloc(array.Float32, 1000)) == nil {
		t.Error("want errors")
	}
}
