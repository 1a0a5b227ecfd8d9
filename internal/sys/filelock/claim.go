package filelock

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

// owner is what an owner file holds.
type owner struct {
	process
	ID      string `json:"id"`      // of this one claim
	Flocked bool   `json:"flocked"` // it has the system's lock too
}

// claim is our own owner file.
type claim struct {
	system
	path     string
	flocked  bool
	contents []byte
}

func newClaim(s system, path string, flocked bool) *claim {
	contents, _ := json.Marshal(owner{s.self, rand.Text(), flocked}) // strings and numbers cannot fail
	return &claim{system: s, path: path, flocked: flocked, contents: append(contents, '\n')}
}

// take makes the file at path ours, unless its owner is alive.
func (c *claim) take(ctx context.Context, path string) error {
	for {
		if err := c.create(path); !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := c.takeOver(ctx, path); !errors.Is(err, errChanged) {
			return err
		}
	}
}

var errChanged = errors.New("the owner file has changed hands")

func (c *claim) create(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(c.contents)
	if err := errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(path)
		return err
	}
	return nil
}

// takeOver replaces a dead owner's file. If it were removed first, a slow process could remove the new owner's.
// So processes compete to create a file named after the dead claim, and the winner renames that into place.
func (c *claim) takeOver(ctx context.Context, path string) error {
	old, err := readSnapshot(path)
	if err != nil {
		return err
	}
	if err := c.waitUntilStale(ctx, path, old); err != nil {
		return err
	}
	successor := fmt.Sprintf("%s-%.8x", c.path, sha256.Sum256(fmt.Append(nil, len(path), old.contents, old.modified.UnixNano())))
	if err := c.take(ctx, successor); err != nil {
		return err
	}
	now, err := readSnapshot(path)
	switch {
	case err == nil && now.equal(old):
		err = os.Rename(successor, path)
	case err == nil:
		err = errChanged
	}
	if err != nil {
		_ = os.Remove(successor)
	}
	return err
}

// waitUntilStale returns nil once the owner of the file at path is known to be gone.
func (c *claim) waitUntilStale(ctx context.Context, path string, old snapshot) error {
	var holder owner
	staleAfter := c.staleAfter
	held := ErrLocked
	if json.Unmarshal(old.contents, &holder) == nil {
		held = fmt.Errorf("%w: process %d on %.64q", ErrLocked, holder.PID, holder.Host)
	} else {
		staleAfter = 2 * c.heartbeat // it is being written, or its writer was killed at that moment
	}
	switch {
	case holder.Flocked && c.flocked && holder.sameKernel(c.self): // one kernel grants the lock once, so the holder is gone
		return nil
	case holder.visibleTo(c.self) && holder.alive():
		return held
	case holder.visibleTo(c.self):
		return nil
	}
	deadline := time.Now().Add(staleAfter - max(0, c.fileSystemTime().Sub(old.modified)))
	for time.Now().Before(deadline) {
		if err := c.pause(ctx); err != nil {
			return err
		}
		switch now, err := readSnapshot(path); {
		case err != nil:
			return err
		case !bytes.Equal(now.contents, old.contents):
			return errChanged
		case !now.modified.Equal(old.modified):
			return held
		}
	}
	return nil
}

// fileSystemTime reads the file server's clock, from which this machine's may differ.
// If it cannot, the result is older than any heartbeat.
func (c *claim) fileSystemTime() time.Time {
	probe := c.path + "-" + rand.Text()[:8]
	if c.create(probe) != nil {
		return time.Time{}
	}
	defer os.Remove(probe)
	seen, _ := readSnapshot(probe)
	return seen.modified
}

// keepAlive sends heartbeats until stop is called.
func (c *claim) keepAlive() (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(c.heartbeat); ; {
			select {
			case <-ticks:
				c.touch()
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		running.Wait()
	}
}

// touch writes the file's own bytes again, so that the file server sets its time. A failure skips one heartbeat.
func (c *claim) touch() {
	f, err := os.OpenFile(c.path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if seen, err := read(f); err == nil && bytes.Equal(seen.contents, c.contents) {
		_, _ = f.WriteAt(c.contents, 0)
	}
}

func (c *claim) check() error {
	seen, err := readSnapshot(c.path)
	if errors.Is(err, errChanged) || err == nil && !bytes.Equal(seen.contents, c.contents) {
		return ErrLost
	}
	return err
}

func (c *claim) release() error {
	if err := c.check(); err != nil {
		return err
	}
	return os.Remove(c.path)
}

// snapshot is an owner file at one moment.
type snapshot struct {
	contents []byte
	modified time.Time
}

func (s snapshot) equal(other snapshot) bool {
	return bytes.Equal(s.contents, other.contents) && s.modified.Equal(other.modified)
}

// readSnapshot opens the file, since NFS may answer a mere stat from its cache. A missing file is errChanged.
func readSnapshot(path string) (snapshot, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return snapshot{}, fmt.Errorf("%s is not a plain file: remove it", path)
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return snapshot{}, errChanged
	}
	if err != nil {
		return snapshot{}, err
	}
	defer f.Close()
	return read(f)
}

func read(f *os.File) (snapshot, error) {
	info, err := f.Stat()
	if err != nil {
		return snapshot{}, err
	}
	contents, err := io.ReadAll(io.LimitReader(f, 4096))
	return snapshot{contents, info.ModTime()}, err
}
