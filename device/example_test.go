package device_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/tensor"
)

func ExampleRun() {
	err := device.Run(context.Background(), 4, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
		all, err := r.Group(r.All())
		if err != nil {
			return err
		}
		total, err := all.AllReduce(ctx, tensor.New([]int32{1, int32(r.Index())}), device.Sum)
		if err == nil && r.Index() == 0 {
			fmt.Println(tensor.Values[int32](total))
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [4 6]
}

func ExampleGrouping_Transpose() {
	pairs, err := device.NewGrouping(6, 1, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pairs.Assignment(), pairs.Transpose().Assignment())
	// Output: [0 0 1 1 2 2] [0 1 0 1 0 1]
}

func ExampleNewShardedVariable() {
	err := device.Run(context.Background(), 2, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
		// Replica 0 holds [1 2 3], and replica 1 holds [4 5 0].
		whole, shard, err := device.NewShardedVariable(r, tensor.New([]int32{1, 2, 3, 4, 5}), 0, device.VariableOptions{})
		if err != nil {
			return err
		}
		if r.Index() == 1 {
			if err := shard.Store(tensor.New([]int32{40, 50, 0})); err != nil {
				return err
			}
		}
		value, err := whole.Read(ctx, 0)
		if value != nil {
			fmt.Println(tensor.Values[int32](value))
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 2 3 40 50]
}

func ExampleRemoteBuffer() {
	buffer, err := device.NewRemoteBuffer(tensor.Float32, []int{2}, device.RemoteOptions{Entries: 2, SpillDir: os.TempDir()})
	if err != nil {
		log.Fatal(err)
	}
	defer buffer.Close()
	if err := buffer.Store(1, tensor.New([]float32{3, 4})); err != nil {
		log.Fatal(err)
	}
	for offset := range buffer.Entries() {
		entry, err := buffer.Load(offset)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tensor.Values[float32](entry))
	}
	// Output:
	// [0 0]
	// [3 4]
}

func ExampleRunPipeline() {
	var workers []device.Worker[int32]
	for _, base := range []int32{0, 100} {
		buffer, err := device.NewRemoteBuffer(tensor.Int32, []int{2}, device.RemoteOptions{Entries: 3, SpillDir: os.TempDir()})
		if err != nil {
			log.Fatal(err)
		}
		defer buffer.Close()
		workers = append(workers, device.Worker[int32]{Buffer: buffer, Process: func(offset int, entry []int32) error {
			entry[0] += base + int32(offset)
			return nil
		}})
	}
	err := device.RunPipeline(context.Background(), workers...)
	if err != nil {
		log.Fatal(err)
	}
	entry := make([]int32, 2)
	for _, w := range workers {
		err = device.LoadInto(w.Buffer, 2, entry)
		fmt.Println(entry, err)
	}
	// Output:
	// [2 0] <nil>
	// [102 0] <nil>
}
