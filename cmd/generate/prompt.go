package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/text/textio"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

const maxPrompt = 1 << 20

// readPrompt treats encodings and line ends as reading training text does.
func readPrompt(path string, stdin io.Reader) (string, error) {
	name, r := "standard input", stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("-prompt-file: %w", err)
		}
		defer file.Close()
		name, r = path, file
	}
	text, err := io.ReadAll(io.LimitReader(r, maxPrompt+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("-prompt-file: %w", err)
	case len(text) > maxPrompt:
		return "", fmt.Errorf("%s is longer than the %s that a prompt may be: give just its end", name, cli.FormatSize(maxPrompt))
	}
	text, err = textio.Decode(text)
	if err != nil {
		return "", fmt.Errorf("%s is not UTF-8 text (%w): convert it, with iconv for one", name, err)
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return "", fmt.Errorf("%s is binary, or UTF-16 without a byte-order mark: convert it to UTF-8, with iconv for one", name)
	}
	return string(text), nil
}

func (s *settings) encodePrompt(env *cli.Env, t *tokenizer.Tokenizer, model arch.Recipe) error {
	ids := t.EncodePrompt(s.prompt)
	if len(ids) == 0 && t.EndOfText() < 0 {
		return cli.Usagef("the tokenizer has no token that starts a text: give -prompt")
	} else if len(ids) == 0 {
		ids = []int32{t.EndOfText()}
	}
	sizes := model.Sizes()
	if highest := int(slices.Max(ids)); highest >= sizes.Vocab {
		return fmt.Errorf("the prompt has the id %d, and the model's vocabulary is %d: change -prompt or -tokenizer", highest, sizes.Vocab)
	}
	s.request.Prompt = ids
	if seen := s.request.Seen(model.Config.RowLimit().Context(), (*tokens.Tokenizer)(t)); len(seen) < len(ids) {
		env.Warnf("the prompt has %d tokens and the context %d, so the model sees only the last %d", len(ids), sizes.Context, len(seen))
	}
	return nil
}
