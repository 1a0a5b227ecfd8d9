package device

import (
	"errors"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// spilledBase is a parameter of an adapter's base that lives on disk, and is read for each operation that uses it.
type spilledBase struct {
	storage
	loaded array.Buffer
	pins   int
}

func (k *keeper) adoptBase() error {
	k.base = map[*param.Param]*spilledBase{}
	for _, p := range k.plan.BaseOnDisk {
		k.base[p] = &spilledBase{storage: k.newStorage(p.Len(), true)}
		if err := k.copyIn(p); err != nil {
			return err
		}
	}
	return nil
}

// checkBase refuses to train what has no gradient in any bucket, so that the replicas would drift apart.
func (k *keeper) checkBase() error {
	if slices.ContainsFunc(k.plan.Base, (*param.Param).Trainable) {
		return errors.New("a weight under an adapter was unfrozen after the module was placed: unfreeze it first")
	}
	return nil
}

func (k *keeper) pinBase(b *spilledBase) (array.Buffer, error) {
	if b.pins == 0 {
		b.loaded = k.borrow(b.hi)
		if err := b.read(b.loaded, 0); err != nil {
			k.recycle(b.loaded)
			return array.Buffer{}, err
		}
	}
	b.pins++
	return b.loaded, nil
}

func (k *keeper) unpinBase(b *spilledBase) {
	b.pins--
	if b.pins == 0 {
		k.recycle(b.loaded)
		b.loaded = array.Buffer{}
	}
}
