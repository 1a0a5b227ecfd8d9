package backend

import "time"

// A back end may have any of these.

// Rounder has mixed precision.
type Rounder interface {
	// Exact returns a back end with the same memory that rounds nothing: itself, unless mixed precision is on.
	Exact() Backend
}

// Timer tells when queued work happens, without making the host wait between calls.
type Timer interface {
	// Mark returns a function to call once. That waits until the calls before the mark have finished, and says when they did.
	Mark() (reached func() time.Time)
}

// Linker has collectives that keep to the devices' memory. Each member needs a device of its own.
type Linker interface {
	// NewLinkID returns what one member must tell the others.
	NewLinkID() ([]byte, error)
	// Link returns when all members have called it.
	Link(id []byte, member, members int) (Link, error)
}

// Link's collectives work in place on float32, in which each member has a piece of ceil(n/members) elements or what is left.
// They are queued like any other call. Members must make the calls of all their links in one order.
type Link interface {
	// ReduceScatter leaves the sum in this member's piece.
	ReduceScatter(flat Buffer) error
	// AllGather fills the others' pieces.
	AllGather(flat Buffer) error
	// Abort fails the device with that cause, and ends its waits for the others. Any goroutine may call it.
	Abort(cause error)
	Close() error
}
