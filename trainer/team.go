package trainer

import (
	"context"
	"errors"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/tensor"
)

// team is the replicas that train together. A team of one sends nothing.
type team struct {
	index, size int
	group       *device.Group
}

func newTeam(replica *device.Replica) (team, error) {
	if replica == nil || replica.Count() == 1 {
		return team{size: 1}, nil
	}
	group, err := replica.Group(replica.All())
	return team{replica.Index(), replica.Count(), group}, err
}

// combine is never cancelled, since that would fail the job. The transport's timeout bounds it.
func (t team) combine(reduction device.Reduction, values ...float64) ([]float64, error) {
	if t.group == nil {
		return values, nil
	}
	combined, err := t.group.AllReduce(context.Background(), tensor.New(values, len(values)), reduction)
	if err != nil {
		return nil, err
	}
	return tensor.Values[float64](combined), nil
}

func (t team) sum(value float64) (float64, error) {
	sums, err := t.combine(device.Sum, value)
	if err != nil {
		return 0, err
	}
	return sums[0], nil
}

// anyTrue sets each flag that any replica has set.
func (t team) anyTrue(flags ...*bool) error {
	values := make([]float64, len(flags))
	for i, flag := range flags {
		values[i] = float64(oneIf(*flag))
	}
	values, err := t.combine(device.Max, values...)
	for i, value := range values {
		*flags[i] = value > 0
	}
	return err
}

// requireEqual fails with the message unless all replicas have the same values.
func (t team) requireEqual(message string, values ...int64) error {
	var both []float64
	for _, value := range values {
		both = append(both, float64(value), -float64(value))
	}
	extremes, err := t.combine(device.Max, both...)
	for i := 0; i < len(extremes); i += 2 {
		if extremes[i] != -extremes[i+1] {
			return errors.New(message)
		}
	}
	return err
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
