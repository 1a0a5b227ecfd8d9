package device

import (
	"context"
	"errors"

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
	return nil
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
