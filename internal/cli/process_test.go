//go:build unix

package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"
	"time"
)

const childVariable = "CLI_TEST_CHILD"

func TestMain(m *testing.M) {
	if job := os.Getenv(childVariable); job != "" {
		Main(Command{Name: "child", Setup: func(*Flags) Action {
			return func(ctx context.Context, env *Env, _ []string) error { return childJob(ctx, env, job) }
		}})
	}
	os.Exit(m.Run())
}

func childJob(ctx context.Context, env *Env, job string) error {
	if job == "collect" {
		heap := make([]byte, 64<<20)
		percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for metrics.Read(percent); percent[0].Value.Uint64() >= growthPercent; metrics.Read(percent) {
			runtime.GC()
		}
		env.Printf("%d", percent[0].Value.Uint64())
		runtime.KeepAlive(heap)
		return nil
	}
	for ctx.Err() == nil {
		env.Printf("working\n")
		time.Sleep(time.Millisecond)
	}
	if job == "hang" {
		time.Sleep(time.Hour)
	}
	env.Notef("saved")
	return ctx.Err()
}

func child(t *testing.T, job string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+job, "GOGC=")
	return cmd
}

// startChild returns once the child is at work.
func startChild(t *testing.T, job string) (cmd *exec.Cmd, stdout io.Closer, stderr *strings.Builder) {
	cmd, stderr = child(t, job), new(strings.Builder)
	cmd.Stderr = stderr
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(pipe).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return cmd, pipe, stderr
}

func TestSignalsLetTheCommandSave(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE} {
		if sig == syscall.SIGHUP && signal.Ignored(sig) {
			continue // under nohup, which the child inherits
		}
		cmd, stdout, stderr := startChild(t, "save")
		if sig == syscall.SIGPIPE {
			stdout.Close()
		} else {
			_ = cmd.Process.Signal(sig)
		}
		_ = cmd.Wait()
		if cmd.ProcessState.ExitCode() != 128+int(sig) || stderr.String() != "saved\n" {
			t.Errorf("%v: %v, said %q", sig, cmd.ProcessState, stderr)
		}
	}
}

func TestSecondInterruptForcesTheExit(t *testing.T) {
	cmd, _, stderr := startChild(t, "hang")
	go func() {
		for cmd.Process.Signal(os.Interrupt) == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}()
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 130 || !strings.Contains(stderr.String(), "interrupted again") {
		t.Errorf("%v, said %q", cmd.ProcessState, stderr)
	}
}

func TestCollectorTightens(t *testing.T) {
	said, err := child(t, "collect").Output()
	var percent int
	_, _ = fmt.Sscan(string(said), &percent)
	if err != nil || percent < 1 || percent > 6 {
		t.Errorf("on a 64 MiB heap the percentage is %q (%v)", said, err)
	}
	if got := steadyPercent(2<<30, 1<<20); got != 1 {
		t.Errorf("on a 2 GiB heap the percentage is %d", got)
	}
}

func TestQuote(t *testing.T) {
	for arg, want := range map[string]string{"runs/a-1": "runs/a-1", "": "''", "my run": "'my run'", "it's $x": `'it'\''s $x'`} {
		if got := Quote(arg); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
