package data

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/textio"
)

// decode calls read with the input as clean UTF-8. loneCR tells from its start whether a CR ends a line.
func (b *builder) decode(in *input, loneCR func(preview []byte) bool, read func(text io.Reader) error) error {
	encoding, marked := b.encoding.OrMarked(in.head)
	source := io.Reader(in.r)
	// A folder may mix UTF-8 with the named encoding, and only reading a whole file tells which it has.
	if !marked && encoding.Name != textio.UTF8.Name && fitsUTF8(in.head, encoding) {
		var whole io.Reader
		if in.file != nil {
			again, err := openFile(b.ctx, in.name, nil)
			if err != nil {
				return err
			}
			defer again.close()
			whole = again.r
		} else {
			copied, err := b.copyToScratch(in)
			if err != nil {
				return err
			}
			defer copied.Close()
			source, whole = b.readStore(copied), b.readStore(copied)
		}
		if _, err := io.Copy(io.Discard, textio.NewReader(whole, textio.UTF8, false)); err == nil {
			encoding = textio.UTF8
		}
	}
	err := read(textio.NewReader(source, encoding, loneCR(textio.Preview(in.head, encoding))))
	if invalid, ok := errors.AsType[*textio.InvalidError](err); ok {
		return &EncodingError{Path: in.name, Offset: invalid.Offset, Encoding: invalid.Encoding, Declared: marked}
	}
	return err
}

func (b *builder) readStore(s *store) io.Reader {
	return bufio.NewReaderSize(&progressReader{ctx: b.ctx, r: io.NewSectionReader(s, 0, s.size)}, 64<<10)
}

// preview returns the start of an input as text, to tell its format by.
func (b *builder) preview(in *input) []byte {
	encoding, marked := b.encoding.OrMarked(in.head)
	if !marked && fitsUTF8(in.head, encoding) {
		encoding = textio.UTF8
	}
	return textio.Preview(in.head, encoding)
}

// fitsUTF8 reports whether a file that starts with head may be UTF-8, and not in the named
// encoding. Text in some encodings is valid UTF-8 with another meaning.
func fitsUTF8(head []byte, named textio.Encoding) bool {
	if named.Name == "iso-2022-jp" {
		return false
	}
	if strings.HasPrefix(named.Name, "utf-16") && (textio.IsBinary(head) || !bytes.ContainsAny(head, " \n")) {
		return false
	}
	const lastCharacter = 3 // bytes of one that the head cuts in two
	return len(head)-len(bytes.ToValidUTF8(head, nil)) <= lastCharacter*(len(head)/textio.HeadSize)
}
