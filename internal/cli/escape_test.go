package cli

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

func TestNoStreamCarriesControlCharacters(t *testing.T) {
	const words = "می\u200cخواهم 👩\u200d💻"
	for _, control := range "\x1b\r\x7f\u009b\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069" {
		name := words + string(control) + "x"
		c := Command{Name: "c", Setup: func(*Flags) Action {
			return func(_ context.Context, env *Env, _ []string) error {
				env.Printf("%s\n", name)
				env.Warn(name)
				return errors.Join(env.Emit(name), errors.New(name))
			}
		}}
		var out strings.Builder
		c.Run(t.Context(), Streams{Stdout: &out, Stderr: &out}, nil)
		if strings.ContainsRune(out.String(), control) || strings.Count(out.String(), words) != 4 {
			t.Errorf("%U: got %+q", control, out.String())
		}
		var back string
		err := json.Unmarshal([]byte(strings.Split(out.String(), "\n")[2]), &back)
		if err != nil || back != name {
			t.Errorf("%U: the JSON holds %+q, %v", control, back, err)
		}
	}
}

func TestMessagesShowInvisibleCharacters(t *testing.T) {
	got := OneLine("a\u200b\u200f\u061c\ufeff\u2028\U000e0041\x9bz")
	if want := `a\u200b\u200f\u061c\ufeff\u2028\U000e0041` + "\ufffdz"; got != want {
		t.Errorf("got %+q, want %+q", got, want)
	}
}

func TestAQuotedNameSurvivesPrinting(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil || runtime.GOOS == "windows" {
		t.Skip("needs bash")
	}
	for _, name := range []string{"it's é", "a\u202eb'\\\n1", "caf\xe9"} {
		got, err := exec.CommandContext(t.Context(), bash, "-c", OneLine("printf %s "+Quote(name))).Output()
		if err != nil || string(got) != name {
			t.Errorf("%+q came back as %+q, %v", name, got, err)
		}
	}
}
