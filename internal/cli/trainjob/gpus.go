package trainjob

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/core/compute"
)

// openGPUs gives each replica that is known of a GPU. It is called before anything is downloaded,
// and again when a save has had its say on the replicas.
func (j *job) openGPUs(ctx context.Context) error {
	replicas := cmp.Or(j.settings.Replicas, j.Given.Replicas)
	if j.ranks > 1 {
		replicas = 1
	}
	if !j.Device.CUDA || len(j.gpus) >= replicas {
		return nil
	}
	before, neighbours, err := j.neighbours(ctx)
	if err != nil {
		return err
	}
	visible, err := deviceflag.Count(ctx)
	if err != nil {
		return err
	}
	first, err := firstGPU(j.Device.Index, visible, replicas, before, neighbours)
	if err == nil && replicas*j.ranks > 1 {
		err = deviceflag.CheckNCCL(ctx)
	}
	for err == nil && len(j.gpus) < replicas {
		choice := deviceflag.Choice{CUDA: true, Index: first + len(j.gpus)}
		var gpu *deviceflag.GPU
		gpu, err = choice.Open(ctx, j.Given.Precision != Float32)
		j.gpus = append(j.gpus, gpu)
	}
	return err
}

// firstGPU returns that of a process's first replica. Of the ranks on its machine, some come before it.
func firstGPU(from, visible, replicas, before, ranks int) (int, error) {
	left := visible - from
	switch {
	case left < 1: // Opening it says so.
		return from, nil
	case replicas > left:
		return 0, fmt.Errorf("each of the %d replicas needs a GPU of its own, and from cuda:%d on the driver finds %d: give -replicas %[3]d, or check CUDA_VISIBLE_DEVICES",
			replicas, from, left)
	case visible == 1: // The launcher has bound one to each rank.
		return 0, nil
	case ranks > left:
		return 0, fmt.Errorf("each of this machine's %d ranks needs a GPU of its own, and from cuda:%d on the driver finds %d: start fewer ranks on it, or check CUDA_VISIBLE_DEVICES",
			ranks, from, left)
	}
	return from + before, nil
}

// gpu returns that of a replica in this process, or nil on the CPU.
func (j *job) gpu(replica int) *deviceflag.GPU {
	if !j.Device.CUDA {
		return nil
	}
	return j.gpus[replica]
}

// failureGrace is how long the other replicas on GPUs get to end after one has failed.
const failureGrace = 3 * time.Second

// runReplicas runs those of this process. Nothing cancels NCCL's start if one has failed,
// so such a replica is left to the end of the process.
func (j *job) runReplicas(ctx context.Context, fn func(context.Context, *device.Replica) error) error {
	ended := make(chan error, j.settings.Replicas+1)
	go func() {
		ended <- device.Run(ctx, j.settings.Replicas, device.RunOptions{Timeout: j.rank.Timeout()}, func(ctx context.Context, r *device.Replica) error {
			err := fn(ctx, r)
			if err != nil && j.Device.CUDA {
				time.AfterFunc(failureGrace, func() { ended <- err })
			}
			return err
		})
	}()
	return <-ended
}

// keepBudgetsApart stores -memory and -spill for the kind of device that they were given for.
func (j *job) keepBudgetsApart(base Settings) {
	s := &j.settings
	if j.Device.CUDA && j.given("memory") {
		s.GPUMemory, s.Memory = s.Memory, base.Memory
	}
	if j.Device.CUDA && j.given("spill") {
		s.GPUSpill, s.Spill = s.Spill, base.Spill
	}
}

// budgeted returns the settings with the -memory and -spill of the device in use.
func (j *job) budgeted() Settings {
	s := j.settings
	if j.Device.CUDA {
		s.Memory, s.Spill = s.GPUMemory, s.GPUSpill
	}
	return s
}

// fullestGPU returns the memory of the card that has least.
func (j *job) fullestGPU() (least freeMemory, err error) {
	for i, gpu := range j.gpus {
		room, err := gpu.Room()
		if err != nil {
			return least, err
		}
		if i == 0 || room < least.bytes {
			least = freeMemory{bytes: room, gpu: gpu.String()}
		}
	}
	return least, nil
}

// explainGPU adds the way on after a GPU's failure. One of several is not asked, as it may be waiting for another.
func (j *job) explainGPU(err error) error {
	dir := j.outcome.Dir
	if j.settings.World > 1 || (*compute.Runtime)(j.runtimes[0]).Wait() == nil || dir == "" || !hasSave(dir) {
		return err
	}
	return fmt.Errorf("%w; to go on from the last save: train -resume %s -device %v", err, cli.Quote(dir), &j.Device)
}
