package control

import (
	"context"
	"log/slog"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/store"
)

// Inspect loads the state only to be looked at: it adopts, decides and records nothing. Ask it for no change.
func Inspect(db *store.Store, backends map[string]backend.Backend, renter Renter, log *slog.Logger) (*Controller, error) {
	ctx, stop := context.WithCancel(context.Background())
	c := &Controller{store: db, backends: backends, renter: renter, log: log, calls: make(chan call), stop: stop, stopped: make(chan struct{})}
	s, err := c.load(ctx)
	if err != nil {
		stop()
		return nil, err
	}
	go func() {
		defer close(c.stopped)
		defer s.end()
		for {
			select {
			case <-ctx.Done():
				return
			case call := <-c.calls:
				s.now = time.Now()
				call.reply <- call.run(s)
			}
		}
	}()
	return c, nil
}
