package tokenfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
)

// llm.c reads three words of its header. Our files go on with a mark, a version, and the name of their tokenizer, ended by a zero.
const (
	recordStart   = 3 * 4
	recordMark    = "grad"
	recordVersion = 1
	maxName       = 64
	nameStart     = recordStart + 8
)

var validName = regexp.MustCompile(`^[a-z0-9-]+$`)

func appendRecord(header []byte, tokenizer string) []byte {
	return append(Append(append(header, recordMark...), []int32{recordVersion}, 4), tokenizer...)
}

// parseRecord returns the tokenizer that a whole header records, or "".
func parseRecord(header []byte) (string, error) {
	if !bytes.HasPrefix(header[recordStart:], []byte(recordMark)) {
		return "", nil
	}
	if version := word(header[recordStart:], 1); version > recordVersion {
		return "", fmt.Errorf("the token file records its tokenizer in version %d, and this gradus reads %d; upgrade it, or tokenize the text again",
			version, recordVersion)
	}
	name, _, _ := bytes.Cut(header[nameStart:][:maxName], []byte{0})
	if !validName.Match(name) {
		return "", errors.New("the name of the tokenizer in the token file's header is damaged; copy or make the file again")
	}
	return string(name), nil
}
