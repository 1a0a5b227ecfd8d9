package device

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/transport"
	"github.com/gradus-ml/gradus/internal/dist/transport/transporttest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
)

// Tests whose names start with TestShared run under mpirun too.
func TestMain(m *testing.M) { transporttest.Main(m) }

func onReplicas(t interface{ Fatalf(string, ...any) }, n int, fn func(r *Replica) error) {
	if err := transporttest.Run(n, func(e *transport.Endpoint) error { return fn((*Replica)(e)) }); err != nil {
		t.Fatalf("%d replicas: %v", n, err)
	}
}

// groupingsOf returns every const grouping of n replicas, and the free ones that the tests know.
func groupingsOf(n int) (all []Grouping) {
	for stride := 1; stride <= n; stride++ {
		for size := 1; size <= n; size++ {
			if g, err := NewGrouping(n, stride, size); err == nil && !slices.ContainsFunc(all, g.Equal) {
				all = append(all, g)
			}
		}
	}
	for _, free := range []string{"0110", "010011"} {
		if len(free) == n {
			all = append(all, assigned(free))
		}
	}
	return all
}

// input returns a replica's values. Their magnitudes vary, so a sum in another order has other bits.
func input[T tensor.Element](replica, n int) []T {
	random := rand.New(rand.NewPCG(uint64(replica), 1))
	values := make([]T, n)
	for i := range values {
		values[i] = T((random.Float64() - 0.5) * float64(int(1)<<random.IntN(24)))
	}
	return values
}

func same[T tensor.Element](what string, got *tensor.Tensor, err error, want []T, shape ...int) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	if got.DType() != tensor.Scalar(T(0)).DType() || !slices.Equal(got.Shape(), shape) || !slices.Equal(tensor.Values[T](got), want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, tensor.New(want, shape...))
	}
	return nil
}

// checkCollectives compares every collective on n elements with plain loops.
func checkCollectives[T tensor.Element](r *Replica, grouping Grouping, n int) error {
	ctx, g := context.Background(), must(r.Group(grouping))
	var rows [][]T
	index := 0
	for replica, group := range grouping.Assignment() {
		if replica == r.Index() {
			index = len(rows)
		}
		if group == grouping.Assignment()[r.Index()] {
			rows = append(rows, input[T](replica, n))
		}
	}
	own, shard := tensor.New(rows[index], 1, n), (n+len(rows)-1)/len(rows)
	var failures []error
	for _, reduction := range []Reduction{Sum, Max} {
		want := make([]T, shard*len(rows))
		copy(want, rows[0])
		for _, row := range rows[1:] {
			for i, v := range row {
				if reduction == Sum {
					want[i] += v
				} else if v > want[i] {
					want[i] = v
				}
			}
		}
		got, err := g.AllReduce(ctx, own, reduction)
		failures = append(failures, same("all-reduce", got, err, want[:n], 1, n))
		got, err = g.ReduceScatter(ctx, own, reduction)
		failures = append(failures, same("reduce-scatter", got, err, want[index*shard:][:shard], shard))
	}
	got, err := g.AllGather(ctx, own)
	failures = append(failures, same("all-gather", got, err, slices.Concat(rows...), len(rows), 1, n))
	for root, row := range rows {
		got, err = g.Broadcast(ctx, own, root)
		failures = append(failures, same("broadcast", got, err, row, 1, n))
	}
	failures = append(failures, same("the input", own, nil, rows[index], 1, n), g.Barrier(ctx))
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("%d elements over %v: %w", n, grouping, err)
	}
	return nil
}

func TestSharedCollectivesMatchPlainLoops(t *testing.T) {
	for _, replicas := range transporttest.Sizes(1, 2, 3, 4, 6) {
		for _, grouping := range groupingsOf(replicas) {
			for _, n := range []int{0, 1, 5, 735} {
				onReplicas(t, replicas, func(r *Replica) error {
					return errors.Join(checkCollectives[float32](r, grouping, n), checkCollectives[float64](r, grouping, n), checkCollectives[int32](r, grouping, n))
				})
			}
		}
	}
}

func TestSharedCollectivesOfSeveralRounds(t *testing.T) {
	if testing.Short() {
		t.Skip("large buffers")
	}
	for _, replicas := range transporttest.Sizes(3) {
		onReplicas(t, replicas, func(r *Replica) error {
			ctx, g := t.Context(), must(r.Group(r.All()))
			flat := make([]float64, replicas*copyPartBytes/8+1001)
			fill := func(times int) {
				for i := range flat {
					flat[i] = float64(i * times)
				}
			}
			check := func(what string, err error, times int) error {
				for i := 0; i < len(flat) && err == nil; i++ {
					if flat[i] != float64(i*times) {
						return fmt.Errorf("%s: element %d is %v, want %d", what, i, flat[i], i*times)
					}
				}
				return err
			}
			fill(r.Index() + 1)
			if err := check("all-reduce", g.allReduce(ctx, array.Wrap(flat), Sum), replicas*(replicas+1)/2); err != nil {
				return err
			}
			fill(r.Index() + 1)
			return check("broadcast", g.broadcast(ctx, array.Wrap(flat), 1), 2)
		})
	}
}

func TestSharedGroupsRunAtOnce(t *testing.T) {
	for _, replicas := range transporttest.Sizes(4) {
		onReplicas(t, replicas, func(r *Replica) error {
			var all errgroup.Group
			for i, grouping := range append(groupingsOf(replicas), r.All()) {
				g := must(r.Group(grouping))
				all.Go(func() (err error) {
					for round := 0; round < 20 && err == nil; round++ {
						value := int32(100*i + round)
						got, errSum := g.AllReduce(t.Context(), tensor.Scalar(value).Expand(50), Sum)
						err = same("sum", got, errSum, slices.Repeat([]int32{value * int32(g.Size())}, 50), 50)
					}
					return err
				})
			}
			return all.Wait()
		})
	}
}

func TestSharedBytesSentAreTheLeastPossible(t *testing.T) {
	for _, replicas := range transporttest.Sizes(2, 3, 4) {
		onReplicas(t, replicas, func(r *Replica) error {
			ctx, g, flat := t.Context(), must(r.Group(r.All())), array.Alloc(array.Float32, 600)
			sends := func(want int, collective func() error) error {
				before := r.BytesSent()
				err := collective()
				if got := r.BytesSent() - before - int64(callBytes*(replicas-1)); err == nil && got != int64(want) {
					return fmt.Errorf("sent %d bytes of data, want %d", got, want)
				}
				return err
			}
			others, relayed := 2400*(replicas-1)/replicas, 2400*(replicas-2)/(replicas-1)
			if r.Index() == 0 {
				relayed = 2400
			}
			return errors.Join(
				sends(2*others, func() error { return g.allReduce(ctx, flat, Sum) }),
				sends(others, func() error { return g.reduceScatter(ctx, flat, Sum) }),
				sends(others, func() error { return g.allGather(ctx, flat) }),
				sends(relayed, func() error { return g.broadcast(ctx, flat, 0) }))
		})
	}
}

func TestSharedMaxKeepsNaN(t *testing.T) {
	for _, replicas := range transporttest.Sizes(3) {
		onReplicas(t, replicas, func(r *Replica) error {
			values := make([]float32, replicas)
			values[r.Index()] = float32(math.NaN())
			got, err := must(r.Group(r.All())).AllReduce(t.Context(), tensor.New(values), Max)
			if err == nil && slices.ContainsFunc(tensor.Values[float64](got), func(v float64) bool { return !math.IsNaN(v) }) {
				return fmt.Errorf("got %v, want all NaN", got)
			}
			return err
		})
	}
}

func TestCollectivesOverAnyGrouping(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		grouping, n := anyGrouping(t), rapid.IntRange(0, 40).Draw(t, "elements")
		onReplicas(t, grouping.Replicas(), func(r *Replica) error { return checkCollectives[float32](r, grouping, n) })
	})
}

func TestBarrierWaitsForAll(t *testing.T) {
	var arrived atomic.Int64
	onReplicas(t, 5, func(r *Replica) error {
		g := must(r.Group(r.All()))
		for round := range int64(50) {
			arrived.Add(1)
			if err := g.Barrier(t.Context()); err != nil || arrived.Load() < 5*(round+1) {
				return errors.Join(err, errors.New("passed the barrier early"))
			}
		}
		return nil
	})
}

func TestSteadyCollectivesAllocateNothing(t *testing.T) {
	const runs = 200
	onReplicas(t, 3, func(r *Replica) (err error) {
		g, flat := must(r.Group(r.All())), array.Alloc(array.Float32, 1000)
		round := func() {
			err = errors.Join(err, g.allReduce(t.Context(), flat, Sum), g.reduceScatter(t.Context(), flat, Max),
				g.allGather(t.Context(), flat), g.broadcast(t.Context(), flat, 1))
		}
		if r.Index() > 0 {
			for range runs + 1 {
				round()
			}
		} else if allocations := testing.AllocsPerRun(runs, round); allocations > 1 {
			return fmt.Errorf("%v allocations a round", allocations)
		}
		return err
	})
}

// Under mpirun, give a fixed count such as -test.benchtime 100x, so that the ranks agree.
func BenchmarkAllReduce(b *testing.B) {
	for _, n := range []int{1, 1 << 18, 1 << 23} {
		b.Run(fmt.Sprint(4*n, "B"), func(b *testing.B) {
			b.SetBytes(int64(4 * n))
			b.ReportAllocs()
			onReplicas(b, transporttest.Sizes(2)[0], func(r *Replica) (err error) {
				g, flat := must(r.Group(r.All())), array.Alloc(array.Float32, n)
				for i := 0; i < b.N && err == nil; i++ {
					err = g.allReduce(b.Context(), flat, Sum)
				}
				return err
			})
		})
	}
}
