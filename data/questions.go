package data

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/records"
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

// ReadQuestions reads multiple choice in HellaSwag's records, which have the fields "ctx", "endings" and "label".
// It finds and decodes the inputs as [Open] does, but tokenizes nothing. A record with no label is skipped with a
// warning, and it is an error if none has one.
func ReadQuestions(ctx context.Context, names []string, options Options) ([]Question, error) {
	options.Field = contextField // it finds a table's header
	var q questionBuilder
	corpus, err := build(ctx, options, func(b *builder) error {
		b.questions = &q
		sources, err := b.list(names)
		if err != nil {
			return err
		}
		b.total = totalSize(sources)
		return b.readAll(sources)
	})
	if field, ok := errors.AsType[*FieldError](err); ok {
		return nil, fmt.Errorf("%s; %s", field.Error(), questionsRemedy)
	} else if err != nil {
		return nil, err
	}
	defer corpus.Close()
	switch all := strings.Join(names, ", "); {
	case len(q.found) > 0:
		return q.found, nil
	case q.unlabelled > 0:
		return nil, fmt.Errorf("%s has no labels, as is usual in a test split; give the validation split", all)
	default:
		return nil, fmt.Errorf("%s has no records; %s", all, questionsRemedy)
	}
}

// A questionBuilder takes all records from a builder.
type questionBuilder struct {
	found            []Question
	unlabelled, size int
}

func (q *questionBuilder) take(b *builder, r records.Reader) error {
	text, _, err := r.Text(contextField)
	if err != nil {
		return err
	}
	endings, err := r.JSON(endingsField)
	if err != nil {
		return err
	}
	label, err := r.JSON(labelField)
	if _, missing := errors.AsType[*records.FieldError](err); err != nil && !missing {
		return err
	}
	size := len(text) + len(endings) + len(label)
	if size > maxQuestion {
		return fmt.Errorf("%v is longer than the limit of %d MiB for a question; shorten or remove it", r.Place(), maxQuestion>>20)
	}
	question, err := parseQuestion(text, endings, label)
	switch {
	case err != nil:
		return fmt.Errorf("%v: %w; mend or remove the record", r.Place(), err)
	case question.Label == noLabel:
		b.encoder.source.SkippedRecords++
		q.unlabelled++
		return nil
	case b.sumOnly:
		fmt.Fprintf(&b.sum, "%#v", question)
		return nil
	}
	q.found, q.size = append(q.found, question), q.size+size+endingBytes*len(question.Endings)
	if q.size > maxQuestions {
		return fmt.Errorf("the questions take more than the limit of %d MiB; score them in parts", maxQuestions>>20)
	}
	return nil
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
