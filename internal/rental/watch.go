package rental

import (
	"context"
	"fmt"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/provider"
)

const (
	// leastPatience is how long a machine with no tasks may go without answering, unless its provider is slow to start one.
	leastPatience = 15 * time.Minute
	// lastCall is how long a machine that is found alive after its deadline is kept, for its results to be fetched.
	lastCall = time.Minute
	// secondLook is how long a new machine has to show the cards that it was sold with.
	secondLook = 20 * time.Second
	// ownSSHDTime is how long croft's sshd has a new machine to itself, before the vendor's is tried too.
	ownSSHDTime = 15 * time.Second
	// retryCall is the pause before a machine is again given its deadline.
	retryCall = 5 * time.Second
)

// watch is what the loop knows of an open rental that need not outlive it.
type watch struct {
	account *account
	// ordering is set while its order is on its way, and calling while its deadline is.
	ordering, calling bool
	// gone is set once its end is confirmed, while the time of that is being looked up.
	gone     bool
	nextCall time.Time
	// note is its provider's account of it, and trouble why the last call failed.
	note, trouble string
	// useless is why it cannot run what it was rented for.
	useless string
	// silentSince is when it was first missed, and lapsedSince when it was first found past its deadline.
	silentSince, lapsedSince time.Time
	// addressed is when it was first listed with a login.
	addressed time.Time
	// admitted is set once its provider has been given croft's key for it, and admission spaces out the tries.
	admitted  bool
	admission backoff
	// astraySince is set while a list under another key lacks it, to when that began or it last answered.
	astraySince time.Time
}

func (w *watch) astray() bool { return !w.astraySince.IsZero() }

func (l *Loop) watchOf(r *rent.Rental) *watch {
	if l.watches[r] == nil {
		l.watches[r] = &watch{account: l.accountOf(r.Fleet)}
	}
	return l.watches[r]
}

// judge decides whether a machine is to be destroyed.
func (l *Loop) judge(r *rent.Rental, short []rent.Need) {
	w, answers := l.watchOf(r), l.demand.Answering[r.Name] != nil
	if answers && !r.Reached {
		r.Reached, r.Changed = true, true
	}
	if answers || r.Occupied || w.silentSince.IsZero() {
		w.silentSince = l.at
	}
	deadline := r.Deadline
	if r.Goal().Before(deadline) {
		deadline = r.Goal()
	}
	if l.at.Before(deadline) || w.lapsedSince.IsZero() {
		w.lapsedSince = l.at
	}
	w.useless = l.demand.Useless(r, short, l.at)
	switch patience, unwanted := max(leastPatience, 3*r.Startup), l.demand.Unwanted(r, l.at); {
	case r.Closing != nil:
	case !l.at.Before(deadline):
		if !r.Occupied || w.lapsedSince.Sub(deadline) < rent.Teardown || l.at.Sub(w.lapsedSince) >= lastCall {
			r.Close(job.OverBudget, r.Name+" reached the end of what was reserved for it")
		}
	case l.at.Sub(w.silentSince) >= patience:
		l.fault(r, job.Lost, fmt.Sprintf("%s did not answer for %s", r.Name, unit.Duration(patience)))
	case r.Wanted() || l.offered(r):
	case w.useless != "" && (unwanted != "" || l.at.Sub(r.IdleSince) >= secondLook):
		l.fault(r, job.Lost, r.Name+" was given back, since "+w.useless)
	case unwanted != "":
		r.Close(job.Preempted, r.Name+" was released, since "+unwanted)
	}
}

// offered reports whether the scheduler may have put a task on a machine since it last said what it has there.
func (l *Loop) offered(r *rent.Rental) bool { return len(l.view.Seats[r.Name].Open) > 0 }

// fault closes a machine that was no good, and holds that against its offer and the jobs that waited for it.
func (l *Loop) fault(r *rent.Rental, cause job.Cause, why string) {
	if r.Closing != nil {
		return
	}
	r.Close(cause, why)
	l.shop.shun(r, r.Quote(), why, l.at.Add(shunFaulty))
	for _, s := range r.Sponsors {
		if !r.Occupied {
			l.shop.strike(s.Job, why)
		}
	}
}

// tell gives a machine its new deadline, for which the money is already reserved on disk.
func (l *Loop) tell(r *rent.Rental) {
	w := l.watchOf(r)
	if r.Agreed() || !r.Reached || w.calling || l.at.Before(w.nextCall) {
		return
	}
	deadline := r.Tell()
	if l.record(); l.failure != nil {
		return
	}
	worker := r.Worker()
	w.calling = true
	l.start(callTime, func(ctx context.Context) func() {
		err := l.access.SetDeadline(ctx, worker, deadline)
		return func() {
			if w.calling, w.trouble = false, ""; err != nil {
				w.trouble, w.nextCall = "its deadline could not be moved: "+err.Error(), l.at.Add(retryCall)
			} else if r.Ended.IsZero() {
				r.Told(deadline)
			}
		}
	})
}

// admit has the vendor's own sshd let croft in, if that has come to be needed.
func (l *Loop) admit(r *rent.Rental) {
	w := l.watchOf(r)
	if r.Spare == "" || r.Reached || w.admitted || l.at.Before(w.admission.until) {
		return
	}
	fleet, name, id := r.Fleet, r.Name, r.ID
	w.admission.until = l.at.Add(callTime)
	l.start(callTime, func(ctx context.Context) func() {
		p, err := l.provider(fleet)
		if admitter, ok := p.(provider.Admitter); ok {
			var public string
			if public, _, err = l.access.Keys(name); err == nil {
				err = admitter.Admit(ctx, id, public)
			}
		}
		return func() {
			w.admission.note(err, l.at)
			w.admitted = err == nil
		}
	})
}

// destroy asks for a machine's end, until a list confirms it.
func (l *Loop) destroy(r *rent.Rental) {
	w := l.watchOf(r)
	if r.ID == "" || w.gone {
		return
	}
	if w.account.doomed[r.ID] == nil {
		l.log.Info("destroying a machine", "name", r.Name, "why", r.Closing.Why)
	}
	l.doom(w.account, r.ID)
}

// miss takes note that a list lacks a machine that was rented under another key. That may be another account's,
// so the machine has gone only if it is silent, and has had time to end itself or the user gives it up.
func (l *Loop) miss(r *rent.Rental) {
	w := l.watchOf(r)
	if !w.astray() || l.demand.Answering[r.Name] != nil {
		w.astraySince = l.at
	}
	wait := rent.Teardown
	if r.Unattended {
		wait = remembered
	}
	givenUp := l.demand.Drained.Cover(farm.Place{Fleet: r.Fleet.Name, Worker: r.Name})
	if l.at.Sub(w.astraySince) >= lastCall && (givenUp || l.at.After(r.Held().Add(wait))) {
		l.log.Warn("a machine is taken to have gone, though the key that rented it could not confirm that", "name", r.Name, "id", r.ID)
		l.end(r)
	}
}

// end closes the books of a machine that is known to have gone, or never to have been made.
func (l *Loop) end(r *rent.Rental) {
	switch early := l.at.Before(r.Deadline); {
	case !early:
		r.Close(job.OverBudget, r.Name+" ended at its deadline")
	case r.ID == "":
		r.Close(job.Preempted, "the order for "+r.Name+" made no machine")
	case r.Kind.Spot:
		r.Close(job.Preempted, r.Name+" was taken back by its provider")
	default:
		r.Close(job.Lost, r.Name+" ended without being asked to")
	}
	if !r.Used || l.at.Sub(r.Seen) <= rent.Teardown {
		l.settle(r, time.Time{})
		return
	}
	worker := r.Worker()
	l.watchOf(r).gone = true
	l.start(callTime/3, func(ctx context.Context) func() {
		lastSign, _ := l.access.LastSign(ctx, worker) // zero if it is not known
		return func() { l.settle(r, lastSign) }
	})
}

func (l *Loop) settle(r *rent.Rental, lastSign time.Time) {
	// Nothing but its deadline or an interruption removes a machine that was never reached.
	if r.ID == "" && !r.Kind.Spot && l.at.Before(r.Deadline) {
		l.books.Void(r, l.at)
	} else {
		l.books.End(r, lastSign, l.at)
	}
	l.log.Info("a machine has gone", "name", r.Name, "why", r.Closing.Why, "cost", r.Cost())
	l.ended = append(l.ended, r)
	l.leave(r)
}

// leave tidies up after a rental that is no longer in the books.
func (l *Loop) leave(r *rent.Rental) {
	a := l.watchOf(r).account
	if a.used = l.at; a.stop.Trouble == rent.Quota && r.ID != "" {
		a.stop = stop{}
	}
	delete(l.watches, r)
	l.publishRental(r)
	l.start(callTime, func(context.Context) func() {
		if err := l.access.Forget(r.Name); err != nil {
			l.log.Warn("could not delete a machine's keys", "name", r.Name, "error", err)
		}
		return func() {}
	})
}
