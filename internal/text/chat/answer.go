package chat

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/gradus-ml/gradus/internal/text/sampling"
)

// ErrTooLong is for a last message that does not fit the context, even with no turn before it.
var ErrTooLong = errors.New("the message is too long")

// Ask makes r the request for an answer to messages, from a model with that context. If they leave too little room,
// it drops the oldest turns until half the context is free, and never the system message. It returns those that stay.
func (t *Template) Ask(r sampling.Request, messages []Message, context int) (_ sampling.Request, kept []Message, err error) {
	context = sampling.Usable(context)
	prompt := func(messages []Message) (ids []int32) {
		if err == nil {
			ids, err = t.Prompt(Conversation{Messages: messages})
		}
		return ids
	}
	var turns []int // where each starts
	for i, m := range messages {
		if m.Role == User {
			turns = append(turns, i)
		}
	}
	from := func(turn int) []Message {
		if turn <= 0 {
			return messages
		}
		system := slices.DeleteFunc(slices.Clone(messages[:turns[turn]]), func(m Message) bool { return m.Role != System })
		return append(system, messages[turns[turn]:]...)
	}
	last := max(len(turns)-1, 0)
	r.Kept = prompt(from(last))
	if err == nil && len(r.Kept) > context {
		err = fmt.Errorf("%w: it makes a prompt of %d tokens, and the model sees at most %d; shorten it", ErrTooLong, len(r.Kept), context)
	}
	kept, r.Prompt = messages, prompt(messages)
	if len(r.Prompt)+min(r.Tokens, context/4) > context {
		kept = from(sort.Search(last, func(turn int) bool { return len(prompt(from(turn))) <= context/2 }))
		r.Prompt = prompt(kept)
	}
	if len(r.Kept) > context-context/4 { // Past the context, the model would see too little of its own answer.
		r.Tokens = min(r.Tokens, context-len(r.Prompt)+1)
	}
	r.Ends, r.TrimSpace = t.EndIDs(), true
	r.Seed += uint64(len(messages) / 2) // or the same question would get the same draws
	return r, kept, err
}
