// Package control is the loop: observe, decide, record, act.
//
// One goroutine owns the state of unfinished jobs. Requests and backends' news
// reach it as functions, which it runs in batches. It then decides what to
// start, commits everything with one sync, and only then acts and replies. If
// the commit fails it forgets the state and loads it again, as after a crash.
package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/store"
)

const (
	// mostInBatch keeps a stream of requests from putting off the commit.
	mostInBatch = 256
	// storePause is how long the loop holds off after the store has failed.
	storePause = time.Second
	// catchUpTime is how long the first request may wait for news of adopted allocations.
	catchUpTime = 2 * time.Second
)

// ErrStopped is returned for requests that arrive as the server stops.
var ErrStopped = errors.New("the server is shutting down")

// Controller runs a farm. Its methods are safe for concurrent use.
type Controller struct {
	store    *store.Store
	backends map[string]backend.Backend
	// renter is nil if there are no providers' backends.
	renter   Renter
	log      *slog.Logger
	calls    chan call
	watchers watchers
	applied  chan struct{}
	noticed  chan struct{}
	// removals has a lock for each owner: see removalOf.
	removals sync.Map
	// moving lets one rebalancing go on at a time.
	moving sync.Mutex

	stop    context.CancelFunc
	stopped chan struct{}
	err     error
}

type call struct {
	run   func(*state) error
	reply chan error
}

// Start loads the state, adopts what is running, and starts the loop. Backends are keyed by their name in farm.yaml.
func Start(db *store.Store, backends map[string]backend.Backend, log *slog.Logger) (*Controller, error) {
	return StartRenting(db, backends, nil, log)
}

// StartRenting is Start for backends among which are those of providers.
func StartRenting(db *store.Store, backends map[string]backend.Backend, renter Renter, log *slog.Logger) (*Controller, error) {
	ctx, stop := context.WithCancel(context.Background())
	c := &Controller{store: db, backends: backends, renter: renter, log: log, calls: make(chan call), applied: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{})}
	c.noticed = make(chan struct{}, 1)
	s, err := c.load(ctx)
	if err != nil {
		stop()
		return nil, err
	}
	caughtUp := s.adopt()
	go c.loop(ctx, s)
	timeout := time.After(catchUpTime)
	for _, done := range caughtUp {
		select {
		case <-done:
		case <-timeout:
			return c, nil
		}
	}
	return c, nil
}

// Done is closed when the loop has ended, by Stop or because its state could not be read.
func (c *Controller) Done() <-chan struct{} { return c.stopped }

// Applied holds a value if a farm has been applied since it was last received from.
func (c *Controller) Applied() <-chan struct{} { return c.applied }

// Stop ends the loop and leaves running tasks alone. It returns what ended the loop, if it failed.
func (c *Controller) Stop() error {
	c.stop()
	<-c.stopped
	return c.err
}

// do runs f in the loop, and returns once its changes are on disk. If f fails it must have changed nothing.
func (c *Controller) do(ctx context.Context, f func(*state) error) error {
	reply := make(chan error, 1)
	select {
	case c.calls <- call{f, reply}:
		return <-reply
	case <-c.stopped:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

// look is do for a function that only reads.
func (c *Controller) look(ctx context.Context, f func(*state)) error {
	done := false
	err := c.do(ctx, func(s *state) error {
		f(s)
		done = true
		return nil
	})
	if done { // another request's commit may have failed, which is no concern of a reader
		return nil
	}
	return err
}

func (c *Controller) loop(ctx context.Context, s *state) {
	defer close(c.stopped)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for c.err == nil {
		var batch []call
		select {
		case <-ctx.Done():
			s.end()
			c.err = s.flushReleased()
			return
		case first := <-c.calls:
			batch = c.gather(first)
		case <-timer.C:
		}
		if err := s.cycle(batch); err != nil {
			s, c.err = c.reload(ctx, s, err)
		}
		if timer.Stop(); c.err == nil && !s.wakeAt.IsZero() {
			timer.Reset(time.Until(s.wakeAt))
		}
	}
}

func (c *Controller) gather(first call) []call {
	batch := []call{first}
	for len(batch) < mostInBatch {
		select {
		case next := <-c.calls:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

// cycle is one turn of the loop.
func (s *state) cycle(batch []call) error {
	s.now = time.Now()
	if s.paused && !s.now.Before(s.wakeAt) {
		s.paused, s.replan = false, true
		s.adopt()
	}
	refusals := make([]error, len(batch))
	for i, call := range batch { // observe
		refusals[i] = call.run(s)
	}
	s.settle()
	if !s.paused {
		s.decide()
	}
	var err error
	if s.dirty() {
		if err = s.commit(); err == nil { // record
			s.act()
		}
	}
	for i, call := range batch {
		if refusals[i] == nil {
			refusals[i] = err
		}
		call.reply <- refusals[i]
	}
	return err
}

// reload drops a state that is ahead of the disk. Runners carry on, and their
// journals keep what could not be recorded.
func (c *Controller) reload(ctx context.Context, failed *state, cause error) (*state, error) {
	if failed.storeFailure != cause.Error() {
		c.log.Error("could not record changes", "error", cause)
	}
	failed.end()
	s, err := c.load(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the state again after %w: %w", cause, err)
	}
	s.paused, s.wakeAt, s.storeFailure = true, time.Now().Add(storePause), cause.Error()
	if failed.paused { // requests that fail must not put off the next try for ever
		s.wakeAt = failed.wakeAt
	}
	return s, nil
}
