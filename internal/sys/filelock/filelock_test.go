package filelock

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// failing is this machine, on a file system whose locks fail with err.
func failing(err error) system {
	s := thisSystem()
	s.flock = func(*flock.Flock) (bool, error) { return false, err }
	return s
}

// node is another machine, whose locks no other machine sees.
func node(host string) system {
	s := failing(syscall.ENOLCK)
	s.self = process{Host: host, PID: 1, Boot: host}
	s.heartbeat = 10 * time.Millisecond
	return s
}

func mustLock(t *testing.T, s system, path string) *Lock {
	t.Helper()
	lock, err := s.tryLock(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lock.Close() })
	return lock
}

// abandon leaves the claim of a holder on another machine, last heard of an hour ago.
func abandon(t *testing.T, path string) *claim {
	t.Helper()
	c := newClaim(node("gone"), ownerPath(path), true)
	long := time.Now().Add(-time.Hour)
	if err := errors.Join(c.create(c.path), os.Chtimes(c.path, long, long)); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTwoWritersNeverMeet(t *testing.T) {
	systems := map[string]system{
		"locks": thisSystem(), "ENOLCK": failing(syscall.ENOLCK), "ENOSYS": failing(syscall.ENOSYS),
		"EBADF": failing(syscall.EBADF), "unsupported": failing(errors.ErrUnsupported), "node": node("b"),
	}
	for firstName, first := range systems {
		for secondName, second := range systems {
			t.Run(firstName+" then "+secondName, func(t *testing.T) {
				first.heartbeat, second.heartbeat = 10*time.Millisecond, 10*time.Millisecond
				path := filepath.Join(t.TempDir(), ".lock")
				lock := mustLock(t, first, path)
				if _, err := second.tryLock(t.Context(), path); !errors.Is(err, ErrLocked) {
					t.Fatalf("the second writer got %v", err)
				}
				if err := errors.Join(lock.Check(), lock.Close(), mustLock(t, second, path).Close()); err != nil {
					t.Fatal(err)
				}
				entries, _ := os.ReadDir(filepath.Dir(path))
				if len(entries) > 1 || len(entries) == 1 && entries[0].Name() != ".lock" {
					t.Errorf("left behind: %v", entries)
				}
			})
		}
	}
}

func TestKilledHolder(t *testing.T) {
	if path := os.Getenv("FILELOCK_TEST_HOLD"); path != "" {
		mustLock(t, failing(syscall.ENOLCK), path)
		fmt.Println("held")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	path := filepath.Join(t.TempDir(), ".lock")
	child := exec.Command(os.Args[0], "-test.run=^TestKilledHolder$")
	child.Env = append(os.Environ(), "FILELOCK_TEST_HOLD="+path)
	stdin, _ := child.StdinPipe()
	defer stdin.Close()
	stdout, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "held\n" {
		t.Fatalf("the child said %q", line)
	}
	if _, err := TryLock(path); !errors.Is(err, ErrLocked) {
		t.Errorf("while it lives: %v", err)
	}
	_ = child.Process.Kill()
	_ = child.Wait()
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	lock, err := failing(syscall.ENOLCK).tryLock(impatient, path)
	if err != nil {
		t.Fatalf("it was not taken over without waiting: %v", err)
	}
	_ = lock.Close()
}

func TestOneTakerWins(t *testing.T) {
	for range 30 {
		path := filepath.Join(t.TempDir(), "x.lock")
		old := abandon(t, path)
		locks := make([]*Lock, 8)
		var takers sync.WaitGroup
		for i := range locks {
			takers.Go(func() {
				var err error
				locks[i], err = failing(syscall.ENOLCK).tryLock(t.Context(), path)
				if err != nil && !errors.Is(err, ErrLocked) {
					t.Error(err)
				}
			})
		}
		takers.Wait()
		if err := old.release(); !errors.Is(err, ErrLost) {
			t.Errorf("the old holder was told %v", err)
		}
		winners := 0
		for _, lock := range locks {
			if lock != nil {
				winners++
				if err := errors.Join(lock.Check(), lock.Close()); err != nil {
					t.Error(err)
				}
			}
		}
		if winners != 1 {
			t.Fatalf("%d takers won", winners)
		}
	}
}

func TestSilenceIsWaitedOut(t *testing.T) {
	for _, contents := range []string{"", `{"host":"gone","pid":7}`} {
		path := filepath.Join(t.TempDir(), ".lock")
		if err := os.WriteFile(ownerPath(path), []byte(contents), 0o666); err != nil {
			t.Fatal(err)
		}
		patient := node("a")
		patient.heartbeat, patient.staleAfter = time.Hour, time.Hour
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := patient.tryLock(ctx, path); !errors.Is(err, context.Canceled) {
			t.Errorf("a fresh claim %q gave %v", contents, err)
		}
		hasty := node("a")
		hasty.staleAfter = 30 * time.Millisecond
		mustLock(t, hasty, path)
	}
}

func TestCopyOfAHeldFolderIsFree(t *testing.T) {
	path, copied := filepath.Join(t.TempDir(), ".lock"), t.TempDir()
	mustLock(t, thisSystem(), path)
	if err := os.CopyFS(copied, os.DirFS(filepath.Dir(path))); err != nil {
		t.Skip(err) // Windows does not read a locked file
	}
	mustLock(t, thisSystem(), filepath.Join(copied, ".lock"))
	entries, _ := os.ReadDir(copied)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".lock") {
			t.Errorf("%s is not a hidden file of the lock's", entry.Name())
		}
	}
}

func TestWait(t *testing.T) {
	path := filepath.Join(t.TempDir(), ".lock")
	lock := mustLock(t, thisSystem(), path)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Wait(ctx, path); !errors.Is(err, context.Canceled) {
		t.Errorf("Wait gave %v", err)
	}
	time.AfterFunc(time.Millisecond, func() { _ = lock.Close() })
	next, err := Wait(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	_ = next.Close()
	if _, err := TryLock(filepath.Join(path+"-missing", ".lock")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("in a missing folder: %v", err)
	}
}
