// Package questions reads multiple choice.
package questions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/text/records"
	"github.com/gradus-ml/gradus/internal/text/tap"
)

// A Question is a text with several endings, of which one is right.
type Question struct {
	Context string
	Endings []string
	Label   int // the right ending, counted from 0
}

const (
	contextField, endingsField, labelField = "ctx", "endings", "label"
	questionsRemedy                        = "give records with the fields ctx, endings and label, as in HellaSwag"

	maxQuestion  = 1 << 20
	maxQuestions = 256 << 20
	endingBytes  = 128 // what each ending counts for in the total, beside its text
)

// Read reads HellaSwag's records, which have the fields "ctx", "endings" and "label". It finds and decodes
// the inputs as [data.Open] does. A record with no label is skipped with a warning, and it is an error if none has one.
func Read(ctx context.Context, names []string, options data.Options) ([]Question, error) {
	options.Field = contextField // it finds a table's header
	var all list
	corpus, err := data.Open(tap.With(ctx, tap.Tap{Records: &tap.Records{Parse: parseRecord, Keep: all.add, Lack: "no label"}}), names, options)
	if field, ok := errors.AsType[*data.FieldError](err); ok {
		return nil, fmt.Errorf("%s; %s", field.Error(), questionsRemedy)
	} else if err != nil {
		return nil, err
	}
	defer corpus.Close()
	switch inputs := strings.Join(names, ", "); {
	case len(all.questions) > 0:
		return all.questions, nil
	case slices.ContainsFunc(corpus.Sources(), func(s data.Source) bool { return s.SkippedRecords > 0 }):
		return nil, fmt.Errorf("%s has no labels, as is usual in a test split; give the validation split", inputs)
	default:
		return nil, fmt.Errorf("%s has no records; %s", inputs, questionsRemedy)
	}
}

type list struct {
	questions []Question
	size      int
}

func (l *list) add(parsed any) error {
	q := parsed.(Question)
	l.questions, l.size = append(l.questions, q), l.size+len(q.Context)
	for _, ending := range q.Endings {
		l.size += len(ending) + endingBytes
	}
	if l.size > maxQuestions {
		return fmt.Errorf("the questions take more than the limit of %d MiB; score them in parts", maxQuestions>>20)
	}
	return nil
}

// parseRecord returns a Question, or nil if the record has no label.
func parseRecord(r records.Reader) (any, error) {
	text, _, err := r.Text(contextField)
	if err != nil {
		return nil, err
	}
	endings, err := r.JSON(endingsField)
	if err != nil {
		return nil, err
	}
	label, err := r.JSON(labelField)
	if _, missing := errors.AsType[*records.FieldError](err); err != nil && !missing {
		return nil, err
	}
	if len(text)+len(endings)+len(label) > maxQuestion {
		return nil, fmt.Errorf("%v is longer than the limit of %d MiB for a question; shorten or remove it", r.Place(), maxQuestion>>20)
	}
	question, err := parseQuestion(text, endings, label)
	if err != nil {
		return nil, fmt.Errorf("%v: %w; mend or remove the record", r.Place(), err)
	} else if question.Label == noLabel {
		return nil, nil
	}
	return question, nil
}

// noLabel is also how Hugging Face's data sets mark a hidden one.
const noLabel = -1

func parseQuestion(text string, endings, label []byte) (Question, error) {
	var list []*string
	if json.Unmarshal([]byte(unquote(endings)), &list) != nil || len(list) == 0 || slices.Contains(list, nil) {
		return Question{}, errors.New(`its endings are not a list of strings in JSON, such as ["one", "two"]`)
	}
	q := Question{Context: text}
	for _, ending := range list {
		q.Endings = append(q.Endings, *ending)
	}
	// pandas writes a column with gaps as floats and NaN, which the reader turns into [].
	given := strings.TrimSpace(unquote(label))
	number, err := strconv.ParseFloat(given, 64)
	switch {
	case given == "" || given == "[]" || math.IsNaN(number) || number == noLabel:
		q.Label = noLabel
	case err != nil || number != math.Trunc(number) || number < 0 || number >= float64(len(list)):
		return q, fmt.Errorf("its label is %.20q, and must be the number of an ending, from 0 to %d", given, len(list)-1)
	default:
		q.Label = int(number)
	}
	return q, nil
}

// unquote returns what a JSON string holds, as a table has nothing but strings. Null is "", and other values stay as they are.
func unquote(value []byte) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
