//go:build !nompi && !android && linux && (amd64 || arm64)

package driver

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestThroughC runs on testdata/stub.c, which aborts if it gets other values than these.
func TestThroughC(t *testing.T) {
	tools(t)
	ok := func(errs ...error) {
		t.Helper()
		for _, err := range errs {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	api, err := Load()
	ok(err)
	d, err := Open(api, 1)
	ok(err)
	if free, total, err := d.Memory(); d.Name != "Stub" || free != 5<<32 || total != 6<<32 {
		t.Fatal(d.Name, free, total, err)
	}

	p, err := d.Alloc(256)
	ok(err)
	pinned, err := d.AllocHost(4)
	ok(err)
	copy(pinned, "abcd")
	got := make([]byte, 4)
	if ok(d.Upload(p, pinned), d.Clear(p+1, 2), d.Download(got, p), d.Free(p)); string(got) != "a\x00\x00d" {
		t.Errorf("downloaded %q", got)
	}

	if _, err := d.LoadModule("bad"); err == nil || !strings.HasSuffix(err.Error(), "stub's error (CUDA error 218): line 1 is bad") {
		t.Errorf("a bad module gave %v", err)
	}
	module, err := d.LoadModule("good")
	ok(err)
	f, err := module.Function("f")
	ok(err, d.Launch(f, 70000, 96, []byte("abcd")))
	event, err := d.NewEvent()
	ok(err, d.Record(event))
	if elapsed, err := d.Elapsed(event, event); elapsed != 1500*time.Microsecond {
		t.Error(elapsed, err)
	}

	for _, narrow := range []bool{false, true} {
		ok(d.Multiply(Product{3, 4, 5, 2, Operand{0x200000004, 6, 40, true}, Operand{0x300000010, 7, 50, true}, Operand{0x400000000, 8, 60, false},
			narrow, 0x500000008, narrow}))
	}
	for _, plan := range d.plans {
		d.destroy(plan)
	}
	if text := api.LtGetStatusString(StatusNotSupported); !strings.Contains(text, "not supported") {
		t.Errorf("cuBLAS's text is %q", text)
	}

	id, err := d.NewCommunicatorID()
	ok(err)
	c, err := d.NewCommunicator(id, 1, 3)
	ok(err)
	ok(c.ReduceScatter(256, 272, 4), c.AllGather(256, 272, 4), c.Reduce(256, 4, 2), c.Broadcast(256, 4, 2), c.Close())
}

func TestFindsWheels(t *testing.T) {
	prefix := t.TempDir()
	t.Setenv("VIRTUAL_ENV", prefix)
	for _, folder := range []string{"nvidia/cublas/lib", "nvidia/cu13/lib", "torch/lib"} {
		path := filepath.Join(prefix, "lib/python3.12/site-packages", folder, "libgradus.so")
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			t.Fatal(err)
		}
		if found := candidates([]string{"libgradus.so"}, folders()); !slices.Contains(found, path) {
			t.Errorf("%s is not among %v", path, found)
		}
	}
}
