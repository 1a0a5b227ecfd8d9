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
	// test lets the library work, and reports whether r has ended, and then a receive's length.
	test(r *request) (done bool, length int, err error)
	// pause sleeps for less than Go's timers can.
	pause(d time.Duration)
	finalize() error
	// hold is the last call. It keeps this thread, and state with any buffers still pinned, for the process's life.
	hold(state any)
}

const anyPeer = -1

// promisedMaxTag is the least MPI_TAG_UB that the standard allows.
const promisedMaxTag = 32767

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
