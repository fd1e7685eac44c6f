package control

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/sleep"
)

const (
	firstRetry  = 50 * time.Millisecond
	lastRetry   = 2 * time.Second
	lastRelease = 30 * time.Second
	// answered is how long a watch must go without failing to show that its machine is back, though it has no news.
	answered = 3 * time.Second
	// announceEvery limits how often one allocation's progress wakes followers. They get the rest as their view falls due.
	announceEvery = 100 * time.Millisecond
)

// A tender makes the backend's calls for one allocation, so that the loop never waits for one.
type tender struct {
	c       *Controller
	held    *held // for use in the loop only
	backend backend.Backend
	ref     backend.Ref
	far     bool
	// caughtUp is closed once the loop has all the news that was waiting.
	caughtUp chan struct{}

	mu     sync.Mutex
	outbox []lease.Order
	posted chan struct{}
}

// adopt takes up the allocations of a state that was just loaded, and returns when each will have caught up.
func (s *state) adopt() (caughtUp []chan struct{}) {
	for _, h := range s.held {
		if s.tend(h); h.tender != nil {
			caughtUp, s.caughtUpBy = append(caughtUp, h.tender.caughtUp), s.now.Add(catchUpTime)
		}
	}
	for _, a := range s.unreleased {
		if b := s.backends[a.Backend]; b != nil {
			s.helpers.Go(func() { s.release(s.ctx, b, backend.RefOf(a)) })
		}
	}
	s.unreleased = nil
	return caughtUp
}

func (s *state) tend(h *held) {
	b := s.backends[h.Backend]
	if b == nil {
		h.trouble = fmt.Sprintf("this version of croft has no backend %q", h.Backend)
		return
	}
	t := &tender{c: s.Controller, held: h, backend: b, ref: backend.RefOf(h.Allocation), caughtUp: make(chan struct{}), posted: make(chan struct{}, 1)}
	h.tender, t.far = t, h.Distance != ledger.Near
	t.post(h.Outbox)
	// An allocation that has journalled anything has started, even if its spool is gone.
	var launch *backend.Launch
	if h.Cursor == 0 {
		launch = s.launchOf(h.job, h.Allocation, s.fleetOf(h))
	}
	cursor := h.Cursor
	s.helpers.Go(func() { t.run(s.ctx, launch, cursor) })
}

// post has the orders delivered. They must be on disk, and include all that are unacknowledged.
func (t *tender) post(orders []lease.Order) {
	t.mu.Lock()
	t.outbox = slices.Clone(orders)
	t.mu.Unlock()
	signal(t.posted)
}

func (t *tender) orders() []lease.Order {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.outbox
}

func (t *tender) run(ctx context.Context, launch *backend.Launch, cursor int64) {
	if launch != nil {
		<-t.posted
		t.persist(ctx, "starting", func() error { return t.start(ctx, *launch) })
		if len(t.orders()) > 1 { // an earlier server may have started it without the later ones
			signal(t.posted)
		}
	}
	sending, stopSending := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() { t.send(sending) })
	closed := t.watch(ctx, cursor)
	stopSending()
	if sender.Wait(); closed {
		t.c.release(ctx, t.backend, t.ref)
	}
}

func (t *tender) start(ctx context.Context, launch backend.Launch) (err error) {
	if launch.Spec.Context, err = t.c.launchContext(launch.Ref); err == nil {
		launch.Orders = t.orders()
		err = t.backend.Start(ctx, launch)
	}
	// One that is cancelled or withdrawn stops trying. Watching will show that nothing runs.
	if slices.ContainsFunc(t.orders(), func(o lease.Order) bool { return o.StopAll || t.far && o.Revoke && o.Finish }) {
		return nil
	}
	return err
}

func (t *tender) send(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.posted:
		}
		if len(t.orders()) > 0 {
			t.persist(ctx, "sending orders", func() error { return t.backend.Send(ctx, t.ref, t.orders()) })
		}
	}
}

// watch passes news to the loop, and reports whether the allocation's end was recorded.
func (t *tender) watch(ctx context.Context, cursor int64) bool {
	caughtUp := sync.OnceFunc(func() { close(t.caughtUp) })
	defer caughtUp()
	for closed, pending := false, ""; !closed; {
		report := t.await(ctx, cursor)
		if len(report.Events) > 0 || report.Death != nil || report.Pending != pending {
			if err := t.c.do(ctx, func(s *state) error { closed = s.observe(t.held, report); return nil }); err != nil {
				return false
			}
			cursor, pending = max(cursor, report.Cursor), report.Pending
		}
		if ctx.Err() != nil {
			return false
		}
		if !report.More {
			caughtUp()
		}
	}
	return true
}

// await returns the next report, or an empty one if ctx ends.
func (t *tender) await(ctx context.Context, cursor int64) (report backend.Report) {
	var err error
	t.persist(ctx, "watching", func() error {
		if err != nil && t.far {
			defer t.reassure(ctx)()
		}
		if report, err = t.backend.Watch(ctx, t.ref, cursor); err != nil {
			report = backend.Report{}
		}
		return err
	})
	return report
}

// reassure ends the trouble if some time passes before stop is called.
func (t *tender) reassure(ctx context.Context) (stop func()) {
	told := make(chan struct{})
	timer := time.AfterFunc(answered, func() {
		defer close(told)
		t.tell(ctx, "")
	})
	return func() {
		if !timer.Stop() {
			<-told
		}
	}
}

// persist repeats a call until it works or ctx ends, and shows the trouble meanwhile.
func (t *tender) persist(ctx context.Context, doing string, f func() error) {
	trouble := ""
	for pause := firstRetry; ctx.Err() == nil; pause = min(2*pause, lastRetry) {
		err, was := f(), trouble
		if trouble = ""; err != nil {
			trouble = doing + ": " + err.Error()
		}
		// A far one's trouble is said again, since watching takes it back whenever a call seems to hold.
		if (trouble != was || err != nil && t.far) && ctx.Err() == nil {
			t.tell(ctx, trouble)
		}
		if err == nil {
			return
		}
		_ = sleep.For(ctx, pause) // the loop sees the end of ctx
	}
}

func (t *tender) tell(ctx context.Context, trouble string) {
	_ = t.c.look(ctx, func(s *state) { s.setTrouble(t.held, trouble) }) // fails only when ctx has ended
}

func (s *state) setTrouble(h *held, trouble string) {
	if (h.trouble == "") != (trouble == "") {
		h.troubled, s.replan = s.now, s.replan || h.Distance != ledger.Near
		if s.watchers.notify(h.Job); trouble != "" {
			s.log.Warn("trouble with an allocation", "job", h.Job, "allocation", h.ID, "error", trouble)
		}
	}
	h.trouble = trouble
}

// release tidies up after an allocation, whenever its machine answers.
func (c *Controller) release(ctx context.Context, b backend.Backend, ref backend.Ref) {
	for pause := time.Second; ctx.Err() == nil; pause = min(2*pause, lastRelease) {
		err := b.Release(ctx, ref)
		if err == nil {
			_ = c.look(ctx, func(s *state) { s.changes.Released = append(s.changes.Released, ref.ID) }) // releasing twice is harmless
			return
		}
		if pause == time.Second {
			c.log.Warn("could not tidy up, and will keep trying", "job", ref.Job, "allocation", ref.ID, "error", err)
		}
		_ = sleep.For(ctx, pause) // the loop sees the end of ctx
	}
}
