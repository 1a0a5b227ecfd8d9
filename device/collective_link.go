package device

import (
	"context"
	"errors"
	"time"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// connect gives the group a link, for sums and gathers of buffers on a device. It is collective.
func (g *Group) connect(ctx context.Context, on backend.Backend) error {
	linker, ok := on.(backend.Linker)
	if g.Size() == 1 {
		return nil
	} else if !ok {
		return g.fail(errors.New("this device has no collectives, so it can't be a replica's"))
	}
	id, err := linker.NewLinkID() // Every member makes one, so that each finds a missing library by itself.
	if err != nil {
		return g.fail(err)
	}
	shared := array.Alloc(array.Int32, (len(id)+3)/4)
	copy(shared.Bytes(), id)
	if err := g.broadcast(ctx, shared, 0); err != nil {
		return err
	}
	g.link, err = linker.Link(shared.Bytes()[:len(id)], g.index, g.Size())
	if err != nil {
		return g.fail(err)
	}
	closed, ended := make(chan struct{}), make(chan struct{})
	g.stopWatching = func() { close(closed); <-ended }
	go func() {
		defer close(ended)
		g.watch(closed)
	}()
	return nil
}

// watch aborts the link if the job fails, since a device would wait for ever for a member that has.
func (g *Group) watch(closed <-chan struct{}) {
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-closed:
			return
		case <-tick:
		}
		if err := g.replica.endpoint().Err(); err != nil {
			g.link.Abort(err)
			return
		}
	}
}

// disconnect closes the link that connect made, if any.
func (g *Group) disconnect() error {
	if g == nil || g.stopWatching == nil {
		return nil
	}
	defer g.stopWatching()
	return g.link.Close()
}

// overLink runs one of the link's collectives.
func (g *Group) overLink(collective func(backend.Link, array.Buffer) error, flat array.Buffer) error {
	if g.Size() == 1 {
		return nil
	}
	if err := collective(g.link, flat); err != nil {
		return g.fail(err)
	}
	return nil
}
