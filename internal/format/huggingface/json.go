package huggingface

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

// MaxJSONSize limits config.json and an index. encoding/json limits their nesting to 10,000.
const MaxJSONSize = 8 << 20

// ReadJSON returns the text of config.json or of an index. Errors start with the path.
func ReadJSON(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, disk.Cause(err))
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: it is a folder, pipe or device, and a regular file is needed", path)
	case info.Size() > MaxJSONSize:
		return nil, fmt.Errorf("%s: it is larger than the limit of %d MiB", path, MaxJSONSize>>20)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, disk.Cause(err))
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxJSONSize))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, disk.Cause(err))
	}
	return text, nil
}

// ParseJSON words its errors for the file's reader, not for a Go programmer.
func ParseJSON(text []byte, v any) error {
	if decoded, err := textio.Decode(text); err == nil && !textio.IsBinary(decoded) {
		text = decoded
	}
	const remedy = "mend it, or get the file again"
	if start := bytes.TrimSpace(text); !bytes.HasPrefix(start, []byte("{")) {
		if kind := filekind.Of(text); kind != filekind.Text || len(start) == 0 {
			return kind.Mismatch("a JSON object")
		}
		line, _, _ := bytes.Cut(start, []byte("\n"))
		return fmt.Errorf("it is not a JSON object: it starts with %.40q; %s", line, remedy)
	}
	err := textio.UnmarshalJSON(text, v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		key := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return fmt.Errorf("%.80s has a value that is not %s, in line %d; %s", key, describeKind(wrong.Type.Kind()), lineAt(text, wrong.Offset), remedy)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not valid JSON: line %d: %w; %s", lineAt(text, syntax.Offset), err, remedy)
	}
	return err
}

// lineAt returns the line of the last of text's first n bytes.
func lineAt(text []byte, n int64) int {
	return 1 + bytes.Count(text[:min(max(n-1, 0), int64(len(text)))], []byte("\n"))
}

func describeKind(kind reflect.Kind) string {
	return cmp.Or(map[reflect.Kind]string{
		reflect.Int: "a whole number such as 12", reflect.Float64: "a finite number", reflect.Bool: "true or false",
		reflect.String: "a string", reflect.Slice: "a list",
	}[kind], "an object")
}
