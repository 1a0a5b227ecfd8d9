package dataflags

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/text/questions"
)

// ReadQuestions is [questions.Read] with errors that name flags. Of a folder with splits, it reads the validation split.
func (s Settings) ReadQuestions(ctx context.Context, env *cli.Env, inputs []string) (read []questions.Question, err error) {
	var skips []string
	options := s.Options(env, nil)
	options.Split = data.Validation
	err = withProgress(env, options, func(options data.Options) error {
		options.Warn = func(message string) { skips = append(skips, message) }
		read, err = questions.Read(ctx, inputs, options)
		if _, ok := errors.AsType[*data.FormatError](err); ok { // whose usual remedy is to read it as text
			return fmt.Errorf("%s; questions are records of ctx, endings and label, in JSON, CSV or Parquet", err.Error())
		}
		return err
	})
	if err == nil && len(skips) > 0 {
		env.Warn(strings.Join(skips, "; "))
	}
	return read, err
}
