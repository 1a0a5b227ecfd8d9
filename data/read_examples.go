package data

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/text/chat"
	"github.com/gradus-ml/gradus/internal/text/records"
	"github.com/gradus-ml/gradus/internal/text/textio"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// ChatOptions says how to read conversations. The zero value trains on the answers, through the tokenizer's own template.
type ChatOptions struct {
	// Template is the source of a Jinja chat template; "" means the tokenizer's, or a plain one if it has none.
	Template string
	// TemplateName is its file, for errors.
	TemplateName string
	// TrainAll trains on every token, and not only on the answers.
	TrainAll bool

	// PromptField and AnswerField, if given, read every record as one user turn and its answer.
	PromptField, AnswerField string
	// IgnoreText reads a record that has both a conversation and a text field as the conversation.
	IgnoreText bool
}

// OpenAny is [Open] for inputs that may be conversations. It reads them once, and returns either
// a corpus or examples, which the caller must close. The other is nil.
//
// A record is a conversation if it has no text field, [Options.Field] is not given, and it has
// the fields "messages" (OpenAI), "conversations" (ShareGPT), "instruction" and "output" (Alpaca),
// or "prompt" and "completion". Inputs that hold both kinds are refused.
func OpenAny(ctx context.Context, names []string, options Options, chatOptions ChatOptions) (*Corpus, *Examples, error) {
	switch {
	case (chatOptions.PromptField == "") != (chatOptions.AnswerField == ""):
		return nil, nil, errors.New("a prompt field and an answer field go together; give both")
	case chatOptions.PromptField != "" && strings.EqualFold(chatOptions.PromptField, chatOptions.AnswerField):
		return nil, nil, errors.New("the prompt field and the answer field are the same; name two fields")
	case options.Field != "" && (chatOptions.PromptField != "" || chatOptions.IgnoreText):
		return nil, nil, errors.New("a text field reads records as text, and not as conversations; ask for only one of the two")
	}
	options.Field = cmp.Or(options.Field, chatOptions.PromptField) // it finds a table's header
	var x *exampleBuilder
	corpus, err := build(ctx, options, func(b *builder) error {
		x = &exampleBuilder{b: b, options: chatOptions}
		b.examples = x
		return b.readNamed(names)
	})
	if err != nil || x.firstChat == "" {
		return corpus, nil, err
	}
	e := &Examples{corpus: corpus, store: x.b.store, index: x.index, fingerprint: "c" + x.sum.fingerprint(nil), owner: true}
	if x.template != nil {
		e.template, e.endIDs = x.template.Source(), x.template.EndIDs()
	}
	return nil, e, nil
}

// These bound the records that wait to be encoded together.
const (
	pendingRecords = 256
	pendingBytes   = 1 << 20
)

// An exampleBuilder takes the records that are conversations from a builder.
type exampleBuilder struct {
	b        *builder
	options  ChatOptions
	template *chat.Template // made for the first record that needs it, so that text needs none

	firstText, firstChat string // where each kind was first seen
	warned               bool

	pending []pendingRecord
	size    int // of pending
	index   []entry
	sum     digest
}

type pendingRecord struct {
	chat.Record
	place   records.Place
	example chat.Example
	err     error
}

// columns returns the fields of which a table's header must have one.
func (b *builder) columns() []string {
	if b.examples == nil || b.options.Field != "" {
		return []string{b.field}
	}
	return append([]string{b.field}, chat.Columns()...)
}

// skippedWhy ends the warning about a source's SkippedRecords.
func (b *builder) skippedWhy() string {
	if b.examples != nil && b.examples.firstChat != "" {
		return "no answer"
	}
	if b.records != nil {
		return b.records.Lack
	}
	return fmt.Sprintf("no text in field %q", b.field)
}

// see notes the kind of what is being read, and refuses a mix.
func (x *exampleBuilder) see(first *string, place string) error {
	if *first != "" {
		return nil
	}
	*first = source{path: x.b.encoder.source.Path}.name() + place
	if x.firstText != "" && x.firstChat != "" && !x.b.scanning() {
		return storeError{fmt.Errorf("the data has both text (%s) and conversations (%s), which can't be trained on together; use the inputs of one kind, or rewrite the others", x.firstText, x.firstChat)}
	}
	return nil
}

// read reads an input of either kind.
func (x *exampleBuilder) read(in *input, format Format) error {
	blank := format == Text && len(in.head) < textio.HeadSize && len(bytes.TrimSpace(x.b.preview(in))) == 0
	if (format == Text || format == Tokens) && !blank {
		if x.options.PromptField != "" {
			return &FormatError{in.name, fmt.Errorf("it is read as %s, which has no field %q", format, x.options.PromptField)}
		}
		if err := x.see(&x.firstText, ""); err != nil {
			return err
		}
	}
	err := readerOf(format).read(x.b, in)
	return cmp.Or(x.flush(), err) // the waiting records come before the one that failed
}

// schema returns that of a record with these fields, if it is to be read as a conversation.
func (x *exampleBuilder) schema(names []string) (chat.Schema, bool) {
	if x.options.PromptField != "" {
		return chat.Schema{Prompt: x.options.PromptField, Answer: x.options.AnswerField}, true
	}
	schema, ok := chat.Recognize(names)
	if !ok || x.b.options.Field != "" {
		return schema, false
	}
	if x.options.IgnoreText || !hasField(names, x.b.field) {
		return schema, true
	}
	if !x.warned {
		x.b.options.Warn(fmt.Sprintf("%s has both conversations and a field %q; that field is read, as plain text", source{path: x.b.encoder.source.Path}.name(), x.b.field))
	}
	x.warned = true
	return schema, false
}

func hasField(names []string, field string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, field) })
}

// take reads the present record, unless it is text or of no known kind.
func (x *exampleBuilder) take(r records.Reader) (taken bool, err error) {
	names := r.Fields()
	schema, ok := x.schema(names)
	switch {
	case !ok && x.firstText == "" && hasField(names, x.b.field):
		return false, x.see(&x.firstText, ", "+r.Place().String())
	case !ok && x.firstChat != "" && !x.b.scanning():
		return false, fmt.Errorf("%v has none of the fields of a conversation, only %.40q; mend or remove it", r.Place(), names[:min(len(names), 8)])
	case !ok:
		return false, nil
	}
	if err := x.see(&x.firstChat, ", "+r.Place().String()); err != nil {
		return true, err
	}
	fields := map[string][]byte{}
	for _, name := range schema.Fields(names) {
		fields[name], err = r.JSON(name)
		if err != nil {
			return true, err
		}
		x.size += len(fields[name])
	}
	record, err := schema.Parse(fields)
	switch {
	case errors.Is(err, chat.ErrEmpty):
		x.b.encoder.source.SkippedRecords++
		return true, nil
	case err != nil:
		return true, fmt.Errorf("%v: %w; mend or remove the record", r.Place(), err)
	case x.b.scanning():
		return true, x.b.scanRecord(record)
	case x.b.sumOnly:
		_, _ = io.WriteString(&x.b.sum, record.String())
		return true, nil
	}
	if x.template == nil && !record.Bare {
		x.template, err = chat.New(x.tokenizer(), chat.Options{Source: x.options.Template, Name: x.options.TemplateName})
		if err != nil {
			return true, storeError{err}
		}
	}
	x.pending = append(x.pending, pendingRecord{Record: record, place: r.Place()})
	if len(x.pending) < pendingRecords && x.size < pendingBytes {
		return true, nil
	}
	return true, x.flush()
}

func (x *exampleBuilder) tokenizer() *tokens.Tokenizer {
	return (*tokens.Tokenizer)(x.b.options.Tokenizer)
}

// flush encodes the waiting records in parallel, and stores them in order.
func (x *exampleBuilder) flush() error {
	pending := x.pending
	x.pending, x.size = nil, 0
	var (
		workers sync.WaitGroup
		next    atomic.Int64
	)
	for range min(x.b.options.Threads, len(pending)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(pending)); i = next.Add(1) - 1 {
				pending[i].example, pending[i].err = x.encode(pending[i].Record)
				if pending[i].err != nil {
					next.Store(int64(len(pending))) // all before it are under way
				}
			}
		})
	}
	workers.Wait()
	for _, p := range pending {
		if p.err != nil {
			return fmt.Errorf("%v: %w", p.place, p.err)
		}
		if err := x.add(p.example); err != nil {
			return err
		}
	}
	return nil
}

func (x *exampleBuilder) encode(r chat.Record) (e chat.Example, err error) {
	switch {
	case x.b.ctx.Err() != nil:
		return e, x.b.ctx.Err()
	case r.Bare:
		e, err = chat.Complete(x.tokenizer(), r.Prompt, r.Completion, x.b.options.LiteralEndOfText)
	default:
		e, err = x.template.Encode(r.Conversation)
	}
	if x.options.TrainAll {
		e.TrainAll()
	}
	return e, err
}

func (x *exampleBuilder) add(e chat.Example) error {
	source := x.b.encoder.source
	if !slices.Contains(e.Trained, true) {
		source.SkippedRecords++
		return nil
	}
	if len(x.index) == math.MaxInt32 {
		return fmt.Errorf("the data has more examples than the limit of %d; use a part of it", math.MaxInt32)
	}
	source.Documents, source.Tokens = source.Documents+1, source.Tokens+int64(len(e.IDs))
	source.LargestID = max(source.LargestID, int64(slices.Max(e.IDs)))
	at := entry{offset: x.b.store.size, length: int32(len(e.IDs)), prompt: int32(e.Prompt)}
	for i, trained := range e.Trained {
		if trained {
			e.IDs[i] |= trainedBit
			at.need, at.trained = int32(i), at.trained+1
		}
	}
	x.index = append(x.index, at)
	raw := tokenfile.Append(nil, e.IDs, storedWidth)
	_, _ = x.sum.Write(tokenfile.Append(nil, []int32{at.length}, storedWidth))
	_, _ = x.sum.Write(raw)
	_, err := x.b.store.Write(raw)
	return err
}
