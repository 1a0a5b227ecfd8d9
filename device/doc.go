// Package device spreads work over replicas, and keeps values outside working memory.
//
// A job has N replicas, numbered from 0, that all run the same code. [Run] makes them from goroutines, and package
// device/mpi from the processes of an MPI job. The code is the same for both, and so are the bits that it computes:
//
//	err := device.Run(ctx, 4, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
//		all, err := r.Group(r.All())
//		if err != nil {
//			return err
//		}
//		total, err := all.AllReduce(ctx, tensor.Scalar(float32(r.Index())), device.Sum)
//		...
//	})
//
// A [Grouping] divides the replicas into equal groups, and a [Group] runs collectives within one of them.
// A [Variable] has one value for each group, held whole or in shards, in memory or in a [RemoteBuffer], which is a file.
// [RunPipeline] streams such buffers through a function, and loads and stores while that runs.
//
// To train a model on replicas, or with less memory than it needs, give it to [Place]: nothing else about it changes.
//
// Every replica must make its groups and variables in the same order, and make the same calls on each in the same order.
//
// A job fails as a whole. When a replica returns an error or dies, when members disagree about a collective, or when
// the context of a collective is cancelled, all collectives on all replicas return that first cause from then on.
// To stop in good order instead, agree on it with a collective under [context.WithoutCancel].
package device
