package device

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
)

func TestLoadIntoAnExistingArray(t *testing.T) {
	b, dst := newBuffer(t, 2), []float32{9, 9, 9, 9}
	err := errors.Join(StoreFrom(b, 0, []float32{1, 2, 3, 4}), holds(b, 0, 1, 2, 3, 4), LoadInto(b, 1, dst))
	if err != nil || !slices.Equal(dst, make([]float32, 4)) {
		t.Errorf("an unwritten entry is %v, %v", dst, err)
	}
	if n := testing.AllocsPerRun(10, func() { err = LoadInto(b, 0, dst) }); n > 0 || err != nil || !slices.Equal(dst, []float32{1, 2, 3, 4}) {
		t.Errorf("got %v and %v, in %v allocations", dst, err, n)
	}
	wantError(t, LoadInto(b, 2, dst), "offset 2")
	wantError(t, LoadInto(b, 0, dst[:3]), "4 float32, not 3 float32")
	wantError(t, StoreFrom(b, 0, make([]int32, 4)), "not 4 int32")
}

// numbered returns a buffer whose entry i is [base+i, base+i].
func numbered(entries int, base int32) *RemoteBuffer {
	b := must(NewRemoteBuffer(tensor.Int32, []int{2}, RemoteOptions{Entries: entries, InMemory: true}))
	for i := range entries {
		must(0, StoreFrom(b, i, slices.Repeat([]int32{base + int32(i)}, 2)))
	}
	return b
}

func firstOf(b *RemoteBuffer, offset int) int { return int(must(b.Load(offset)).At(0)) }

// Once all else waits, the other worker's transfer of this phase is done, and none of the next.
func TestPipelineIsStaggered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []string
		a, b := Worker[int32]{Buffer: numbered(2, 0)}, Worker[int32]{Buffer: numbered(2, 100), Working: make([]int32, 2)}
		process := func(offset int, entry []int32) error {
			synctest.Wait()
			seen = append(seen, fmt.Sprint(entry[0], b.Working[0], firstOf(a.Buffer, offset), firstOf(b.Buffer, 0)))
			entry[0] += 10
			return nil
		}
		a.Process, b.Process = process, process
		err := RunPipeline(t.Context(), a, b)
		if want := []string{"0 100 0 100", "100 100 10 100", "1 101 1 110", "101 101 11 110"}; err != nil || !slices.Equal(seen, want) {
			t.Errorf("got %q and %v, want %q", seen, err, want)
		}
	})
}

var errProcess = errors.New("the test's function failed")

// A goroutine that is left blocked fails synctest.
func TestPipelineStoresWhatWasProcessedHoweverItEnds(t *testing.T) {
	proptest.Check(t, func(r *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 4), 1, 5).Draw(r, "entries")
		ending := rapid.SampledFrom([]string{"error", "cancel", "panic", "exit"}).Draw(r, "ending")
		last := rapid.IntRange(1, 12).Draw(r, "last call")
		var workers []Worker[int32]
		var ended any
		calls, total, done := 0, 0, map[[2]int]int{}
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			for w, size := range sizes {
				total += size
				workers = append(workers, Worker[int32]{Buffer: numbered(size, int32(100*w)), Process: func(offset int, entry []int32) error {
					entry[0]++
					if calls++; calls == last {
						switch ending {
						case "error":
							return errProcess
						case "panic":
							panic(errProcess)
						case "exit":
							ended = errProcess
							runtime.Goexit()
						}
						cancel(errProcess)
					}
					done[[2]int{w, offset}]++
					return nil
				}})
			}
			go func() {
				defer func() {
					if fault := recover(); fault != nil {
						ended = fault
					}
				}()
				ended = RunPipeline(ctx, workers...)
			}()
			synctest.Wait()
		})
		if err, _ := ended.(error); errors.Is(err, errProcess) != (last <= total) || calls < min(last, total) || calls > last+1 {
			r.Fatalf("it ended with %v after %d calls", ended, calls)
		}
		for w, size := range sizes {
			for offset := range size {
				if got, times := firstOf(workers[w].Buffer, offset), done[[2]int{w, offset}]; got != 100*w+offset+times || times > 1 {
					r.Fatalf("worker %d's entry %d is %d after %d calls", w, offset, got, times)
				}
			}
		}
	})
}

func TestPipelineRefusals(t *testing.T) {
	ctx, a, b, memory := t.Context(), numbered(3, 0), numbered(3, 0), make([]int32, 3)
	nothing := func(int, []int32) error { return nil }
	for cause, workers := range map[string][]Worker[int32]{
		"worker 1 needs a Buffer":            {{a, nothing, nil}, {nil, nothing, nil}},
		"worker 0 needs a Buffer and a Proc": {{a, nil, nil}},
		"its buffer holds float32":           {{newBuffer(t, 1), nothing, nil}},
		"3 elements, and an entry has 2":     {{a, nothing, memory}},
		"workers 0 and 1 share a Buffer":     {{a, nothing, nil}, {a, nothing, nil}},
		"Working array":                      {{a, nothing, memory[:2]}, {b, nothing, memory[1:]}},
	} {
		wantError(t, RunPipeline(ctx, workers...), cause)
	}
	closing := func(int, []int32) error { return b.Close() }
	wantError(t, RunPipeline(ctx, Worker[int32]{a, nothing, nil}, Worker[int32]{b, closing, nil}), "worker 1, entry 0", "closed")
}
