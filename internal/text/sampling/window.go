package sampling

import "slices"

// Usable returns how much of a context a text may fill. A model can learn that texts end where its context does:
// in its last seven places, distilgpt2 says end-of-text more and more surely.
func Usable(context int) int { return context - context/128 }

// A window chooses the ids that a model sees.
type window struct {
	size int     // 0 means no limit
	kept []int32 // always come first
}

func (w window) fits(length int) bool { return w.size == 0 || length <= w.size }

// newest returns the kept ids and as many of the last of rest as leave that much room, but at least half of what could fit.
func (w window) newest(rest []int32, room int) []int32 {
	free := w.size - len(w.kept)
	return slices.Concat(w.kept, last(rest, max(free-room, free/2, 1)))
}

func last(ids []int32, n int) []int32 { return ids[max(len(ids)-n, 0):] }

// halved is what the model goes on from, once the text has filled the context.
func (w window) halved(rest []int32) []int32 { return w.newest(rest, w.size) }

// window returns that of a request, and the part of its prompt that may be cut anywhere.
func (r Request) window(context int, vocabulary Vocabulary) (w window, rest []int32) {
	if r.Kept != nil {
		return window{Usable(context), r.Kept}, nil
	}
	start := vocabulary.StartIDs()
	if len(start) > min(len(r.Prompt), context/4) || !slices.Equal(r.Prompt[:len(start)], start) {
		start = nil
	}
	return window{Usable(context), start}, r.Prompt[len(start):]
}

// Seen returns what a model with that context sees of the prompt: all, if that fits.
func (r Request) Seen(context int, vocabulary Vocabulary) []int32 {
	w, rest := r.window(context, vocabulary)
	if w.fits(len(r.Prompt)) {
		return r.Prompt
	}
	return w.newest(rest, max(r.Tokens-1, 0))
}
