// Package filekind tells from a file's first bytes what it is, so that a
// reader given the wrong file can say what it got and what to do about it.
package filekind

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"unicode/utf8"
)

// HeadSize is how many bytes Of looks at.
const HeadSize = 512

// The first word of each of llm.c's files.
const (
	CheckpointMagic    = 20240326
	DebugStateMagic    = 20240327
	TokenizerMagic     = 20240328
	TokensMagic        = 20240520
	WideTokensMagic    = 20240801
	HellaSwagMagic     = 20240522
	TrainingStateMagic = 20240527
)

// Kind is a kind of file, worded to follow "it is".
type Kind string

// The kinds that Of tells apart.
const (
	Unknown       Kind = "a binary file of an unknown kind"
	Empty         Kind = "empty"
	HTML          Kind = "an HTML page"
	LFSPointer    Kind = "a Git LFS pointer"
	Checkpoint    Kind = "an llm.c checkpoint"
	DebugState    Kind = "an llm.c debug state"
	Tokenizer     Kind = "an llm.c tokenizer"
	Tokens        Kind = "an llm.c token file"
	HellaSwag     Kind = "an llm.c HellaSwag file"
	TrainingState Kind = "an llm.c optimizer state"
	Safetensors   Kind = "a safetensors file"
	Zip           Kind = "a zip archive or PyTorch pickle"
	Gzip          Kind = "a gzip archive"
	Zstd          Kind = "a zstd archive"
	Parquet       Kind = "a Parquet file"
	NumPy         Kind = "a NumPy array"
	GGUF          Kind = "a GGUF model"
	JSON          Kind = "a JSON file"
	Text          Kind = "a text file"
)

// Of returns the kind of the file that starts with head.
func Of(head []byte) Kind {
	head = head[:min(len(head), HeadSize)]
	if len(head) == 0 {
		return Empty
	}
	if kind := binaryKind(head); kind != Unknown {
		return kind
	}
	return textKind(head)
}

// Sniff returns the kind of the file that r reads.
func Sniff(r io.ReaderAt) (Kind, error) {
	head := make([]byte, HeadSize)
	n, err := r.ReadAt(head, 0)
	if err != nil && err != io.EOF {
		return Unknown, err
	}
	return Of(head[:n]), nil
}

// Mismatch is the error for a file of kind k where want, such as "a model", is
// needed. The caller adds the file's name.
func (k Kind) Mismatch(want string) error {
	remedy := ""
	switch k {
	case Empty:
		remedy = "; a download or copy may have failed, so get it again"
	case HTML:
		remedy = "; download the file itself, not the page that shows it"
	case LFSPointer:
		remedy = "; run `git lfs pull` to fetch the real file"
	case Zip:
		remedy = "; unpack an archive, or save a PyTorch model as safetensors"
	case Gzip, Zstd:
		remedy = "; unpack it first"
	}
	return fmt.Errorf("it is %s, not %s%s", k, want, remedy)
}

func binaryKind(head []byte) Kind {
	if len(head) < 4 {
		return Unknown
	}
	switch binary.LittleEndian.Uint32(head) {
	case CheckpointMagic:
		return Checkpoint
	case DebugStateMagic:
		return DebugState
	case TokenizerMagic:
		return Tokenizer
	case TokensMagic, WideTokensMagic:
		return Tokens
	case HellaSwagMagic:
		return HellaSwag
	case TrainingStateMagic:
		return TrainingState
	}
	switch {
	case startsWith(head, "PK\x03\x04", "\x80\x02\x8a\x0a"):
		return Zip
	case looksLikeSafetensors(head):
		return Safetensors
	case startsWith(head, "\x1f\x8b\x08"):
		return Gzip
	case startsWith(head, "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18\x04\x00\x00\x00"): // the second is pzstd's
		return Zstd
	case startsWith(head, "PAR1\x15"):
		return Parquet
	case startsWith(head, "\x93NUMPY"):
		return NumPy
	case startsWith(head, "GGUF") && len(head) >= 8 && head[7] == 0:
		return GGUF
	}
	return Unknown
}

// looksLikeSafetensors looks for a length and then a JSON object. An absurd
// length still counts, so that the reader can say what is wrong with it.
func looksLikeSafetensors(head []byte) bool {
	if len(head) < 10 || head[8] != '{' || isText(head[:8]) {
		return false
	}
	return startsWith(bytes.TrimLeft(head[9:], " \t\r\n"), `"`, "}")
}

func textKind(head []byte) Kind {
	start := bytes.ToLower(bytes.TrimSpace(bytes.TrimPrefix(head, []byte("\ufeff"))))
	switch {
	case startsWith(start, "version https://git-lfs.github.com/spec/"):
		return LFSPointer
	case startsWith(start, "<!doctype html", "<html", "<head", "<body"):
		return HTML
	case !isText(head):
		return Unknown
	case startsWith(start, "{"):
		return JSON
	}
	return Text
}

// isText accepts UTF-8 without control codes. The last character may be cut short.
func isText(head []byte) bool {
	for utf8.FullRune(head) {
		r, size := utf8.DecodeRune(head)
		if r == utf8.RuneError && size == 1 || r < ' ' && (r < '\t' || r > '\r') {
			return false
		}
		head = head[size:]
	}
	return true
}

func startsWith(head []byte, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if bytes.HasPrefix(head, []byte(prefix)) {
			return true
		}
	}
	return false
}

// CutShort is the error for a file with fewer bytes than its header calls for.
func CutShort(have, want int64) error {
	return fmt.Errorf("it is cut short: it has %d bytes, and its header calls for %d; get the file again", have, want)
}
