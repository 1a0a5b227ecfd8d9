package mpi_test

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/device/mpi"
	"github.com/gradus-ml/gradus/tensor"
)

func ExampleStart() {
	ctx := context.Background()
	replica, err := mpi.Start(ctx, mpi.Options{})
	if err != nil {
		log.Fatal(err)
	}
	all, err := replica.Group(replica.All())
	var count *tensor.Tensor
	if err == nil {
		count, err = all.AllReduce(ctx, tensor.Scalar[int32](1), device.Sum)
	}
	if err != nil {
		replica.Abort(err)
		log.Fatal(err)
	}
	fmt.Println("replicas:", count.At()) // 4 under mpirun -n 4
	if err := replica.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: replicas: 1
}

func TestLaunchedWithoutALibraryIsAnError(t *testing.T) {
	if mpi.Launched() {
		t.Fatal("want to be alone")
	}
	t.Setenv("SLURM_STEP_NUM_TASKS", "2")
	t.Setenv("GRADUS_MPI_LIBRARY", filepath.Join(t.TempDir(), "absent.so"))
	replica, err := mpi.Start(t.Context(), mpi.Options{})
	if !mpi.Launched() || replica != nil || err == nil || !strings.Contains(err.Error(), "started by srun") ||
		!strings.Contains(err.Error(), "install Open MPI or MPICH") && !strings.Contains(err.Error(), "no MPI support") {
		t.Errorf("got %v", err)
	}
}

func TestTimeoutTooShort(t *testing.T) {
	if _, err := mpi.Start(t.Context(), mpi.Options{Timeout: time.Millisecond}); err == nil || !strings.Contains(err.Error(), "at least 1s") {
		t.Errorf("got %v", err)
	}
}
