package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tensor"
)

// A question is multiple choice in tokens.
type question struct {
	endings []ending
	label   int
}

type choicesReport struct {
	Accuracy     float64 `json:"accuracy"`
	AccuracyNorm float64 `json:"accuracy_norm"`
	Questions    int     `json:"questions"`
	Cut          int     `json:"cut"`  // questions that don't fit a row
	Loss         float64 `json:"loss"` // of the right endings' tokens
	Tokens       int     `json:"tokens"`
	Device       string  `json:"device"`
}

func (r choicesReport) String() string {
	return fmt.Sprintf("accuracy %.4f, and %.4f by mean loss a token, over %d questions; loss %.4f on the right endings",
		r.Accuracy, r.AccuracyNorm, r.Questions, r.Loss)
}

func (s *settings) checkChoicesFlags() error {
	for _, flag := range []string{"data", "stride", "max-tokens", "field", "prompt-field", "answer-field", "chat-template", "train-on"} {
		if s.flags.Given(flag) {
			return cli.Usagef("-%s does not go with -choices, which scores the fields ctx, endings and label: leave out one of them", flag)
		}
	}
	if s.data.Format == string(data.Text) || s.data.Format == string(data.Tokens) {
		return cli.Usagef("-choices reads records, and -data-format %s has none: leave it out", s.data.Format)
	}
	return nil
}

func (s *settings) scoreChoices(ctx context.Context, env *cli.Env, runtime *tensor.Runtime, gpu *deviceflag.GPU, file *modelfile.File) (r choicesReport, err error) {
	questions, err := s.readQuestions(ctx, env, file)
	if err != nil {
		return r, err
	}
	seq := cmp.Or(s.seq, file.Recipe.Config.RowLimit().Longest)
	var pieces []piece
	for _, q := range questions {
		for i := range q.endings {
			pieces = q.endings[i].appendPieces(pieces, seq)
		}
		if slices.ContainsFunc(q.endings, func(e ending) bool { return len(e.context)+len(e.ids)-1 > seq }) {
			r.Cut++
		}
	}
	if r.Cut > 0 {
		env.Warn(fmt.Sprintf("%d of %d questions don't fit rows of %d tokens, so the model sees only the newest tokens of those", r.Cut, len(questions), seq))
	}
	// Rows of like length need little padding.
	slices.SortStableFunc(pieces, func(a, b piece) int { return b.length() - a.length() })
	var passes [][]piece
	mostTokens := 0
	for rest := pieces; len(rest) > 0; {
		length := rest[0].length()
		rows := min(s.rowsInPass(length), len(rest))
		passes, rest, mostTokens = append(passes, rest[:rows]), rest[rows:], max(mostTokens, rows*length)
	}
	longest := pieces[0].length()
	if err := checkMemory(gpu, file, (mostTokens+longest-1)/longest, longest); err != nil {
		return r, err
	}
	model, err := file.Model(ctx)
	if err != nil {
		return r, err
	}
	if err := scorePieces(ctx, env, runtime, file.Recipe, model, passes); err != nil {
		return r, err
	}
	r.count(questions)
	r.Device = gpu.ID()
	return r, nil
}

// readQuestions tokenizes as llm.c does: the context alone, and each ending alone after a space.
func (s *settings) readQuestions(ctx context.Context, env *cli.Env, file *modelfile.File) ([]question, error) {
	public, err := modelarg.TokenizerOf(ctx, env, file, s.tokenizer)
	if err != nil && s.tokenizer == "" {
		return nil, fmt.Errorf("%w; name a tokenizer with -tokenizer", err)
	} else if err != nil {
		return nil, err
	}
	read, err := s.data.ReadQuestions(ctx, env, s.choices)
	if err != nil {
		return nil, err
	}
	t, options, vocab := (*tokens.Tokenizer)(public), tokens.Options{Literal: s.data.LiteralEOT}, file.Recipe.Sizes().Vocab
	questions := make([]question, len(read))
	for i, q := range read {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		before := t.Append(t.StartIDs(), q.Context, options)
		if len(before) == 0 && t.EndOfText() != tokens.None {
			before = []int32{t.EndOfText()} // as before a document, so that the first token can be predicted
		}
		questions[i].label = q.Label
		err := checkIDs(before, vocab)
		for _, text := range q.Endings {
			ids := t.Append(nil, " "+text, options)
			questions[i].endings, err = append(questions[i].endings, ending{context: before, ids: ids}), cmp.Or(err, checkIDs(ids, vocab))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: the question %.40q %w", strings.Join(s.choices, ", "), q.Context, err)
		}
	}
	return questions, nil
}

func checkIDs(ids []int32, vocab int) error {
	if len(ids) == 0 {
		return errors.New("has a context or an ending that gives no token: mend or remove it")
	}
	if id := slices.Max(ids); int(id) >= vocab {
		return fmt.Errorf("gives the id %d, and the model's vocabulary is %d: change -tokenizer or -ckpt", id, vocab)
	}
	return nil
}

// count compares the labels with the likeliest endings, of which the first wins a tie.
func (r *choicesReport) count(questions []question) {
	var right, rightNorm, loss float64
	for _, q := range questions {
		best, bestNorm := 0, 0
		for i, e := range q.endings {
			if e.loss < q.endings[best].loss {
				best = i
			}
			if e.meanLoss() < q.endings[bestNorm].meanLoss() {
				bestNorm = i
			}
		}
		if best == q.label {
			right++
		}
		if bestNorm == q.label {
			rightNorm++
		}
		loss, r.Tokens = loss+q.endings[q.label].loss, r.Tokens+len(q.endings[q.label].ids)
	}
	r.Questions = len(questions)
	r.Accuracy, r.AccuracyNorm, r.Loss = right/float64(r.Questions), rightNorm/float64(r.Questions), loss/float64(r.Tokens)
}
