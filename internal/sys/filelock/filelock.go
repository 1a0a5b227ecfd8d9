// Package filelock keeps two processes from writing the same thing, on any file system.
//
// The system's lock is not enough: a cluster's file system may have none, have it on some nodes
// only, or grant it once on each node. So a holder always makes an owner file beside the lock file
// too, and rewrites it every two seconds. A killed holder's claim is taken over at once on its own
// machine, and after 30 seconds of silence on another.
package filelock

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

var (
	// ErrLocked means that another process, or another Lock of this one, holds the lock.
	ErrLocked = errors.New("another process holds the lock")
	// ErrLost means that a lock is no longer its holder's.
	ErrLost = errors.New("the lock was removed, or taken over by another process while this one stood still")
)

// Lock is a lock that is held.
type Lock struct {
	claim *claim
	close func() error
}

// TryLock takes the lock file at path, which it creates if need be, or returns an error that is
// [ErrLocked]. It waits only to learn whether a holder on another machine is alive: for its next
// heartbeat, or else for the rest of the 30 seconds.
func TryLock(path string) (*Lock, error) { return thisSystem().tryLock(context.Background(), path) }

// Wait is TryLock, but waits for the holder to finish or for ctx to end.
func Wait(ctx context.Context, path string) (*Lock, error) { return thisSystem().wait(ctx, path) }

// Check returns an error that is [ErrLost] if the lock is no longer held, which can happen to a
// process that was suspended or cut off from the file system. Call it before changing what the lock guards.
func (l *Lock) Check() error { return l.claim.check() }

// Close releases the lock. The lock file stays, since another process may have it open.
func (l *Lock) Close() error { return l.close() }

func ownerPath(path string) string {
	dir, name := filepath.Split(path)
	return dir + "." + strings.TrimPrefix(name, ".") + ".owner"
}

// system is what a lock depends on. Tests stand in for other machines and file systems with it.
type system struct {
	self                  process
	flock                 func(*flock.Flock) (bool, error)
	heartbeat, staleAfter time.Duration
}

func thisSystem() system {
	return system{self: thisProcess(), flock: (*flock.Flock).TryLock, heartbeat: 2 * time.Second, staleAfter: 30 * time.Second}
}

func (s system) wait(ctx context.Context, path string) (*Lock, error) {
	for {
		lock, err := s.tryLock(ctx, path)
		if !errors.Is(err, ErrLocked) {
			return lock, err
		}
		if err := s.pause(ctx); err != nil {
			return nil, err
		}
	}
}

func (s system) pause(ctx context.Context) error {
	select {
	case <-time.After(s.heartbeat / 20):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s system) tryLock(ctx context.Context, path string) (*Lock, error) {
	file, err := s.lockFile(path, os.O_RDWR) // NFSv4 locks only what is open for writing
	if errors.Is(err, fs.ErrPermission) {
		file, err = s.lockFile(path, os.O_RDONLY) // another user's, in a shared folder
	}
	if err != nil {
		return nil, err
	}
	c := newClaim(s, ownerPath(path), file.Locked())
	if err := c.take(ctx, c.path); err != nil {
		_ = file.Close()
		return nil, err
	}
	stop := c.keepAlive()
	return &Lock{claim: c, close: sync.OnceValue(func() error {
		stop()
		return errors.Join(c.release(), file.Close())
	})}, nil
}

// lockFile returns the file unlocked if the system cannot lock it, whatever reason it gives.
func (s system) lockFile(path string, flag int) (*flock.Flock, error) {
	file := flock.New(path, flock.SetFlag(os.O_CREATE|flag), flock.SetPermissions(0o666))
	locked, err := s.flock(file)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Op == "open" {
		return nil, err
	}
	if err == nil && !locked {
		return nil, ErrLocked
	}
	return file, nil
}
