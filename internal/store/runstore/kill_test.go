//go:build unix

package runstore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const childVariable = "RUNSTORE_TEST_CHILD"

func TestMain(m *testing.M) {
	if job := os.Getenv(childVariable); job != "" {
		saveUntilFailure(job, os.Args[1])
	}
	os.Exit(m.Run())
}

// saveUntilFailure is the child: it prints each step that it resumed from or saved.
func saveUntilFailure(job, dir string) {
	if job == "no room" {
		_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 50_000, Max: 50_000})
	}
	w, s, err := Resume(context.Background(), dir, Options{})
	for n := 0; err == nil; n++ {
		fmt.Println(s.Step + n)
		_, err = w.Save(contents(s.Step + n + 1))
		if err == nil {
			_, err = w.SaveBest(contents(s.Step+n+1), 1)
		}
	}
	fmt.Println(err)
	os.Exit(1)
}

func child(t *testing.T, job, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), dir)
	cmd.Env = append(os.Environ(), childVariable+"="+job)
	return cmd
}

func TestKillsAtRandomTimesLoseNoSave(t *testing.T) {
	began := time.Now()
	dir, _ := newRun(t, 0, 1)
	keepBest(t, dir, 1)
	span := min(time.Since(began), 30*time.Millisecond) // of about two saves, on this disk
	random := rand.New(rand.NewPCG(1, 2))
	kills, midway := 60, 0
	if testing.Short() {
		kills = 20
	}
	for range kills {
		cmd := child(t, "save", dir)
		lines := bufio.NewScanner(must(cmd.StdoutPipe()))
		check(t, cmd.Start())
		lines.Scan()
		if _, err := Create(dir, Options{}); !errors.Is(err, ErrLocked) {
			t.Fatalf("beside a child that said %q, Create gave %v", lines.Text(), err)
		}
		time.Sleep(time.Duration(random.Int64N(int64(span) + 1)))
		check(t, cmd.Process.Kill())
		last := lines.Text()
		for lines.Scan() {
			last = lines.Text()
		}
		_ = cmd.Wait()

		reported, err := strconv.Atoi(last)
		check(t, err)
		saves := must(list(dir))
		if step := saves[0].step; step != reported && step != reported+1 {
			t.Fatalf("the child saved step %d, but the newest is %d", reported, step)
		}
		expectStep(t, dir, saves[0].step)
		for _, name := range saves {
			expectStep(t, dir+"/"+name.String(), name.step)
		}
		if best := filepath.Join(dir, BestFolder); runtime.GOOS == "linux" { // Elsewhere resuming may have to put it back.
			s := must(Open(best))
			check(t, readBack(s))
			s.Close()
		}
		if len(must(filepath.Glob(filepath.Join(dir, "*.partial")))) > 0 {
			midway++
		}
	}
	t.Logf("%d of %d kills left a half-written or half-removed save", midway, kills)

	w, s, err := Resume(t.Context(), dir, Options{})
	check(t, err)
	defer w.Close()
	s.Close()
	must(w.Save(contents(s.Step + 1)))
	saves := must(list(dir))
	expectNames(t, dir, saves[1].String(), saves[0].String(), BestFolder)
}

func TestSystemRefusingToWriteLeavesTheLastGood(t *testing.T) {
	dir, saves := newRun(t, 3)
	said, _ := child(t, "no room", dir).Output()
	want := "3\ncannot save step 4: writing model.safetensors: file too large; the last save is still " + saves[0]
	if strings.TrimSpace(string(said)) != want {
		t.Errorf("the child said %q, want %q", said, want)
	}
	expectNames(t, dir, "save-0001-step-3")
	expectStep(t, dir, 3)
}
