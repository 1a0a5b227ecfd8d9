package dataflags

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

// Data is what was read: a *data.Corpus, or *data.Examples for conversations.
type Data interface {
	Fingerprint() string
	Sources() []data.Source
	Skipped() []data.Skip
	Files() []string
	Close() error
}

const (
	trainAnswers = "answers"
	trainAll     = "all"
)

// DeclareChat adds the flags for conversations.
func (s *Settings) DeclareChat(f *cli.Flags) {
	f.StringVar(&s.PromptField, "prompt-field", "", "read each record as a prompt, in the field `NAME`, and its answer")
	f.StringVar(&s.AnswerField, "answer-field", "", "the field `NAME` of that answer")
	f.StringVar(&s.TemplateFile, "chat-template", "", "put conversations through the Jinja template in `FILE` (default: the model's)")
	f.ChoiceVar(&s.TrainOn, "train-on", "", []string{trainAnswers, trainAll}, "the `TOKENS` of a conversation that count in the loss, by default the answers")
}

// resumeChat is the rest of [Settings.Resume]. The run has the template among its own files.
func (s *Settings) resumeChat(f *cli.Flags, saved Settings) {
	if !f.Given("prompt-field") && !f.Given("answer-field") {
		s.PromptField, s.AnswerField = saved.PromptField, saved.AnswerField
	}
	if !f.Given("train-on") {
		s.TrainOn = saved.TrainOn
	}
}

// OpenAny is [Open] for inputs that may be conversations.
func (s *Settings) OpenAny(ctx context.Context, env *cli.Env, inputs []string, options data.Options) (Data, error) {
	chat, err := s.chatOptions()
	if err != nil {
		return nil, err
	}
	var found Data
	err = withProgress(env, options, func(options data.Options) error {
		corpus, examples, err := data.OpenAny(ctx, inputs, options, chat)
		found = corpus
		if examples != nil {
			found = examples
		}
		return err
	})
	if _, ok := errors.AsType[*data.FieldError](err); ok && s.PromptField == "" {
		return nil, fmt.Errorf("%w; for prompts and answers, give -prompt-field and -answer-field", err)
	} else if err != nil {
		return nil, err
	}
	return found, nil
}

func (s *Settings) chatOptions() (data.ChatOptions, error) {
	if s.TemplateFile != "" && s.TrainOn == "" {
		s.TrainOn = trainAnswers // so that a resumed run, too, knows that conversations were asked for
	}
	options := data.ChatOptions{
		TemplateName: s.TemplateFile, TrainAll: s.TrainOn == trainAll, IgnoreText: s.TrainOn != "",
		PromptField: s.PromptField, AnswerField: s.AnswerField,
	}
	switch {
	case (s.PromptField == "") != (s.AnswerField == ""):
		return options, cli.Usagef("give both -prompt-field and -answer-field")
	case s.Field != "" && (s.PromptField != "" || s.TrainOn != ""):
		return options, cli.Usagef("-field reads records as plain text: leave out that, or the flags for conversations")
	case s.TemplateFile == "":
		return options, nil
	}
	template, err := readTemplate(s.TemplateFile)
	if err != nil {
		return options, fmt.Errorf("-chat-template %s: %w", s.TemplateFile, err)
	}
	options.Template = template
	return options, nil
}

func readTemplate(path string) (string, error) {
	const most = 1 << 20 // above package chat's limit, which is the one that users are told of
	file, err := os.Open(path)
	if err != nil {
		return "", disk.Cause(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, most))
	if err != nil {
		return "", disk.Cause(err)
	}
	text, err = textio.Decode(text)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return "", errors.New("it is empty, or not UTF-8 text: give a Jinja template, such as a model's chat_template.jinja")
	}
	return string(text), nil
}

// CheckChat refuses a flag for conversations that can have no effect on the data.
func CheckChat(f *cli.Flags, d Data) error {
	examples, ok := d.(*data.Examples)
	for _, flag := range []string{"prompt-field", "answer-field", "chat-template", "train-on"} {
		if !ok && f.Given(flag) {
			return cli.Usagef("-%s is for records that hold conversations, and the data is plain text or tokens: leave it out", flag)
		}
	}
	if ok && f.Given("chat-template") {
		if source, _ := examples.Template(); source == "" {
			return cli.Usagef("prompt and completion strings take no -chat-template: leave it out, or add -prompt-field prompt -answer-field completion")
		}
	}
	return nil
}

// CheckVocab refuses data with an id that a model has no row for.
func CheckVocab(ctx context.Context, d Data, vocab int) error {
	if corpus, ok := d.(*data.Corpus); ok {
		return Explain(corpus.CheckVocab(ctx, vocab))
	}
	for _, s := range d.Sources() {
		if s.LargestID >= int64(vocab) {
			return fmt.Errorf("%s gives the id %d, and the model's vocabulary is %d: change -tokenizer or -ckpt", s.Path, s.LargestID, vocab)
		}
	}
	return nil
}

// DescribeCuts says what rows of that length lose of their examples, or returns "".
func DescribeCuts(counts data.ExampleCounts, seq int) string {
	if counts.Cut+counts.Dropped == 0 {
		return ""
	}
	return fmt.Sprintf("rows of %d tokens cut %s short and drop %d, which loses %s of answers; -seq sets their length",
		seq, count(int64(counts.Cut), "example"), counts.Dropped, count(counts.Lost, "token"))
}
