package mpilink_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
	"github.com/gradus-ml/gradus/internal/dist/transport/mpilink"
	"github.com/gradus-ml/gradus/internal/dist/transport/transporttest"
)

const timeout = 5 * time.Second

func onFakeJob(t *testing.T, n int, fn func(*testing.T, *mpilink.FakeJob, []*transport.Endpoint)) {
	synctest.Test(t, func(t *testing.T) {
		job, endpoints, err := mpilink.StartFake(n, mpilink.Options{Timeout: timeout, MaxPart: 1 << 18})
		if err != nil {
			t.Fatal(err)
		}
		fn(t, job, endpoints)
		time.Sleep(time.Minute) // lets every thread end
	})
}

func TestFaults(t *testing.T) {
	for _, fault := range transporttest.Faults() {
		t.Run(fault.Name, func(t *testing.T) {
			onFakeJob(t, 3, func(t *testing.T, job *mpilink.FakeJob, endpoints []*transport.Endpoint) {
				_ = transporttest.Each(endpoints, fault.Run)
				for _, e := range endpoints {
					if err := fault.Check(e.Err()); err != nil {
						t.Error(err)
					}
				}
				if fault.Want == "" && job.Finalized != len(endpoints) {
					t.Errorf("%d ranks finalized", job.Finalized)
				}
			})
		})
	}
}

func TestAPausedRankFailsTheOthersWithinTheTimeout(t *testing.T) {
	for name, wait := range map[string]func(*transport.Endpoint) error{
		"exchange": func(e *transport.Endpoint) error { return transporttest.AllToAll(context.Background(), e, 10) },
		"close":    (*transport.Endpoint).Close,
	} {
		t.Run(name, func(t *testing.T) {
			onFakeJob(t, 4, func(t *testing.T, job *mpilink.FakeJob, endpoints []*transport.Endpoint) {
				time.Sleep(3*timeout + time.Millisecond)
				resume, start := job.Pause(3), time.Now()
				defer resume()
				var group sync.WaitGroup
				for _, e := range endpoints[:3] {
					group.Go(func() {
						err := wait(e)
						if took := time.Since(start); err == nil || !strings.Contains(err.Error(), "is not answering") || took > timeout || took < timeout/2 {
							t.Errorf("after %v: %v", took, err)
						}
					})
				}
				group.Wait()
			})
		})
	}
}

func TestAShortPauseIsForgiven(t *testing.T) {
	onFakeJob(t, 2, func(t *testing.T, job *mpilink.FakeJob, endpoints []*transport.Endpoint) {
		time.AfterFunc(timeout/2, job.Pause(1))
		if err := transporttest.Each(endpoints, func(e *transport.Endpoint) error {
			return transporttest.AllToAll(context.Background(), e, 10)
		}); err != nil {
			t.Error(err)
		}
	})
}

func TestChannelsEndWithTheLibrarysTags(t *testing.T) {
	onFakeJob(t, 2, func(t *testing.T, _ *mpilink.FakeJob, endpoints []*transport.Endpoint) {
		err := transporttest.Each(endpoints, func(e *transport.Endpoint) error {
			for range 32765 {
				e.NewChannel()
			}
			if err := transporttest.AllToAll(context.Background(), e, 10); err != nil {
				t.Errorf("the last channel: %v", err)
			}
			time.Sleep(time.Second) // until the other rank is done too
			return transporttest.AllToAll(context.Background(), e, 10)
		})
		if err == nil || !strings.Contains(err.Error(), "than the 32766 that this MPI library has tags for") {
			t.Errorf("got %v", err)
		}
	})
}
