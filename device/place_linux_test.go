package device_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/trainer"
)

// descriptorIn finds this process's open file in dir, which has no name there.
func descriptorIn(dir string) (int, error) {
	dir, err := filepath.EvalSymlinks(dir)
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); err == nil && filepath.Dir(target) == dir {
			return strconv.Atoi(filepath.Base(link))
		}
	}
	return 0, errors.Join(err, errors.New("the spill file is not open"))
}

func fillDisk(fd int) error {
	full, err := os.OpenFile("/dev/full", os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer full.Close()
	return unix.Dup3(int(full.Fd()), fd, unix.O_CLOEXEC)
}

func TestSpillFaultNamesTheFileAndLeavesTheLastSaveGood(t *testing.T) {
	rows, err := data.FromTokens(tokensOf(200)).InOrder(rowLength)
	if err != nil {
		t.Fatal(err)
	}
	// train goes on to step 4, and returns the weights. damage, if set, is done to the spill file before step 3.
	train := func(folder *trainer.Folder, damage func(fd int) error) (weights []byte, spill string, err error) {
		defer folder.Close()
		err = onSpilled(t, smallGPT2, 1, 0, func(ctx context.Context, s *spilled) error {
			spill = s.disk.Name()
			err := trainer.Train(ctx, s.module, s.module.(*gpt2.Model).Loss, s.optimizer, trainer.Options{
				Rows: rows, Batch: 2, Steps: 4, Folder: folder, SaveEvery: 2, Placement: s.placement, Tape: autograd.TapeOptions{Runtime: s.runtime},
				BeforeStep: func(_ context.Context, step int) error {
					if damage == nil || step != 3 {
						return nil
					}
					fd, err := descriptorIn(filepath.Dir(spill))
					if err != nil {
						return err
					}
					return damage(fd)
				},
			})
			if err != nil {
				return err
			}
			var saved bytes.Buffer
			err = nn.Save(&saved, s.module)
			weights = saved.Bytes()
			return err
		})
		return weights, spill, err
	}
	opened := func(folder *trainer.Folder, err error) *trainer.Folder {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return folder
	}
	want, _, err := train(opened(trainer.Create(t.TempDir(), trainer.FolderOptions{})), nil)
	if err != nil {
		t.Fatal(err)
	}
	for cause, damage := range map[error]func(int) error{
		unix.ENOSPC:         fillDisk,
		io.ErrUnexpectedEOF: func(fd int) error { return unix.Ftruncate(fd, 100) },
	} {
		dir := t.TempDir()
		_, spill, err := train(opened(trainer.Create(dir, trainer.FolderOptions{})), damage)
		if err == nil || !strings.Contains(err.Error(), cause.Error()) || !strings.Contains(err.Error(), spill) || strings.Contains(err.Error(), "\n") {
			t.Fatalf("got %q, want one line with %q and %s", err, cause, spill)
		}
		folder := opened(trainer.Resume(t.Context(), dir, trainer.FolderOptions{}))
		if folder.Step() != 2 {
			t.Errorf("%v: the last save is of step %d, want 2", cause, folder.Step())
		}
		if got, _, err := train(folder, nil); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%v: the resumed run differs from a straight one (error: %v)", cause, err)
		}
	}
}

func tokensOf(n int) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		ids[i] = int32(i * i % 13)
	}
	return ids
}
