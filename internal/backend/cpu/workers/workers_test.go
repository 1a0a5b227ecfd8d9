package workers

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// runsEachOnce reports whether a loop ran every task once, never with one worker in two places.
func runsEachOnce(team *Team, tasks int, body func()) bool {
	counts, busy := make([]int, tasks), make([]atomic.Bool, team.Threads())
	var shared atomic.Bool
	team.Run(tasks, func(worker, task int) {
		if busy[worker].Swap(true) {
			shared.Store(true)
		}
		body()
		counts[task]++
		busy[worker].Store(false)
	})
	for _, n := range counts {
		if n != 1 {
			return false
		}
	}
	return !shared.Load()
}

func TestEveryTaskRunsOnce(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		team := New(rapid.IntRange(0, 9).Draw(t, "threads"))
		for _, tasks := range rapid.SliceOfN(rapid.IntRange(0, 100), 1, 8).Draw(t, "tasks") {
			if !runsEachOnce(team, tasks, runtime.Gosched) {
				t.Fatalf("a loop of %d tasks went wrong", tasks)
			}
		}
	})
}

func TestConcurrentAndNestedLoops(t *testing.T) {
	team := New(4)
	var wg sync.WaitGroup
	for range maxJobs + 8 {
		wg.Go(func() {
			inner := func() {
				if !runsEachOnce(team, 5, runtime.Gosched) {
					t.Error("an inner loop went wrong")
				}
			}
			if !runsEachOnce(team, 9, inner) {
				t.Error("an outer loop went wrong")
			}
		})
	}
	wg.Wait()
}

// onHelper runs fn on a helper of a new team while the caller waits inside a task of its own.
func onHelper(team *Team, fn func()) {
	started := make(chan struct{})
	var once sync.Once
	team.Run(2, func(worker, _ int) {
		if worker == 0 {
			<-started
			return
		}
		once.Do(func() { close(started) })
		fn()
	})
}

func TestCallerWaitsForASlowHelper(t *testing.T) {
	done := false
	onHelper(New(2), func() {
		time.Sleep(10 * spinTime)
		done = true
	})
	if !done {
		t.Error("Run returned before its tasks")
	}
}

func TestPanicReachesTheCaller(t *testing.T) {
	fault := errors.New("fault")
	for name, run := range map[string]func(*Team){
		"on a helper": func(team *Team) { onHelper(team, func() { panic(fault) }) },
		"everywhere":  func(team *Team) { team.Run(50, func(_, _ int) { panic(fault) }) },
	} {
		t.Run(name, func(t *testing.T) {
			team := New(3)
			defer func() {
				if got, _ := recover().(error); !errors.Is(got, fault) {
					t.Errorf("recovered %v", got)
				}
				if !runsEachOnce(team, 20, func() {}) {
					t.Error("the team is broken after a panic")
				}
			}()
			run(team)
		})
	}
}

func TestGoexitReachesTheCaller(t *testing.T) {
	returned := make(chan bool, 1)
	go func() {
		defer close(returned)
		onHelper(New(2), runtime.Goexit)
		returned <- true
	}()
	if <-returned {
		t.Error("Run returned although a task never finished")
	}
}

// A helper that never left would make this test time out.
func TestIdleHelpersExit(t *testing.T) {
	team := New(5)
	team.Run(100, func(_, _ int) {})
	for team.helpers.Load() != 0 {
		time.Sleep(spinTime)
	}
	if !runsEachOnce(team, 100, func() {}) {
		t.Error("the team does not start again")
	}
}

func BenchmarkEmptyLoop(b *testing.B) {
	team := New(runtime.GOMAXPROCS(0))
	b.ReportAllocs()
	for b.Loop() {
		team.Run(16, func(_, _ int) {})
	}
}
