// Package notify tells webhooks of jobs' ends. The loop records each notice with
// the change that it reports, and a courier delivers it from the store, at least once.
package notify

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/store"
)

const (
	// Pauses double from the first to the longest, so that mostAttempts take about an hour.
	firstPause   = time.Second
	longestPause = 10 * time.Minute
	mostAttempts = 15
	// A webhook that hangs takes up only perWebhook of the attempts that its owner may have under way.
	perWebhook = 4
	perOwner   = 64
	// longestError bounds what a deputy may have stored.
	longestError = 200
)

// Courier delivers what is pending in a store.
type Courier struct {
	Store *store.Store
	// Send makes one attempt as an owner.
	Send func(ctx context.Context, owner ledger.Owner, url job.Webhook, n store.Notice) Result
	Log  *slog.Logger
}

// route is one owner's webhook.
type route struct {
	owner ledger.Owner
	url   job.Webhook
}

// round belongs to Run's goroutine.
type round struct {
	Courier
	// newest is the last parcel that was read from the store.
	newest int64
	// due parcels wait in ready for room, and come back through tried.
	due, tried chan store.Parcel
	ready      map[route][]store.Parcel
	byRoute    map[route]int
	byOwner    map[ledger.Owner]int
	attempts   sync.WaitGroup
}

// Run delivers until ctx ends. noticed says when there is more in the store.
func (c Courier) Run(ctx context.Context, noticed <-chan struct{}) {
	r := &round{
		Courier: c, due: make(chan store.Parcel), tried: make(chan store.Parcel),
		ready: map[route][]store.Parcel{}, byRoute: map[route]int{}, byOwner: map[ledger.Owner]int{},
	}
	defer r.attempts.Wait()
	reread := r.collect(ctx)
	for {
		r.dispatch(ctx)
		select {
		case <-ctx.Done():
			return
		case <-noticed:
			reread = r.collect(ctx)
		case <-reread:
			reread = r.collect(ctx)
		case p := <-r.due:
			r.schedule(ctx, p, 0)
		case p := <-r.tried:
			to := route{p.Owner, p.URL}
			r.byOwner[p.Owner]--
			if r.byRoute[to]--; r.byRoute[to] == 0 {
				delete(r.byRoute, to)
			}
			if p.State == store.Pending {
				r.schedule(ctx, p, time.Until(p.NextAt))
			}
		}
	}
}

// collect takes in new parcels. If it cannot, it returns when to try again.
func (r *round) collect(ctx context.Context) <-chan time.Time {
	parcels, err := r.Store.Parcels(r.newest)
	if err != nil {
		r.Log.Error("could not read the pending webhooks", "error", err)
		return time.After(time.Minute)
	}
	for _, p := range parcels {
		r.newest = p.Number
		r.schedule(ctx, p, min(time.Until(p.NextAt), longestPause))
	}
	return nil
}

func (r *round) schedule(ctx context.Context, p store.Parcel, wait time.Duration) {
	if wait > 0 {
		time.AfterFunc(wait, func() { hand(ctx, r.due, p) })
		return
	}
	to := route{p.Owner, p.URL}
	r.ready[to] = append(r.ready[to], p)
}

func hand(ctx context.Context, to chan<- store.Parcel, p store.Parcel) {
	select {
	case to <- p:
	case <-ctx.Done():
	}
}

func (r *round) dispatch(ctx context.Context) {
	for to, parcels := range r.ready {
		for ; len(parcels) > 0 && r.byRoute[to] < perWebhook && r.byOwner[to.owner] < perOwner; parcels = parcels[1:] {
			r.byRoute[to]++
			r.byOwner[to.owner]++
			p := parcels[0]
			r.attempts.Go(func() { hand(ctx, r.tried, r.attempt(ctx, p)) })
		}
		if r.ready[to] = parcels; len(parcels) == 0 {
			delete(r.ready, to)
		}
	}
}

// attempt records how it went, unless a shutdown cut it short.
func (c Courier) attempt(ctx context.Context, p store.Parcel) store.Parcel {
	result := Result{Error: "its notice could not be read"}
	if n, err := c.Store.Notice(p); err == nil {
		result = c.Send(ctx, p.Owner, p.URL, n)
	}
	if result.Error != "" && ctx.Err() != nil {
		return p
	}
	if p.Delivery = after(p.Delivery, result, time.Now()); p.State == store.Undelivered {
		c.Log.Warn("gave up on a webhook", "job", p.Job, "event", p.Event, "webhook", p.URL.Masked(), "error", p.Error)
	}
	if err := c.Store.Attempted(p); err != nil {
		c.Log.Error("could not record a delivery", "job", p.Job, "error", err)
	}
	return p
}

// after returns a delivery as an attempt leaves it.
func after(d store.Delivery, result Result, now time.Time) store.Delivery {
	d.Attempts++
	d.Error, d.NextAt = result.Error[:min(len(result.Error), longestError)], time.Time{}
	switch {
	case result.Error == "":
		d.State = store.Delivered
	case result.Final || d.Attempts >= mostAttempts:
		d.State = store.Undelivered
	default:
		d.NextAt = now.Add(min(longestPause, max(result.Wait, firstPause<<(d.Attempts-1))))
	}
	return d
}
