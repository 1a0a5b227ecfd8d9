package transport_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gradus-ml/gradus/internal/dist/transport"
	"github.com/gradus-ml/gradus/internal/dist/transport/transporttest"
)

// The tests in this file run under mpirun too.
func TestMain(m *testing.M) { transporttest.Main(m) }

func onEverySize(t *testing.T, fn func(e *transport.Endpoint) error) {
	t.Helper()
	for _, n := range transporttest.Sizes(1, 2, 3, 5) {
		if err := transporttest.Run(n, fn); err != nil {
			t.Fatalf("%d replicas: %v", n, err)
		}
	}
}

func payload(from, to, label, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(from), byte(to), byte(label)}).Read(data)
	return data
}

// allToAll sends every peer one message of each length, and checks what comes back.
func allToAll(t *testing.T, e *transport.Endpoint, c *transport.Channel, label int, lengths ...int) error {
	self := e.Config().Rank
	var sends, receives []transport.Message
	var want [][]byte
	for peer := range e.Config().Size {
		for i, length := range lengths {
			if peer != self {
				sends = append(sends, transport.Message{Peer: peer, Data: payload(self, peer, label+i, length)})
				receives = append(receives, transport.Message{Peer: peer, Data: make([]byte, length)})
				want = append(want, payload(peer, self, label+i, length))
			}
		}
	}
	if err := c.Exchange(t.Context(), sends, receives); err != nil {
		return err
	}
	for i, m := range receives {
		if !bytes.Equal(m.Data, want[i]) {
			return fmt.Errorf("the message of %d bytes from %d is wrong", len(m.Data), m.Peer)
		}
	}
	return nil
}

func TestMessagesArriveWholeAndInOrder(t *testing.T) {
	onEverySize(t, func(e *transport.Endpoint) error {
		// Around the length at which the suite's MPI link cuts messages.
		return allToAll(t, e, e.NewChannel(), 0, 0, 1, 7, 7, 1<<18-1, 1<<18, 1<<19+1)
	})
}

func TestChannelsRunAtOnceWithoutMixing(t *testing.T) {
	onEverySize(t, func(e *transport.Endpoint) error {
		var group errgroup.Group
		for label := range 4 {
			c := e.NewChannel()
			group.Go(func() (err error) {
				for round := 0; round < 20 && err == nil; round++ {
					err = allToAll(t, e, c, 20*label+round, 1000)
				}
				return err
			})
		}
		return group.Wait()
	})
}

func TestAWaitingChannelDoesNotHoldUpAnother(t *testing.T) {
	onEverySize(t, func(e *transport.Endpoint) error {
		first, second := e.NewChannel(), e.NewChannel()
		if e.Config().Rank > 0 {
			return errors.Join(allToAll(t, e, second, 2, 1<<17), allToAll(t, e, first, 1, 1<<17))
		}
		var group errgroup.Group
		group.Go(func() error { return allToAll(t, e, first, 1, 1<<17) })
		return errors.Join(allToAll(t, e, second, 2, 1<<17), group.Wait())
	})
}

func TestBytesSent(t *testing.T) {
	onEverySize(t, func(e *transport.Endpoint) error {
		before := e.BytesSent()
		err := allToAll(t, e, e.NewChannel(), 0, 10, 5)
		if got, want := e.BytesSent()-before, int64(15*(e.Config().Size-1)); got != want {
			return fmt.Errorf("counted %d bytes, want %d", got, want)
		}
		return err
	})
}
