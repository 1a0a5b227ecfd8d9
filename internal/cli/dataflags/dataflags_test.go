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
		s.DeclareChat(f)
		return func(context.Context, *cli.Env, []string) error {
			s.Resume(f, Settings{"jsonl", "body", "gbk", true, "old", "q", "a", "all", ""})
			return nil
		}
	}}
	clitest.Run(t, command, "-field", "text", "-scratch", "new", "-train-on", "answers").OK(t)
	if want := (Settings{"jsonl", "text", "gbk", true, "new", "q", "a", "answers", ""}); s != want {
		t.Errorf("got %+v", s)
	}
}

func TestExplain(t *testing.T) {
	for flag, err := range map[string]error{"-tokenizer": &data.VocabError{}, "-seq": &data.TooSmallError{}} {
		if got := Explain(err); !errors.Is(got, err) || !strings.Contains(got.Error(), flag) {
			t.Errorf("got %v, want %s", got, flag)
		}
	}
}
