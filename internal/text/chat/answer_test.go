package chat

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

func TestAskKeepsTheSystemMessageAndTheNewestTurns(t *testing.T) {
	const context = 120
	template := must(New(tokens.Bytes(), Options{}))
	prompt := func(messages ...Message) []int32 { return must(template.Prompt(Conversation{Messages: messages})) }
	proptest.Check(t, func(t *rapid.T) {
		contents := make([]string, 1+2*rapid.IntRange(0, 5).Draw(t, "turns"))
		for i := range contents {
			contents[i] = strings.Repeat(string(rune('a'+i)), rapid.SampledFrom([]int{1, 2, 10, 70, 100}).Draw(t, "length"))
		}
		all := append([]Message{{Role: System, Content: "S"}}, turns(contents...).Messages...)
		least := prompt(all[0], all[len(all)-1])
		r, kept, err := template.Ask(sampling.Request{Tokens: 500}, all, context)
		if (len(least) > context) != errors.Is(err, ErrTooLong) {
			t.Fatalf("a prompt of %d gives %v", len(least), err)
		} else if err != nil {
			return
		}
		want := all
		for limit := context - context/4; len(want) > 2 && len(prompt(want...)) > limit; limit = context / 2 {
			want = slices.Concat(want[:1], want[3:])
		}
		if !slices.Equal(kept, want) || !slices.Equal(r.Prompt, prompt(want...)) || !slices.Equal(r.Kept, least) {
			t.Fatalf("kept %v, want %v", kept, want)
		}
		if tight := len(least) > context-context/4; tight && r.Tokens != context-len(least)+1 || !tight && r.Tokens != 500 {
			t.Fatalf("%d tokens may follow %d", r.Tokens, len(least))
		}
	})
}
