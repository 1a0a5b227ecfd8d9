package transport_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
	"github.com/gradus-ml/gradus/internal/dist/transport/transporttest"
)

func TestLocalFaults(t *testing.T) {
	for _, fault := range transporttest.Faults() {
		t.Run(fault.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				endpoints := transport.Local(3, time.Minute)
				if err := fault.Check(transporttest.Each(endpoints, fault.Run)); err != nil {
					t.Error(err)
				}
			})
		})
	}
}

func TestExchangeRefusals(t *testing.T) {
	for _, peer := range []int{-1, 0, 2} {
		err := transport.Local(2, time.Minute)[0].NewChannel().Exchange(context.Background(), []transport.Message{{Peer: peer}}, nil)
		if err == nil || !strings.Contains(err.Error(), "not one of the other replicas") {
			t.Errorf("peer %d: got %v", peer, err)
		}
	}
	e := transport.Local(2, time.Minute)[0]
	if e.Close() != nil || e.NewChannel().Exchange(context.Background(), nil, nil) == nil {
		t.Error("a closed endpoint must refuse to exchange")
	}
}
