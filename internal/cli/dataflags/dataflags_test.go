package dataflags

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

func TestResumeKeepsWhatIsNotGiven(t *testing.T) {
	var s Settings
	command := cli.Command{Name: "test", Setup: func(f *cli.Flags) cli.Action {
		s.Declare(f)
		return func(context.Context, *cli.Env, []string) error {
			s.Resume(f, Settings{"jsonl", "body", "gbk", true, "old"})
			return nil
		}
	}}
	clitest.Run(t, command, "-field", "text", "-scratch", "new").OK(t)
	if want := (Settings{"jsonl", "text", "gbk", true, "new"}); s != want {
		t.Errorf("got %+v", s)
	}
}

func TestHoldOutAsksForEnough(t *testing.T) {
	whole := data.FromTokens(make([]int32, 5000))
	for rows := 1; rows < 60; rows++ {
		_, _, err := HoldOut(whole.Slice(0, 3), rows, 16)
		small, ok := errors.AsType[*data.TooSmallError](err)
		if !ok || small.Have != 3 || !strings.Contains(err.Error(), "-seq") {
			t.Fatalf("%d rows: %v", rows, err)
		}
		train, validation, err := HoldOut(whole.Slice(0, small.Need), rows, 16)
		if err != nil || train.Len() <= int64(rows)*16 || validation.Len() <= 16 || train.Len()+validation.Len() != small.Need {
			t.Fatalf("%d rows from the %d tokens asked for: %v", rows, small.Need, err)
		}
		if _, _, err := HoldOut(whole.Slice(0, small.Need-1), rows, 16); err == nil {
			t.Errorf("%d rows need fewer than %d tokens", rows, small.Need)
		}
	}
}

func TestExplain(t *testing.T) {
	for flag, err := range map[string]error{"-tokenizer": &data.VocabError{}, "-seq": &data.TooSmallError{}} {
		if got := Explain(err); !errors.Is(got, err) || !strings.Contains(got.Error(), flag) {
			t.Errorf("got %v, want %s", got, flag)
		}
	}
}
