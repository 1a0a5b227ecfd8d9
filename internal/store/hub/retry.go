package hub

import (
	"context"
	"errors"
	"time"
)

const (
	maxAttempts   = 4 // in a row that bring nothing new
	maxRetryAfter = time.Minute
)

// transient marks a failure that trying again may cure.
type transient struct {
	error
	wait time.Duration // what the server asked for
}

func (t transient) Unwrap() error { return t.error }

// retry calls try until it has failed that many times in a row without progress, or with an error that is not transient.
func (c *Client) retry(ctx context.Context, attempts int, try func() (progress bool, err error)) error {
	for failures := 0; ; {
		progress, err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		failures++
		if progress {
			failures = 0
		}
		failure, again := errors.AsType[transient](err)
		if !again || failures == attempts {
			return err
		}
		select {
		case <-time.After(max(c.Backoff<<max(failures-1, 0), min(failure.wait, maxRetryAfter))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
