package hftokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// These bound the time to look for added tokens at each place in a text, and the memory of their index.
const (
	maxAddedLength = 1024
	maxAddedBytes  = 4 << 20
)

// A builder fills a description.
type builder struct {
	*Description
	config     *config
	ids        map[string]int32 // of the vocabulary
	added      map[string]int   // places in Added
	addedBytes int
	nextID     int32 // for a token that is added
}

// A nameList holds many short strings in one buffer.
type nameList struct {
	text []byte
	ends []int32
}

func (l *nameList) end() { l.ends = append(l.ends, int32(len(l.text))) }

func (l *nameList) start(i int) int32 {
	if i == 0 {
		return 0
	}
	return l.ends[i-1]
}

// readString appends the next JSON value, which must be a string, without ending the name.
func (l *nameList) readString(d *jsontext.Decoder) error {
	value, err := d.ReadValue()
	if err != nil {
		return err
	}
	if value.Kind() != '"' {
		return fmt.Errorf("%.40q is in the place of a token", value)
	}
	if bytes.IndexByte(value, '\\') < 0 {
		l.text = append(l.text, value[1:len(value)-1]...)
		return nil
	}
	l.text, err = jsontext.AppendUnquote(l.text, value)
	return err
}

// A vocabList is a JSON object of tokens and their ids.
type vocabList struct {
	nameList
	ids    []int32
	scored bool // it is a list instead, as Unigram's is
}

func (v *vocabList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '[' {
		v.scored = true
		return d.SkipValue()
	}
	return readEach(d, '{', "the vocabulary is not a table of ids", func() error {
		if err := v.readString(d); err != nil {
			return err
		}
		value, err := d.ReadValue()
		if err != nil {
			return err
		}
		id, err := strconv.Atoi(string(value))
		if err != nil || id < 0 || id >= maxID || len(v.ids) == maxID {
			return fmt.Errorf("the vocabulary has the id %.20q, and needs different whole numbers below %d", value, maxID)
		}
		v.end()
		v.ids = append(v.ids, int32(id))
		return nil
	})
}

// A mergeList has two names for each merge.
type mergeList struct {
	nameList
	given bool
}

func (m *mergeList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	m.given = true
	return readEach(d, '[', "the merges are not a list", func() error {
		start, count := len(m.text), len(m.ends)
		if d.PeekKind() != '[' {
			if err := m.readString(d); err != nil {
				return err
			}
			return m.endLine(start)
		}
		err := readEach(d, '[', "", func() error {
			defer m.end()
			return m.readString(d)
		})
		if err == nil && len(m.ends) != count+2 {
			return fmt.Errorf("merge %d is not two tokens", count/2+1)
		}
		return err
	})
}

// endLine ends a merge that is written, from start on, as two names with a space between.
func (m *mergeList) endLine(start int) error {
	line := m.text[start:]
	if bytes.Count(line, []byte(" ")) != 1 {
		return fmt.Errorf("merge %d, %.40q, is not two tokens with a space between", len(m.ends)/2+1, line)
	}
	space := start + bytes.IndexByte(line, ' ')
	m.text = slices.Delete(m.text, space, space+1)
	m.ends = append(m.ends, int32(space), int32(len(m.text)))
	return nil
}

// readEach calls read until the object or array that comes next has ended.
func readEach(d *jsontext.Decoder, kind jsontext.Kind, otherwise string, read func() error) error {
	if token, err := d.ReadToken(); err != nil {
		return err
	} else if token.Kind() != kind {
		return errors.New(otherwise)
	}
	for d.PeekKind() != '}' && d.PeekKind() != ']' {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}

func (b *builder) setVocabulary(v *vocabList) error {
	if len(v.ids) == 0 {
		return errors.New("the vocabulary is empty")
	}
	text := string(v.text)
	b.Tokens, b.ids = make([]string, slices.Max(v.ids)+1), make(map[string]int32, len(v.ids))
	for i, id := range v.ids {
		name := text[v.start(i):v.ends[i]]
		if b.Tokens[id] != "" {
			return fmt.Errorf("the tokens %.40q and %.40q have the same id, %d", b.Tokens[id], name, id)
		}
		b.Tokens[id], b.ids[name] = name, id
		if len(b.ids) != i+1 {
			return fmt.Errorf("the token %.40q is in the vocabulary twice", name)
		}
	}
	b.nextID = int32(len(v.ids))
	return nil
}

func (b *builder) setMerges(m *mergeList) error {
	b.Merges = make([]Merge, len(m.ends)/2)
	for i := range b.Merges {
		start, middle, end := m.start(2*i), m.ends[2*i], m.ends[2*i+1]
		var ids [3]int32
		for j, name := range [...][]byte{m.text[start:middle], m.text[middle:end], m.text[start:end]} {
			id, ok := b.ids[string(name)]
			if !ok || len(name) == 0 {
				return fmt.Errorf("merge %d needs the token %.40q, which is not in the vocabulary", i+1, name)
			}
			ids[j] = id
		}
		b.Merges[i] = Merge{ids[0], ids[1], ids[2]}
	}
	return nil
}

// add adds a token, unless it has been. As in tokenizers, its id is the vocabulary's or else the next, whatever the file says.
func (b *builder) add(token Added) error {
	if _, known := b.added[token.Content]; known || token.Content == "" {
		return nil
	}
	if len(token.Content) > maxAddedLength {
		return Unsupported("an added token of over %d bytes, %.40q,", maxAddedLength, token.Content)
	}
	if b.addedBytes += len(token.Content); b.addedBytes > maxAddedBytes {
		return Unsupported("a list of added tokens of over %d MiB", maxAddedBytes>>20)
	}
	id, ok := b.ids[token.Content]
	if !ok {
		id = b.nextID
		if int(id) == len(b.Tokens) {
			b.Tokens = append(b.Tokens, "")
		} else if b.Tokens[id] != "" {
			return Unsupported("a vocabulary with gaps that give the added token %.40q the id of %.40q", token.Content, b.Tokens[id])
		}
	}
	token.ID, b.nextID = id, max(b.nextID, id+1)
	b.added[token.Content] = len(b.Added)
	b.Added = append(b.Added, token)
	return nil
}

func (b *builder) addAll(tokens []Added) error {
	for _, token := range tokens {
		if err := b.add(token); err != nil {
			return err
		}
	}
	return nil
}

// id returns the id of an added token or of one in the vocabulary, or None.
func (b *builder) id(name string) int32 {
	if i, ok := b.added[name]; ok {
		return b.Added[i].ID
	}
	if id, ok := b.ids[name]; ok && name != "" {
		return id
	}
	return None
}
