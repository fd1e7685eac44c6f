package rest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/sleep"
)

// longestWait is how long a call waits for its turn. Beyond that its caller has better things to do.
const longestWait = 15 * time.Second

// Clock is the time by which calls are paced.
type Clock interface {
	Now() time.Time
	// Sleep returns the context's error if that ends first.
	Sleep(ctx context.Context, d time.Duration) error
}

// WallClock is the real time.
type WallClock struct{}

// Now implements Clock.
func (WallClock) Now() time.Time { return time.Now() }

// Sleep implements Clock.
func (WallClock) Sleep(ctx context.Context, d time.Duration) error { return sleep.For(ctx, d) }

// Limit is one of a vendor's rate limits. Calls count against equal Limits together.
type Limit struct {
	Name  string
	Calls int
	Per   time.Duration
}

// lane enforces a Limit. A call borrows a turn, which is next good a whole period
// after the reply: so no delay on the way can bring calls closer than is allowed.
type lane struct {
	Limit
	// borrowers has an entry for each turn that is out.
	borrowers chan struct{}

	mu sync.Mutex
	// turns are when those that are in are next good, soonest first.
	turns []time.Time
	// heldUntil is when the vendor asked to be called again.
	heldUntil time.Time
}

func newLane(limit Limit) *lane {
	return &lane{Limit: limit, borrowers: make(chan struct{}, limit.Calls), turns: make([]time.Time, limit.Calls)}
}

func (l *lane) hold(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until.After(l.heldUntil) {
		l.heldUntil = until
	}
}

// enter waits for a turn, which leave gives back. If there is none soon, it returns how long until there is.
func (l *lane) enter(ctx context.Context, clock Clock) (leave func(used bool), later time.Duration, err error) {
	select {
	case l.borrowers <- struct{}{}:
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
	l.mu.Lock()
	good, heldUntil := l.turns[0], l.heldUntil
	l.turns = l.turns[1:]
	l.mu.Unlock()
	leave = func(used bool) {
		if used {
			good = clock.Now().Add(l.Per)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.turns = append(l.turns, good)
		slices.SortFunc(l.turns, time.Time.Compare)
		<-l.borrowers
	}
	wait := max(good.Sub(clock.Now()), heldUntil.Sub(clock.Now()))
	if wait > longestWait {
		leave(false)
		return nil, wait, nil
	}
	if err := clock.Sleep(ctx, wait); err != nil {
		leave(false)
		return nil, 0, err
	}
	return leave, 0, nil
}
