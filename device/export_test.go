package device

import (
	"errors"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/sys/scratch"
)

// ErrDisk is what a [Disk] fails with.
var ErrDisk = errors.New("the test's disk failed")

// Disk is a spill file that can fail one read or write.
type Disk struct {
	*scratch.File
	FailIn atomic.Int64 // 1 fails the next access, 2 the one after, and so on
}

// Place is like the function, but spills all that can be spilled, however small the module is.
func (d *Disk) Place(module any, options PlaceOptions) (*Placement, error) {
	plan, err := planFor(module, options)
	if err != nil {
		return nil, err
	}
	plan.KeptActivations, plan.Root.StateOnDisk = 0, true
	plan.BaseOnDisk = plan.Base
	for _, b := range plan.Blocks {
		b.ValuesOnDisk, b.GradientOnDisk, b.StateOnDisk = true, true, true
	}
	d.File, err = createSpill(plan, options)
	if err != nil {
		return nil, err
	}
	return place(plan, d, options)
}

func (d *Disk) ReadAt(p []byte, offset int64) (int, error) {
	if d.FailIn.Add(-1) == 0 {
		return 0, ErrDisk
	}
	return d.File.ReadAt(p, offset)
}

func (d *Disk) WriteAt(p []byte, offset int64) (int, error) {
	if d.FailIn.Add(-1) == 0 {
		return 0, ErrDisk
	}
	return d.File.WriteAt(p, offset)
}
