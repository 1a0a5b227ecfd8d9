package main

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/backend/cuda/standin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag/gputest"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

const exact = "-precision float32 -batch 2 -decay-steps 3"

func (d workDir) tryOn(api *driver.API, flags ...string) clitest.Result {
	d.t.Helper()
	return gputest.Run(d.t, api, commandWith(nil), d.args(flags...)...)
}

func (d workDir) runOn(api *driver.API, flags ...string) lines {
	d.t.Helper()
	return clitest.JSONLines[line](d.t, d.tryOn(api, append(flags, "-json")...).OK(d.t))
}

func TestAGPUTrainsAsTheCPUDoes(t *testing.T) {
	gputest.Begin(t)
	for name, model := range map[string]string{
		"GPT-2": small + " -dropout 0.1", "LoRA": models["lora"], "Llama": "-new llama -layers 1 -heads 2 -width 32 -seq 16 -optimizer muon",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newWorkDir(t)
			flags := model + " " + exact + " -batch 1 -steps 2 -accum 2 -recompute -val-share 0.1 -val-batches 1 -sample-tokens 3"
			want, got := d.run(flags, "-out @cpu"), d.runOn(standin.OrReal(1), flags, "-out @gpu -device CUDA -profile -trace @trace.json")
			if got[0].Device != "cuda:0" || got[0].GPU == 0 || got[0].Precision != "float32" || want[0].Device != "cpu" || want[0].GPU != 0 {
				t.Errorf("they began with %+v and %+v", got[0], want[0])
			}
			wantFigures(t, name, "step", got, want, near)
			wantFigures(t, name, "val", got, want, near)
			d.wantCloseWeights("gpu", "cpu")
			if got.only("sample").last() != want.only("sample").last() {
				t.Errorf("the samples are %v and %v", got.only("sample"), want.only("sample"))
			}
			if ops := fmt.Sprint(got.only("profile")); !strings.Contains(ops, "Attention") || strings.Contains(ops, "CPU") {
				t.Errorf("the profile is %s", ops)
			}
			optimizer := "AdamW"
			if name == "Llama" {
				optimizer = "Muon"
			}
			wantPhrases(t, d.contents("trace.json")[d.path("trace.json")], "Attention", optimizer)
		})
	}
}

func TestARunMovesToAGPUAndBack(t *testing.T) {
	gputest.Begin(t)
	d := newWorkDir(t)
	d.run(small, exact, quiet, "-steps 3 -out @cpu")
	// Each budget is too small for the other device.
	d.run(small, exact, quiet, "-steps 1 -out @moved -memory 30MiB")
	d.runOn(standin.OrReal(1), "-resume @moved -steps 2 -memory 40MiB -spill @spill")
	if start := d.run("-resume @moved -steps 3")[0]; start.Device != "cpu" {
		t.Errorf("it went on with %+v", start)
	}
	d.wantCloseWeights("moved", "cpu")
	wantPhrases(t, strings.Join(strings.Fields(string(d.open("moved").Settings)), ""), `"memory":31457280`, `"spill":""`, `"gpu_memory":41943040`)
}

func TestReplicasTakeAGPUEach(t *testing.T) {
	gputest.Begin(t)
	d, api := newWorkDir(t), standin.OrReal(2)
	if count, _ := driver.Count(api); count < 2 {
		t.Skip("there are too few GPUs")
	}
	flags := small + " " + exact + " -steps 2 -replicas 2 -zero 3 -val-share 0.1 -val-batches 1 -sample-tokens 2"
	want, got := d.run(flags, "-out @cpu"), d.runOn(api, flags, "-out @gpu")
	wantFigures(t, "replicas", "step", got, want, near)
	wantFigures(t, "replicas", "val", got, want, near)
	d.wantCloseWeights("gpu", "cpu")
}

func TestMixedPrecisionIsTheDefaultOnAGPU(t *testing.T) {
	gputest.Begin(t)
	d, machine := newWorkDir(t), standin.New(standin.Options{Devices: 2})
	text := d.tryOn(machine.API(), small, "-dry-run -device cuda:1").OK(t).Stdout
	first, _, _ := strings.Cut(text, "\n")
	wantPhrases(t, first, "(cuda:1), in mixed precision (bfloat16)")
	wantPhrases(t, text, "on the GPU at the peak", "on the host", "a step")
}

func TestTheForecastForAGPUIsWhatIsAllocated(t *testing.T) {
	gputest.Begin(t)
	for _, precision := range []string{"mixed", "float32"} {
		t.Run(precision, func(t *testing.T) {
			t.Parallel()
			d, machine := newWorkDir(t), standin.New(standin.Options{})
			start := d.runOn(machine.API(), "-layers 2 -heads 1 -width 64 -context 32 -batch 4 -steps 1 -no-save -precision", precision, quiet)[0]
			ratio := float64(start.GPU-driver.WorkspaceBytes) / float64(machine.Allocated())
			if t.Log(ratio); math.Abs(ratio-1) > 0.25 || start.Precision != precision {
				t.Errorf("in %s the forecast is %.2f times what was allocated", start.Precision, ratio)
			}
		})
	}
}

func TestAGPUThatCannotServeGetsOneLine(t *testing.T) {
	gputest.Begin(t)
	on := func(options standin.Options) *driver.API { return standin.New(options).API() }
	spoiled := standin.New(standin.Options{})
	spoiled.Spoil("cublasLtMatmul")
	d := newWorkDir(t)
	for _, c := range []struct {
		api           *driver.API
		flags, phrase string
	}{
		{on(standin.Options{Devices: -1}), "-ckpt @absent", "finds no GPU; check nvidia-smi"},
		{on(standin.Options{DriverVersion: 11080}), "", "install driver 525"},
		{on(standin.Options{Capability: 75}), "", "compute capability 7.5"},
		{spoiled.API(), "", "failed its self-check"},
		{on(standin.Options{}), "-device cuda:1", "there is no GPU 1"},
		{on(standin.Options{Devices: 2}), "-device cuda:1 -replicas 2", "give -replicas 1"},
		{on(standin.Options{Devices: 2, NoNCCL: true}), "-replicas 2", "need NCCL"},
		{gputest.Small(1 << 30), "-new gpt2", "(cuda:0) has 1.03 GiB free; it would fit with -memory 944MiB, which keeps"},
	} {
		result := d.tryOn(c.api, c.flags, "-precision float32 -out @run")
		result.Fails(t, cli.StatusFailure, c.phrase)
		if strings.Count(result.Stderr, "\n") != 1 || result.Stdout != "" || disk.Exists(d.path("run")) {
			t.Errorf("%s: got %+v, or a folder", c.phrase, result)
		}
	}

	// Package driver's tests have the lines for a missing driver and cuBLAS.
	var stderr strings.Builder
	ctx := deviceflag.WithDriver(t.Context(), func() (*driver.API, error) { return nil, errors.New("no cuBLAS") })
	if status := command().Run(ctx, cli.Streams{Stdout: &stderr, Stderr: &stderr}, d.args("-device cuda")); status != 1 || stderr.String() != "train: no cuBLAS\n" {
		t.Errorf("got %d, %q", status, &stderr)
	}
	for _, bad := range []string{"gpu", "cuda:", "cuda:-1", "cuda:+1", "0", "cpu:0"} {
		d.try("-device", bad).Fails(t, cli.StatusUsage, "want cpu, cuda, or cuda:N")
	}
}

func TestWhatDoesNotFitAGPUGoesToTheHostOrTheDisk(t *testing.T) {
	gputest.Begin(t)
	d := newWorkDir(t)
	const flags = "-layers 12 -heads 1 -width 192 -context 8 -batch 1 -steps 0 -no-save -precision float32 -memory 96MiB " + quiet
	host, spilled := d.runOn(standin.OrReal(1), flags)[0], d.runOn(standin.OrReal(1), flags, "-spill @spill")[0]
	if host.GPU > 96<<20 || host.Disk != 0 || spilled.Disk == 0 || host.Memory != spilled.Memory+spilled.Disk {
		t.Errorf("got %+v and %+v", host, spilled)
	}
}

// failer makes a call fail, a number of calls after it sees a phrase.
type failer struct {
	machine *standin.Machine
	phrase  string
	calls   int
}

func (f failer) Write(p []byte) (int, error) {
	if strings.Contains(string(p), f.phrase) {
		f.machine.FailCall(f.calls)
	}
	return len(p), nil
}

func TestAGPUFailureLeavesTheLastSave(t *testing.T) {
	gputest.Begin(t)
	d := newWorkDir(t)
	d.run(small, exact, quiet, "-steps 1 -out @cpu")
	for name, f := range map[string]failer{"pass": {nil, "step 1: saved", 30}, "save": {nil, "step 2: loss", 3}} {
		var stderr strings.Builder
		f.machine = standin.New(standin.Options{})
		ctx := deviceflag.WithDriver(t.Context(), func() (*driver.API, error) { return f.machine.API(), nil })
		status := commandWith(nil).Run(ctx, cli.Streams{Stdout: f, Stderr: &stderr}, d.args(small, exact, quiet, "-device cuda -steps 3 -save-every 1 -out @"+name))
		clitest.Result{Status: status, Stderr: stderr.String()}.Fails(t, cli.StatusFailure, "planted failure", "train -resume", "-device cuda:0")
		if step := d.open(name).Step; step != 1 || strings.Count(stderr.String(), "\n") != 1 {
			t.Errorf("in the %s: the last save is of step %d, after %q", name, step, &stderr)
		}
		d.wantCloseWeights(name, "cpu")
	}
}

func TestAFailedGPUEndsTheOtherReplicas(t *testing.T) {
	gputest.Begin(t)
	d, f := newWorkDir(t), failer{standin.New(standin.Options{Devices: 2}), "step 1: loss", 100}
	var stderr strings.Builder
	ctx := deviceflag.WithDriver(t.Context(), func() (*driver.API, error) { return f.machine.API(), nil })
	status := commandWith(nil).Run(ctx, cli.Streams{Stdout: f, Stderr: &stderr}, d.args(small, exact, quiet, "-device cuda -replicas 2 -zero 3 -steps 3 -no-save"))
	clitest.Result{Status: status, Stderr: stderr.String()}.Fails(t, cli.StatusFailure, "planted failure")
}
