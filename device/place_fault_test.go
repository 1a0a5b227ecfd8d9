package device_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// spilled is one replica of a model that is all on a disk that can fail.
type spilled struct {
	placedModel
	replica   *device.Replica
	runtime   *tensor.Runtime
	disk      device.Disk
	placement *device.Placement
	optimizer *optim.Optimizer
	tape      *autograd.Tape
}

// onSpilled runs fn on each replica, and then checks that all buffers are back in the pool.
func onSpilled(t *testing.T, build func() placedModel, replicas, stage int, fn func(context.Context, *spilled) error) error {
	t.Helper()
	dir := t.TempDir()
	return device.Run(t.Context(), replicas, device.RunOptions{}, func(ctx context.Context, r *device.Replica) (err error) {
		s := &spilled{placedModel: build(), replica: r}
		s.runtime, err = tensor.NewRuntime(tensor.RuntimeOptions{Threads: 1})
		if err != nil {
			return err
		}
		s.placement, err = s.disk.Place(s.module, device.PlaceOptions{Replica: r, Stage: stage, SpillDir: dir, Runtime: s.runtime})
		if err != nil {
			return err
		}
		defer s.placement.Close()
		if err := nn.Init(s.module, 1); err != nil {
			return err
		}
		s.optimizer, err = optim.NewAdamW(s.module, optim.AdamWOptions{Rate: 0.01, Runtime: s.runtime})
		if err != nil {
			return err
		}
		s.tape = autograd.NewTape(autograd.TapeOptions{Runtime: s.runtime})
		err = fn(ctx, s)
		if held := (*compute.Runtime)(s.runtime).CPU().Pool().InUse(); held != 0 {
			t.Errorf("%d bytes were not given back to the pool after: %v", held, err)
		}
		return err
	})
}

func (s *spilled) backward(ctx context.Context, pass int) error {
	row := pass*s.replica.Count() + s.replica.Index()
	s.tape.Seek(0, row)
	_, err := s.tape.Backward(ctx, func() *autograd.Var { return s.loss(s.tape, 0, row) })
	return err
}

// step holds both its passes, so that the optimizer has to combine the gradients.
func (s *spilled) step(ctx context.Context) error {
	s.placement.Hold(true)
	for pass := range 2 {
		if err := s.backward(ctx, pass); err != nil {
			return err
		}
	}
	return s.optimizer.Step()
}

// eachAccess yields a spread of the numbers of disk accesses, without end.
func eachAccess(yield func(int64) bool) {
	stride := int64(13)
	if testing.Short() {
		stride = 31
	}
	for n := int64(1); yield(n); n += stride {
	}
}

func TestAfterADiskFaultTheStepIsRepeatedOrTheModelRefused(t *testing.T) {
	var want []byte
	var repeated, refused int
	try := func(access int64) (failed bool) {
		err := onSpilled(t, smallGPT2, 1, 0, func(ctx context.Context, s *spilled) error {
			s.disk.FailIn.Store(access)
			err := s.step(ctx)
			failed = s.disk.FailIn.Swap(0) <= 0 && access > 0
			if failed != errors.Is(err, device.ErrDisk) {
				return fmt.Errorf("the disk failed: %v; the step gave: %w", failed, err)
			}
			if failed {
				err = s.step(ctx)
			}
			var saved bytes.Buffer
			switch saveErr := nn.Save(&saved, s.module); {
			case err != nil && errors.Is(saveErr, device.ErrDisk) && strings.Contains(saveErr.Error(), "halfway"):
				refused++
			case err != nil || saveErr != nil:
				return errors.Join(err, saveErr)
			case access == 0:
				want = saved.Bytes()
			case !bytes.Equal(saved.Bytes(), want):
				return errors.New("the failed step left a trace in the weights")
			default:
				repeated++
			}
			return nil
		})
		if err != nil {
			t.Fatalf("access %d: %v", access, err)
		}
		return failed
	}
	try(0)
	for access := range eachAccess {
		if !try(access) {
			break
		}
	}
	if repeated < 2 || refused < 2 {
		t.Errorf("%d steps were repeated and %d models refused: want several of each", repeated, refused)
	}
}

func TestDiskFaultOnOneReplicaEndsAll(t *testing.T) {
	for _, stage := range []int{1, 3} {
		for access := range eachAccess {
			errs, failed := make([]error, 2), false
			_ = onSpilled(t, placedModels["skipping"], len(errs), stage, func(ctx context.Context, s *spilled) error {
				everyone, err := s.replica.Group(s.replica.All())
				if s.replica.Index() == 1 {
					s.disk.FailIn.Store(access)
					defer func() { failed = s.disk.FailIn.Load() <= 0 }()
				}
				if err == nil {
					err = s.step(ctx)
				}
				if err == nil {
					err = everyone.Barrier(ctx)
				}
				errs[s.replica.Index()] = err
				return nil // The placement itself must tell the others.
			})
			for i, err := range errs {
				if failed != (err != nil) || failed && !strings.Contains(err.Error(), device.ErrDisk.Error()) {
					t.Fatalf("stage %d, access %d, disk failed %v: replica %d got %v", stage, access, failed, i, err)
				}
			}
			if !failed {
				break
			}
		}
	}
}

func TestPassThatFailsBeforeAnyParameterDiscardsTheOthersGradientsToo(t *testing.T) {
	err := onSpilled(t, placedModels["skipping"], 2, 0, func(ctx context.Context, s *spilled) error {
		if err := s.backward(ctx, 0); err != nil {
			return err
		}
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		if err := s.backward(cancelled, 1); !errors.Is(err, context.Canceled) {
			return fmt.Errorf("the cancelled pass gave: %w", err)
		}
		if slices.ContainsFunc(nn.Parameters(s.module), func(p nn.NamedParam) bool {
			_, err := p.Grad()
			return !errors.Is(err, autograd.ErrNoGradient)
		}) {
			return errors.New("a gradient outlived the failed pass")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
