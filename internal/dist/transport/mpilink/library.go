package mpilink

import (
	"errors"
	"time"
)

// library is the part of MPI that the link uses. All calls come from the thread that opened it.
type library interface {
	world() (rank, size int)
	// maxTag is MPI_TAG_UB, which is the same on all ranks.
	maxTag() int
	send(r *request, tag int) error
	// receive takes anyPeer as r.peer too.
	receive(r *request, tag int) error
	// test lets MPI make progress, and reports whether r has ended and, for a receive, its length.
	test(r *request) (done bool, length int, err error)
	// pause sleeps for d, which may be shorter than Go's timers allow.
	pause(d time.Duration)
	finalize() error
	// park is the last call. It blocks this thread for good and keeps state alive, as MPI may still use its pinned buffers.
	park(state any)
}

const anyPeer = -1

// standardMaxTag is the least MPI_TAG_UB that the standard allows.
const standardMaxTag = 32767

// errTruncated is test's error for a message longer than its buffer.
var errTruncated = errors.New("message truncated")

// request is one MPI_Isend or MPI_Irecv.
type request struct {
	handle   uint64 // an MPI_Request: a pointer in Open MPI, an int in MPICH
	peer     int
	data     []byte
	incoming bool
	whole    int // the length of the message that data is a part of
}
