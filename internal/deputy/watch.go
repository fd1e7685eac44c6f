package deputy

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
)

// emptyPause keeps a deputy that answers every watch at once, with nothing, from making the server spin.
const emptyPause = 100 * time.Millisecond

// charge is what the server knows, of its own, about another account's allocation.
type charge struct {
	mu sync.Mutex
	// refused is why it was not started.
	refused string
	// watched is set by the first report, and current once one has had all the news that there was.
	watched, current bool
	// kill is the number of the last order to kill it, and kills counts those.
	kill, kills int
	eviction    *time.Timer
	// overdue ends when it has had its time to obey.
	overdue context.Context
	expire  context.CancelFunc
}

func (b *Backend) chargeOf(key string) *charge {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.charges[key] == nil {
		c := &charge{}
		c.overdue, c.expire = context.WithCancel(context.Background())
		b.charges[key] = c
	}
	return b.charges[key]
}

func (b *Backend) forget(key string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.charges, key)
}

// ordered starts the clock on an order to kill everything.
func (c *charge) ordered(orders []lease.Order, patience time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range orders {
		if o.StopAll && o.Kill && o.Seq > c.kill {
			if c.kill, c.kills = o.Seq, c.kills+1; c.eviction == nil {
				c.eviction = time.AfterFunc(patience, c.expire)
			}
		}
	}
}

// heard takes note of a report, and reports whether it is the first. near says that nothing can have held it up.
func (c *charge) heard(report *backend.Report, near bool, now time.Time) (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A runner that has taken a first kill may go on to store the task's outputs.
	if c.kills == 1 && c.eviction != nil && slices.ContainsFunc(report.Events, func(e lease.Event) bool { return e.Ack >= c.kill }) {
		c.eviction.Stop()
		c.eviction = nil
	}
	if c.refused != "" && report.Death != nil && report.Cursor == 0 {
		report.Death = &ledger.Death{Message: c.refused, Final: true}
	}
	for _, e := range report.Events {
		if e.Exit != nil && near && c.current { // its cards were held until now, whatever it says
			e.Exit.At = now
		}
	}
	first, c.watched, c.current = !c.watched, true, c.current || !report.More
	return first
}

// Watch implements backend.Backend.
func (b *Backend) Watch(ctx context.Context, ref backend.Ref, cursor int64) (backend.Report, error) {
	if b.pool.IsOwn(ref.Owner) {
		return b.own.Watch(ctx, ref, cursor)
	}
	c := b.chargeOf(ref.Key)
	evictor, near := b.own.(backend.Evictor)
	if near && c.overdue.Err() != nil {
		return b.evict(ctx, evictor, ref, cursor)
	}
	watching, cancel := context.WithCancel(ctx)
	defer cancel()
	if near {
		defer context.AfterFunc(c.overdue, cancel)()
	}
	report, err := ask(watching, b, watchCall(), ref.Owner, watchRequest{ref, cursor})
	if near && err != nil && ctx.Err() == nil && c.overdue.Err() != nil {
		return b.evict(ctx, evictor, ref, cursor)
	}
	now := time.Now()
	if err == nil {
		report, err = vet(report, b.Traits(), now)
	}
	if err != nil {
		return backend.Report{}, err
	}
	if first := c.heard(&report, near, now); !first && len(report.Events) == 0 && report.Death == nil {
		select {
		case <-time.After(emptyPause):
		case <-ctx.Done():
		}
	}
	return report, nil
}

// evict ends an allocation with the server's own rights, since its runner or its deputy would not.
func (b *Backend) evict(ctx context.Context, evictor backend.Evictor, ref backend.Ref, cursor int64) (backend.Report, error) {
	brief, cancel := context.WithTimeout(ctx, leaveTime)
	defer cancel()
	_, asked := ask(brief, b, evictCall(), ref.Owner, ref) // only the deputy can tell which process is the runner
	if err := evictor.Evict(ctx, ref); err != nil {
		return backend.Report{}, errors.Join(err, asked)
	}
	return backend.Report{Cursor: cursor, Death: &ledger.Death{Message: "its runner did not obey, so the server killed its processes"}}, nil
}
