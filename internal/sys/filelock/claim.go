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

// takeOver replaces a dead owner's file. Removing it would let a slow taker remove a quick one's, so
// takers compete for a file named after the dead claim, and the winner renames that into place.
func (c *claim) takeOver(ctx context.Context, path string) error {
	old, err := look(path)
	if err != nil {
		return err
	}
	if err := c.awaitDeath(ctx, path, old); err != nil {
		return err
	}
	heir := fmt.Sprintf("%s-%.8x", c.path, sha256.Sum256(fmt.Append(nil, len(path), old.contents, old.beat.UnixNano())))
	if err := c.take(ctx, heir); err != nil {
		return err
	}
	now, err := look(path)
	switch {
	case err == nil && now.equal(old):
		err = os.Rename(heir, path)
	case err == nil:
		err = errChanged
	}
	if err != nil {
		_ = os.Remove(heir)
	}
	return err
}

// awaitDeath returns nil once the owner of the file at path is known to be gone.
func (c *claim) awaitDeath(ctx context.Context, path string, old sighting) error {
	var holder owner
	silence := c.silence
	held := ErrLocked
	if json.Unmarshal(old.contents, &holder) == nil {
		held = fmt.Errorf("%w: process %d on %.64q", ErrLocked, holder.PID, holder.Host)
	} else {
		silence = 2 * c.beat // it is being written, or its writer was killed at that moment
	}
	switch {
	case holder.Flocked && c.flocked && holder.sameKernel(c.self): // which would not have granted the lock twice
		return nil
	case holder.visibleTo(c.self) && holder.alive():
		return held
	case holder.visibleTo(c.self):
		return nil
	}
	deadline := time.Now().Add(silence - max(0, c.fileSystemTime().Sub(old.beat)))
	for time.Now().Before(deadline) {
		if err := c.pause(ctx); err != nil {
			return err
		}
		switch now, err := look(path); {
		case err != nil:
			return err
		case !bytes.Equal(now.contents, old.contents):
			return errChanged
		case !now.beat.Equal(old.beat):
			return held
		}
	}
	return nil
}

// fileSystemTime reads the clock that dates heartbeats, from which this machine's may differ.
// If it cannot, the result is older than any heartbeat.
func (c *claim) fileSystemTime() time.Time {
	probe := c.path + "-" + rand.Text()[:8]
	if c.create(probe) != nil {
		return time.Time{}
	}
	defer os.Remove(probe)
	seen, _ := look(probe)
	return seen.beat
}

// keepAlive beats until stop is called.
func (c *claim) keepAlive() (stop func()) {
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for ticks := time.Tick(c.beat); ; {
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
		beating.Wait()
	}
}

// touch writes the file's own bytes again, so that the file server dates it. A failure is a missed beat.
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
	seen, err := look(c.path)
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

// sighting is an owner file at one moment.
type sighting struct {
	contents []byte
	beat     time.Time
}

func (s sighting) equal(other sighting) bool {
	return bytes.Equal(s.contents, other.contents) && s.beat.Equal(other.beat)
}

// look opens the file, since NFS may answer a mere stat from its cache. A missing file is errChanged.
func look(path string) (sighting, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return sighting{}, fmt.Errorf("%s is not a plain file: remove it", path)
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return sighting{}, errChanged
	}
	if err != nil {
		return sighting{}, err
	}
	defer f.Close()
	return read(f)
}

func read(f *os.File) (sighting, error) {
	info, err := f.Stat()
	if err != nil {
		return sighting{}, err
	}
	contents, err := io.ReadAll(io.LimitReader(f, 4096))
	return sighting{contents, info.ModTime()}, err
}
