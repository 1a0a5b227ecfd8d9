package tokens

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// An identity is all that decides a tokenizer's ids. Runs and token files hold the name that is made
// from it, so what is hashed must never change.
type identity struct {
	rest       []byte              // the hash of all but the added tokens
	added      []hftokenizer.Added // in order of id
	normalizes bool
}

func identify(d *hftokenizer.Description) identity {
	added := slices.SortedFunc(slices.Values(d.Added), func(a, b hftokenizer.Added) int { return cmp.Compare(a.ID, b.ID) })
	h := newHasher()
	h.numbers(int32(len(d.Merges)), int32(len(d.Normalizers)), int32(len(d.PreTokenizers)), d.Unknown)
	h.flags(d.IgnoreMerges, d.FuseUnknown)
	for _, m := range d.Merges {
		h.numbers(m.Left, m.Right)
	}
	for _, s := range slices.Concat(d.Normalizers, d.PreTokenizers) {
		h.texts(s.Type, s.Pattern.String, s.Pattern.Regex, s.Behavior, s.Content, s.Prepend)
		h.flags(s.Invert, s.PrefixSpace, s.UseRegex, s.IndividualDigits, s.StripLeft, s.StripRight)
	}
	next := added
	for id, token := range d.Tokens {
		if len(next) > 0 && next[0].ID == int32(id) {
			next = next[1:] // files differ in whether the vocabulary lists it too
		} else if token != "" {
			h.numbers(int32(id))
			h.texts(token)
		}
	}
	return identity{h.sum(), added, len(d.Normalizers) > 0}
}

func (i identity) name() string {
	h := newHasher()
	h.texts(string(i.rest))
	oneStage := foundAtOnce(i.added, i.normalizes)
	for _, a := range i.added {
		h.numbers(a.ID)
		h.texts(a.Content)
		h.flags(a.SingleWord, a.LeftStrip, a.RightStrip, a.Normalized && !oneStage, a.Special)
	}
	name := fmt.Sprintf("bpe-%x", h.sum()[:8])
	return cmp.Or(builtinNames[name], name)
}

// foundAtOnce reports whether the added tokens are all normalized ones, with nothing to normalize them. They are then as good as raw.
func foundAtOnce(added []hftokenizer.Added, normalizes bool) bool {
	return !normalizes && !slices.ContainsFunc(added, func(token hftokenizer.Added) bool { return !token.Normalized })
}

// Reads reports whether the ids of the named tokenizer mean the same to t: it is t, or t before its last tokens were added.
func (t *Tokenizer) Reads(name string) bool {
	const maxDropped = 1024 // bounds the time
	earlier := t.identity
	for dropped := 0; name != t.name; dropped++ {
		if len(earlier.added) == 0 || dropped == maxDropped {
			return false
		}
		if earlier.added = earlier.added[:len(earlier.added)-1]; earlier.name() == name {
			break
		}
	}
	return true
}

// A hasher's writes never fail.
type hasher struct {
	*bufio.Writer
	hash hash.Hash
}

func newHasher() hasher {
	h := sha256.New()
	return hasher{bufio.NewWriter(h), h}
}

func (h hasher) numbers(values ...int32) {
	for _, value := range values {
		_, _ = h.Write(binary.LittleEndian.AppendUint32(h.AvailableBuffer(), uint32(value)))
	}
}

func (h hasher) texts(values ...string) {
	for _, value := range values {
		h.numbers(int32(len(value)))
		_, _ = h.WriteString(value)
	}
}

func (h hasher) flags(values ...bool) { _ = binary.Write(h, binary.LittleEndian, values) }

func (h hasher) sum() []byte {
	_ = h.Flush()
	return h.hash.Sum(nil)
}
