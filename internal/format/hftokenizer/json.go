package hftokenizer

import (
	"bytes"
	"cmp"
	oldjson "encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

// damaged words the error for a file that is not what its name says.
func damaged(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrUnsupported):
		return fmt.Errorf("%s: %w", name, err)
	}
	return fmt.Errorf("%s: %.300s; mend it, or get the file again", name, strings.Join(strings.Fields(err.Error()), " "))
}

// object returns a JSON file as UTF-8, copying it only if it must.
func (f Files) object(name string) ([]byte, error) {
	text := f[name]
	if !bytes.HasPrefix(text, []byte("{")) || bytes.HasPrefix(text, []byte("{\x00")) {
		if decoded, err := textio.Decode(text); err == nil {
			text = decoded
		}
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return text, nil
	}
	if kind := filekind.Of(f[name]); kind != filekind.Text && kind != filekind.JSON {
		return nil, fmt.Errorf("%s: %w", name, kind.Mismatch("a JSON object"))
	}
	return nil, damaged(name, errors.New("it is not a JSON object"))
}

// parseLarge reads a file with a vocabulary in one pass.
func (f Files) parseLarge(name string, v any) error {
	text, err := f.object(name)
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, v, jsontext.AllowDuplicateNames(true))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = fmt.Errorf("it is not valid JSON: line %d: %w", lineAt(text, syntax.ByteOffset), syntax.Err)
	} else if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		if err = wrong.Err; err == nil || wrong.JSONValue != nil {
			err = fmt.Errorf("%.80s has a value of the wrong type", wrong.JSONPointer)
		}
	}
	return damaged(name, err)
}

// parseSettings reads a file that Python wrote, if it is there.
func (f Files) parseSettings(name string, v any) error {
	if !f.has(name) {
		return nil
	}
	text, err := f.object(name)
	if err != nil {
		return err
	}
	err = textio.UnmarshalJSON(text, v)
	if syntax, ok := errors.AsType[*oldjson.SyntaxError](err); ok {
		err = fmt.Errorf("it is not valid JSON: line %d: %w", lineAt(text, syntax.Offset), err)
	} else if wrong, ok := errors.AsType[*oldjson.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%.80s has a value of the wrong type", cmp.Or(wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:], "it"))
	}
	return damaged(name, err)
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n"))
}
