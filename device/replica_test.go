package device

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gradus-ml/gradus/tensor"
)

// runGroup runs fn on three replicas in one group.
func runGroup(t *testing.T, fn func(ctx context.Context, g *Group) error) error {
	return Run(t.Context(), 3, RunOptions{}, func(ctx context.Context, r *Replica) error { return fn(ctx, must(r.Group(r.All()))) })
}

func TestOneFailureEndsTheOthers(t *testing.T) {
	cause := errors.New("no data")
	err := runGroup(t, func(ctx context.Context, g *Group) error {
		switch g.Index() {
		case 0:
			if err := g.Barrier(context.WithoutCancel(ctx)); !errors.Is(err, cause) {
				t.Errorf("the barrier returned %v", err)
			}
		case 1:
			return cause
		}
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, cause) || err.Error() != "replica 1: no data" {
		t.Errorf("got %v", err)
	}
}

func TestAbortAndGoexitEndTheJob(t *testing.T) {
	for phrase, end := range map[string]func(*Replica){
		"replica 2: gave up":            func(r *Replica) { r.Abort(errors.New("gave up")) },
		"without returning":             func(*Replica) { runtime.Goexit() },
		"replica 2, which has finished": func(*Replica) {},
	} {
		wantError(t, runGroup(t, func(ctx context.Context, g *Group) error {
			if g.Index() == 2 {
				end(g.replica)
				return nil
			}
			return g.Barrier(ctx)
		}), phrase)
	}
}

func TestReplicasCanStopInGoodOrderAfterACancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Run(ctx, 3, RunOptions{}, func(ctx context.Context, r *Replica) error {
		return must(r.Group(r.All())).Barrier(context.WithoutCancel(ctx))
	}); err != nil {
		t.Error(err)
	}
}

func TestMembersThatDisagreeAreTold(t *testing.T) {
	floats := tensor.Zeros(tensor.Float32, 6)
	for phrase, odd := range map[string]func(context.Context, *Group) (*tensor.Tensor, error){
		"of 7 float32": func(ctx context.Context, g *Group) (*tensor.Tensor, error) {
			return g.AllReduce(ctx, tensor.Zeros(tensor.Float32, 7), Sum)
		},
		"of 6 int32": func(ctx context.Context, g *Group) (*tensor.Tensor, error) {
			return g.AllReduce(ctx, floats.Convert(tensor.Int32), Sum)
		},
		"(max)":          func(ctx context.Context, g *Group) (*tensor.Tensor, error) { return g.AllReduce(ctx, floats, Max) },
		"reduce-scatter": func(ctx context.Context, g *Group) (*tensor.Tensor, error) { return g.ReduceScatter(ctx, floats, Sum) },
		"all-gather":     func(ctx context.Context, g *Group) (*tensor.Tensor, error) { return g.AllGather(ctx, floats) },
		"from member 2":  func(ctx context.Context, g *Group) (*tensor.Tensor, error) { return g.Broadcast(ctx, floats, 2) },
		"a barrier":      func(ctx context.Context, g *Group) (*tensor.Tensor, error) { return nil, g.Barrier(ctx) },
	} {
		wantError(t, runGroup(t, func(ctx context.Context, g *Group) (err error) {
			if g.Index() == 1 {
				_, err = odd(ctx, g)
			} else {
				_, err = g.AllReduce(ctx, floats, Sum)
			}
			wantError(t, err, phrase)
			return nil
		}), phrase, "an all-reduce (sum) of 6 float32")
	}
}

func TestBadArguments(t *testing.T) {
	one := tensor.Scalar[float32](1)
	wantError(t, runGroup(t, func(ctx context.Context, g *Group) error {
		_, err := g.Broadcast(ctx, one, 3)
		return err
	}), "from 0 to 2, not 3")
	wantError(t, runGroup(t, func(ctx context.Context, g *Group) error {
		_, err := g.AllReduce(ctx, one, 0)
		return err
	}), "unknown reduction")
	onReplicas(t, 2, func(r *Replica) error {
		_, errZero := r.Group(Grouping{})
		_, errCount := r.Group(assigned("000"))
		return errors.Join(refused(errZero, "zero Grouping"), refused(errCount, "for 3 replicas", "has 2"))
	})
	wantError(t, Run(t.Context(), 0, RunOptions{}, nil), "replicas, not 0")
	wantError(t, Run(t.Context(), 1, RunOptions{Timeout: -1}, nil), "negative")
}

func TestOneGroupRefusesTwoGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wantError(t, runGroup(t, func(ctx context.Context, g *Group) error {
			if g.Index() > 0 {
				<-ctx.Done()
				return nil
			}
			go g.Barrier(ctx) //nolint:errcheck // either call may be the one refused, and the job then fails
			return g.Barrier(ctx)
		}), "two goroutines")
	})
}

func TestABusyReplicaIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := runGroup(t, func(ctx context.Context, g *Group) error {
			if g.Index() == 0 {
				time.Sleep(10 * g.replica.Timeout())
			}
			return g.Barrier(ctx)
		}); err != nil {
			t.Error(err)
		}
	})
}
