package learn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

func countAll(texts []string, threads, budget int) *Words {
	c := NewCounter(MinSize, threads, false)
	c.budget = budget
	for _, text := range texts {
		c.Add(text)
	}
	return c.Words()
}

func learned(t fixture.T, words *Words, size int) *tokens.Tokenizer {
	t.Helper()
	files, err := Files(context.Background(), words, size)
	if err != nil {
		t.Fatalf("%v", err)
	}
	tokenizer, err := tokens.Parse(files, tokens.ModelKeys{})
	if err != nil {
		t.Fatalf("%v", err)
	}
	return tokenizer
}

// learnedFully returns the largest tokenizer that the texts allow.
func learnedFully(t fixture.T, texts ...string) *tokens.Tokenizer {
	t.Helper()
	_, err := Files(context.Background(), countAll(texts, 1, minBudget), MaxSize)
	little, ok := errors.AsType[*TooLittleError](err)
	if !ok {
		t.Fatalf("got %v, want too little text", err)
	}
	return learned(t, countAll(texts, 1, minBudget), little.Most)
}

func TestMergesAreThoseOfHuggingFace(t *testing.T) {
	var want struct {
		Texts, Merges []string
		IDs           []int32
	}
	content, err := os.ReadFile("testdata/merges.json")
	if err := errors.Join(err, json.Unmarshal(content, &want)); err != nil {
		t.Fatal(err)
	}
	// The trainer takes end-of-text's spelling as text.
	c := NewCounter(MinSize, 2, true)
	for _, text := range want.Texts {
		c.Add(text)
	}
	got := learned(t, c.Words(), MinSize+len(want.Merges))
	v := got.Vocabulary()
	for i, merge := range v.Merges {
		if merge != want.Merges[i] {
			t.Fatalf("merge %d is %q, want %q", i, merge, want.Merges[i])
		}
	}
	if ids := got.Encode(want.Texts[0]); !slices.Equal(ids, want.IDs) {
		t.Errorf("got %v, want %v", ids, want.IDs)
	}
	if v.Split != tokens.SplitQwen2 || v.AddBOS || int(got.EndOfText()) != got.VocabSize()-1 {
		t.Errorf("the split rule is %q, BOS %v, end-of-text %d", v.Split, v.AddBOS, got.EndOfText())
	}
}

// plainMerges counts every pair again for each merge.
func plainMerges(words []word) (merges []string) {
	vocabulary := alphabet()
	rows := make([][]int, len(words))
	for i, w := range words {
		for at := range len(w.text) {
			rows[i] = append(rows[i], slices.Index(vocabulary, w.text[at:at+1]))
		}
	}
	for {
		counts, best := map[[2]int]int64{}, [2]int{-1, -1}
		for i, row := range rows {
			for at := range len(row) - 1 {
				counts[[2]int(row[at:])] += words[i].count
			}
		}
		if len(counts) == 0 {
			return merges
		}
		for p, count := range counts {
			if count > counts[best] || count == counts[best] && slices.Compare(p[:], best[:]) < 0 {
				best = p
			}
		}
		for i := range rows {
			for at := 0; at+1 < len(rows[i]); at++ {
				if [2]int(rows[i][at:]) == best {
					rows[i] = slices.Replace(rows[i], at, at+2, len(vocabulary))
				}
			}
		}
		left, right := vocabulary[best[0]], vocabulary[best[1]]
		vocabulary, merges = append(vocabulary, left+right), append(merges, hftokenizer.Spell(left)+" "+hftokenizer.Spell(right))
	}
}

func TestAnyText(t *testing.T) {
	bits := rapid.SampledFrom([]string{"a", "a", "aa", "ab", "b", " ", "  ", "\n", "é", "語", "7", "=", "\xff", hftokenizer.EndOfText})
	proptest.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(bits, 0, 80).Draw(t, "bits"), "")
		got, words := learnedFully(t, text), countAll([]string{text}, 1, minBudget).list
		if merges, want := got.Vocabulary().Merges, plainMerges(words); !slices.Equal(merges, want) {
			t.Fatalf("got %q, want %q", merges, want)
		}
		want := int64(strings.Count(text, hftokenizer.EndOfText))
		for _, w := range words {
			want += w.count
		}
		if ids := got.Encode(text); int64(len(ids)) != want {
			t.Fatalf("%d words make %d tokens", want, len(ids))
		}
		unseen := string(rapid.SliceOf(rapid.Byte()).Draw(t, "unseen")) + text
		if back, err := got.Decode(got.Encode(unseen)); string(back) != unseen || err != nil {
			t.Fatalf("%q came back as %q, %v", unseen, back, err)
		}
	})
}

func TestLongWordsAreCut(t *testing.T) {
	got := learnedFully(t, strings.Repeat("a", 100*maxWord))
	if last := got.Vocabulary().Tokens[got.VocabSize()-2].Spelling; last != strings.Repeat("a", maxWord) {
		t.Errorf("the last token has %d bytes", len(last))
	}
}

// clauses are like Chinese: nearly all that the split rule takes for a word occurs once.
func clauses(seed uint64, documents int) []string {
	chance, lexicon := rand.New(rand.NewPCG(0, 0)), make([]string, 5000)
	for i := range lexicon {
		lexicon[i] = string([]rune{'一' + chance.Int32N(500), '一' + chance.Int32N(500)}[:1+i%2])
	}
	zipf, texts := rand.NewZipf(rand.New(rand.NewPCG(seed, 0)), 1.1, 5, uint64(len(lexicon)-1)), make([]string, documents)
	for i := range texts {
		var text strings.Builder
		for n := range 1000 {
			if text.WriteString(lexicon[zipf.Uint64()]); n%6 == 5 {
				text.WriteString("。")
			}
		}
		texts[i] = text.String()
	}
	return texts
}

func TestSampling(t *testing.T) {
	const size = 600
	const budget = size * budgetPerToken
	texts, unseen := clauses(1, 400), strings.Join(clauses(2, 20), "")
	all, sample := countAll(texts, 1, maxBudget), countAll(texts, 1, budget)
	if all.Sampled() || all.cost < 5*budget || !sample.Sampled() || sample.cost > budget {
		t.Fatalf("of a cost of %d, a budget of %d left %d", all.cost, budget, sample.cost)
	}
	total := func(words *Words) (sum float64) {
		for _, w := range words.list {
			sum += float64(w.count)
		}
		return sum
	}
	if got, want := total(sample), total(all); math.Abs(got/want-1) > 0.03 {
		t.Errorf("the sample stands for %g words, of %g", got, want)
	}
	sampled := learned(t, sample, size)
	if got, want := len(sampled.Encode(unseen)), len(learned(t, all, size).Encode(unseen)); got > want+want/100 {
		t.Errorf("sampling gives %d tokens, and all the words %d", got, want)
	}
	for _, threads := range []int{2, 5, 64} {
		other := learned(t, countAll(texts, threads, budget), size)
		if !bytes.Equal(other.Files()[hftokenizer.TokenizerFile], sampled.Files()[hftokenizer.TokenizerFile]) {
			t.Errorf("%d threads give another tokenizer", threads)
		}
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Files(ctx, countAll([]string{"some words"}, 1, minBudget), MinSize+1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
