package mpilink

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
)

// FakeJob is an in-memory MPI, for testing the link's logic under a fake clock. Sends complete at once.
type FakeJob struct {
	mu        sync.Mutex
	ranks     []*fakeRank
	Finalized int
}

type fakeRank struct {
	job      *FakeJob
	rank     int
	messages []fakeMessage
	paused   chan struct{} // not nil while paused
}

type fakeMessage struct {
	from, tag int
	data      []byte
}

// held keeps failed links alive, as a real process would: Go panics on collecting a pinner that is still in use.
var held sync.Map

// StartFake starts n ranks on one fake job.
func StartFake(n int, options Options) (*FakeJob, []*transport.Endpoint, error) {
	job := &FakeJob{}
	for rank := range n {
		job.ranks = append(job.ranks, &fakeRank{job: job, rank: rank})
	}
	endpoints, failures := make([]*transport.Endpoint, n), make([]error, n)
	var group sync.WaitGroup
	for rank, lib := range job.ranks {
		group.Go(func() {
			endpoints[rank], failures[rank] = start(context.Background(), Launch{Size: n}, options, func(Launch) (library, error) { return lib, nil })
		})
	}
	group.Wait()
	return job, endpoints, errors.Join(failures...)
}

// Pause makes a rank's next call to the library hang until resume is called.
func (j *FakeJob) Pause(rank int) (resume func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	paused := make(chan struct{})
	j.ranks[rank].paused = paused
	return func() { close(paused) }
}

func (f *fakeRank) enter() {
	f.job.mu.Lock()
	if paused := f.paused; paused != nil {
		f.job.mu.Unlock()
		<-paused
		f.job.mu.Lock()
	}
}

func (f *fakeRank) world() (rank, size int) { return f.rank, len(f.job.ranks) }
func (f *fakeRank) maxTag() int             { return standardMaxTag }
func (f *fakeRank) park(state any)          { held.Store(state, nil) }

// pause is coarse, so that a fake minute takes few steps.
func (f *fakeRank) pause(time.Duration) { time.Sleep(20 * time.Millisecond) }

func (f *fakeRank) send(r *request, tag int) error {
	f.enter()
	defer f.job.mu.Unlock()
	to := f.job.ranks[r.peer]
	to.messages = append(to.messages, fakeMessage{f.rank, tag, slices.Clone(r.data)})
	return nil
}

func (f *fakeRank) receive(r *request, tag int) error {
	r.handle = uint64(tag)
	return nil
}

func (f *fakeRank) test(r *request) (done bool, length int, err error) {
	time.Sleep(spinTime) // the fake clock moves only while all goroutines sleep
	f.enter()
	defer f.job.mu.Unlock()
	if !r.incoming {
		return true, 0, nil
	}
	i := slices.IndexFunc(f.messages, func(m fakeMessage) bool {
		return m.tag == int(r.handle) && (r.peer == anyPeer || r.peer == m.from)
	})
	if i < 0 {
		return false, 0, nil
	}
	data := f.messages[i].data
	f.messages = slices.Delete(f.messages, i, i+1)
	if len(data) > len(r.data) {
		return false, 0, errTruncated
	}
	return true, copy(r.data, data), nil
}

func (f *fakeRank) finalize() error {
	f.enter()
	defer f.job.mu.Unlock()
	if len(f.messages) > 0 {
		return errors.New("finalized with messages unread")
	}
	f.job.Finalized++
	return nil
}
