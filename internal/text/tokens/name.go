package tokens

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// hashName names a tokenizer by all that decides its ids. Runs and token files hold the name, so what is hashed must never change.
func hashName(d *hftokenizer.Description) string {
	sum := sha256.New()
	w := bufio.NewWriter(sum)
	numbers := func(values ...int32) {
		for _, value := range values {
			_, _ = w.Write(binary.LittleEndian.AppendUint32(w.AvailableBuffer(), uint32(value)))
		}
	}
	texts := func(values ...string) {
		for _, value := range values {
			numbers(int32(len(value)))
			_, _ = w.WriteString(value)
		}
	}
	flags := func(values ...bool) { fmt.Fprint(w, values) }

	// Files differ in whether the vocabulary lists the added tokens too.
	added := slices.SortedFunc(slices.Values(d.Added), func(a, b hftokenizer.Added) int { return cmp.Compare(a.ID, b.ID) })
	numbers(int32(d.Size()), int32(len(d.Merges)), int32(len(added)), int32(len(d.Normalizers)), int32(len(d.PreTokenizers)), d.Unknown)
	flags(d.IgnoreMerges, d.FuseUnknown)
	for id, token := range d.Tokens {
		if len(added) > 0 && added[0].ID == int32(id) {
			a := added[0]
			token, added = a.Content, added[1:]
			flags(a.SingleWord, a.LeftStrip, a.RightStrip, a.Normalized, a.Special)
		}
		texts(token)
	}
	for _, m := range d.Merges {
		numbers(m.Left, m.Right)
	}
	for _, s := range slices.Concat(d.Normalizers, d.PreTokenizers) {
		texts(s.Type, s.Pattern.String, s.Pattern.Regex, s.Behavior, s.Content, s.Prepend)
		flags(s.Invert, s.PrefixSpace, s.UseRegex, s.IndividualDigits, s.StripLeft, s.StripRight)
	}
	_ = w.Flush() // a hash never fails
	return fmt.Sprintf("bpe-%x", sum.Sum(nil)[:8])
}
