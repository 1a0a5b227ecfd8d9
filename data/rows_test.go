package data

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
)

// counting returns n ids that count up from first, so that an id shows where it came from.
func counting[T int32 | uint16](first, n int) []T {
	ids := make([]T, n)
	for i := range ids {
		ids[i] = T(first + i)
	}
	return ids
}

func collect(t rapid.TB, rows *Rows, first int64, size, count int) (inputs, targets []int32) {
	batches, readErr := rows.Batches(first, size, count)
	for x, y := range batches {
		inputs, targets = append(inputs, tensor.Values[int32](x)...), append(targets, tensor.Values[int32](y)...)
	}
	if err := readErr(); err != nil {
		t.Fatal(err)
	}
	return inputs, targets
}

func TestShuffledRowsDoNotDependOnTheBatchSize(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		seq := rapid.IntRange(1, 9).Draw(t, "seq")
		n, first := rapid.IntRange(seq+1, 90).Draw(t, "tokens"), rapid.Int64Range(0, 1000).Draw(t, "first")
		rows, err := FromTokens(counting[int32](0, n)).Shuffled(seq, rapid.Uint64().Draw(t, "seed"))
		if err != nil {
			t.Fatal(err)
		}
		want, _ := collect(t, rows, first, 8, 1)
		for _, size := range []int{1, 2, 4} {
			if got, _ := collect(t, rows, first, size, 8/size); !slices.Equal(got, want) {
				t.Fatalf("batches of %d: got %v, want %v", size, got, want)
			}
		}
		x, y := collect(t, rows, first*rows.Len(), 1, int(rows.Len()))
		if !slices.EqualFunc(x, y, func(a, b int32) bool { return b == a+1 }) {
			t.Fatalf("targets %v do not follow inputs %v", y, x)
		}
		slices.Sort(x)
		if !slices.Equal(x, counting[int32](0, (n-1)/seq*seq)) {
			t.Fatalf("an epoch has the inputs %v", x)
		}
	})
}

func TestInOrderHasEachTargetOnce(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		seq, n, size := rapid.IntRange(1, 9).Draw(t, "seq"), rapid.IntRange(2, 90).Draw(t, "tokens"), rapid.IntRange(1, 5).Draw(t, "size")
		rows, err := FromTokens(counting[int32](0, n)).InOrder(seq)
		if err != nil {
			t.Fatal(err)
		}
		x, y := collect(t, rows, 0, size, -1)
		padding := len(y) - (n - 1)
		if padding >= seq || !slices.Equal(y, append(counting[int32](1, n-1), slices.Repeat([]int32{autograd.IgnoredTarget}, padding)...)) ||
			!slices.Equal(x, append(counting[int32](0, n-1), make([]int32, padding)...)) {
			t.Fatalf("inputs %v, targets %v", x, y)
		}
		first := rapid.Int64Range(0, rows.Len()+2).Draw(t, "first")
		_, targets, err := rows.Batch(first, size)
		if err != nil {
			t.Fatal(err)
		}
		counted := slices.DeleteFunc(tensor.Values[int32](targets), func(id int32) bool { return id == autograd.IgnoredTarget })
		if got := rows.Targets(first, size); got != int64(len(counted)) {
			t.Fatalf("Targets = %d for %v", got, counted)
		}
	})
}

func TestLLMCOrder(t *testing.T) {
	// As long as llm.c's Tiny Shakespeare, with each token's batch number as its id.
	ids := make([]int32, 305_260)
	for i := range ids {
		ids[i] = int32(i / 256)
	}
	rows, err := FromTokens(ids).LLMC(64, LLMCOptions{Batch: 4, Shuffle: true})
	if err != nil {
		t.Fatal(err)
	}
	if x, _ := collect(t, rows, 0, 4, 6); !slices.Equal(slices.Compact(x), []int32{408, 791, 914, 1057, 81, 450}) || rows.Len() != 4*1192 {
		t.Errorf("an epoch of %d rows starts with batches %v", rows.Len(), x[:6])
	}
}

func TestLLMCShardsAndProcesses(t *testing.T) {
	inFolder(t, files{"a.bin": llmcFile(counting[uint16](0, 12)...), "b.bin": llmcFile(counting[uint16](100, 5)...)})
	c := open(t, Options{}, "*.bin")
	rows, err := c.LLMC(2, LLMCOptions{Batch: 1, Processes: 2})
	if err != nil {
		t.Fatal(err)
	}
	if x, _ := collect(t, rows, 0, 1, 7); !slices.Equal(x, []int32{0, 1, 2, 3, 4, 5, 6, 7, 100, 101, 102, 103, 0, 1}) {
		t.Errorf("got %v", x)
	}
	_, err = c.LLMC(5, LLMCOptions{Batch: 1})
	if e, ok := errors.AsType[*TooSmallError](err); !ok || *e != (TooSmallError{"b.bin", 5, 6}) {
		t.Errorf("a short shard: %v", err)
	}
}

func TestImpossibleRowsAreErrors(t *testing.T) {
	c := FromTokens(counting[int32](0, 8))
	_, err := c.Shuffled(8, 0)
	if e, ok := errors.AsType[*TooSmallError](err); !ok || *e != (TooSmallError{"", 8, 9}) {
		t.Errorf("too little data: %v", err)
	}
	_, noSeq := c.InOrder(0)
	_, noTokens := c.Slice(3, 3).InOrder(4)
	_, noBatch := c.LLMC(2, LLMCOptions{})
	rows, _ := c.InOrder(4)
	_, _, negative := rows.Batch(-1, 1)
	_, _, huge := rows.Batch(0, 1<<30)
	if errs := []error{noSeq, noTokens, noBatch, negative, huge, c.Read(make([]int32, 2), 7)}; slices.Contains(errs, nil) {
		t.Errorf("got %v", errs)
	}
}

func TestSlicesAcrossShards(t *testing.T) {
	inFolder(t, files{"a.bin": llmcFile(0, 1, 2), "b.bin": llmcFile(), "c.bin": llmcFile(3, 4), "d.bin": llmcFile(5, 6, 7)})
	c := open(t, Options{}, ".")
	for start := range 9 {
		for end := start; end <= 8; end++ {
			var file bytes.Buffer
			err := c.Slice(int64(start), 8).Slice(0, int64(end-start)).WriteTokens(t.Context(), &file)
			if err != nil || file.String() != llmcFile(counting[uint16](start, end-start)...) {
				t.Errorf("[%d:%d]: %v, %v", start, end, file.Bytes()[1024:], err)
			}
		}
	}
	err := c.Slice(6, 8).CheckVocab(t.Context(), 7)
	if e, ok := errors.AsType[*VocabError](err); !ok || *e != (VocabError{"d.bin", 2, 7, 7}) {
		t.Errorf("id 7: %v", err)
	}
	if err := c.Slice(0, 7).CheckVocab(t.Context(), 7); err != nil {
		t.Errorf("without id 7: %v", err)
	}
}

func TestFingerprintSeesEveryChange(t *testing.T) {
	inFolder(t, files{"a.bin": llmcFile(1, 2), "b.bin": llmcFile(3, 4), "c.bin": llmcFile(3, 5), "ab.bin": llmcFile(1, 2, 3, 4), "copy.bin": llmcFile(1, 2)})
	seen := map[string]string{}
	for _, names := range []string{"a.bin", "a.bin b.bin", "b.bin a.bin", "a.bin c.bin", "ab.bin"} {
		fingerprint := open(t, Options{}, strings.Fields(names)...).Fingerprint()
		if other, ok := seen[fingerprint]; ok {
			t.Errorf("%s and %s share a fingerprint", names, other)
		}
		seen[fingerprint] = names
	}
	if got := seen[open(t, Options{}, "copy.bin").Fingerprint()]; got != "a.bin" {
		t.Errorf("a copy of a.bin passes for %q", got)
	}
}

func TestAShrunkenFileEndsTheLoop(t *testing.T) {
	inFolder(t, files{"a.bin": llmcFile(1, 2, 3, 4, 5)})
	rows, _ := open(t, Options{}, "a.bin").InOrder(2)
	if err := os.Truncate("a.bin", 1024+6); err != nil {
		t.Fatal(err)
	}
	batches, readErr := rows.Batches(0, 1, -1)
	count := 0
	for range batches {
		count++
	}
	if err := readErr(); count != 1 || err == nil || !strings.Contains(err.Error(), "a.bin has become shorter") {
		t.Errorf("%d batches, %v", count, err)
	}
}
