package tokens

import (
	"sync"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/bpe"
)

// The names of the built-in tokenizers.
const (
	GPT2Name  = "gpt2"
	BytesName = "bytes"
)

// builtinNames has the names that they would otherwise get, so that reading a folder need not unpack GPT-2's.
var builtinNames = map[string]string{
	"bpe-efff5c2f75a140fd": GPT2Name,
	"bpe-34214f2d1f507456": BytesName,
}

var (
	gpt2     = newBuiltin(GPT2Name, bpe.GPT2Size, func() *bpe.Model { return bpe.GPT2(hftokenizer.EndOfText) })
	eachByte = newBuiltin(BytesName, 256, byteModel)
)

// GPT2 returns GPT-2's tokenizer.
func GPT2() *Tokenizer { return gpt2 }

// Bytes returns the tokenizer whose ids are the bytes of the text. End-of-text is 255.
func Bytes() *Tokenizer { return eachByte }

func byteModel() *bpe.Model {
	model := bpe.New(256, 0, bpe.Options{Unknown: None})
	for b := range 256 {
		model.AddToken([]byte{byte(b)}, true)
	}
	return model
}

func newBuiltin(name string, size int, unpack func() *bpe.Model) *Tokenizer {
	end := int32(size - 1)
	common := hftokenizer.Description{
		Added:         []hftokenizer.Added{{ID: end, Content: hftokenizer.EndOfText, Special: true}},
		PreTokenizers: []hftokenizer.Step{{Type: "ByteLevel", UseRegex: true}},
		Unknown:       None,
		Settings:      hftokenizer.Settings{BOS: end, EOS: end, Unk: end, Pad: None, Ends: []int32{end}},
	}
	s := &state{name: name, size: size, endOfText: end, settings: common.Settings, identity: identity{added: common.Added}}
	s.pipeline = sync.OnceValue(func() *pipeline {
		p, _ := newPipeline(&common, unpack()) // it knows these steps
		if name == BytesName {
			p.splitter = nil
		}
		return p
	})
	s.describe = func() *hftokenizer.Description {
		d, model := common, s.pipeline().model
		for id := range end {
			d.Tokens = append(d.Tokens, hftokenizer.Spell(string(model.Token(id))))
		}
		// Under its own name, the byte tokenizer's end-of-text would be matched by a ÿ in the text.
		d.Tokens = append(d.Tokens, hftokenizer.EndOfText)
		for _, m := range model.Merges() {
			d.Merges = append(d.Merges, hftokenizer.Merge{Left: m[0], Right: m[1], Result: m[2]})
		}
		return &d
	}
	s.files = sync.OnceValue(func() hftokenizer.Files {
		d := s.describe()
		return hftokenizer.GPT2Files(d.Tokens, d.Merges)
	})
	return &Tokenizer{s}
}
