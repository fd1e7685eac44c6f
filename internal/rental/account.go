package rental

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/provider"
)

const (
	// An account is listed at the first of these intervals just after a change, and less often the longer that
	// takes. The second is for one whose machines are all at work, and the third for one with none.
	listSoonest = time.Second
	listSteady  = 15 * time.Second
	listQuiet   = 10 * time.Minute
	// remembered is how long an account that no fleet uses any more is still swept.
	remembered = 7 * 24 * time.Hour
	// stopFor is how long a fleet rents nothing after a bad key, a lack of credit or a quota.
	stopFor = 15 * time.Minute
)

// account is where some fleets' machines are listed.
type account struct {
	key string
	// fleet is one of those that use it.
	fleet farm.Fleet
	// quotedKey is the fingerprint of the key that got the latest quotes.
	quotedKey string
	// used is when it last had a machine, or a fleet in the farm.
	used time.Time
	// listed is when the latest list was asked for, and stirred when something last changed there.
	listed, stirred   time.Time
	listing, ordering bool
	// lists are held back by their own failures, and quotes and orders by theirs.
	lists, purchases backoff
	stop             stop
	// soldOut counts the orders in a row that were refused for want of stock.
	soldOut int
	// strays are the machines of this farm that no open rental accounts for, and doomed all that are being destroyed, by id.
	strays map[string]string
	doomed map[string]*backoff
}

// stop is a refusal that trying again will not mend.
type stop struct {
	rent.Refusal
	until time.Time
}

// backoff spaces out a call that keeps failing.
type backoff struct {
	failures int
	until    time.Time
	err      error
}

func (b *backoff) note(err error, now time.Time) {
	if err == nil {
		*b = backoff{}
		return
	}
	pause := min(time.Minute, time.Second<<min(b.failures, 6))
	if refusal, ok := errors.AsType[*rent.Refusal](err); ok {
		pause = max(pause, min(refusal.After, stopFor))
	}
	b.failures, b.until, b.err = b.failures+1, now.Add(pause), err
}

// lasting returns the refusal in an error, if only the user can mend it.
func lasting(err error) *rent.Refusal {
	if r, ok := errors.AsType[*rent.Refusal](err); ok && slices.Contains([]rent.Trouble{rent.BadKey, rent.NoCredit, rent.Quota}, r.Trouble) {
		return r
	}
	return nil
}

// keyOf identifies the settings that reach a provider.
func keyOf(f farm.Fleet) string {
	text, _ := json.Marshal(farm.Fleet{Name: f.Name, Backend: f.Backend, Rental: f.Rental, Kubernetes: f.Kubernetes}) // plain values cannot fail
	return string(text)
}

func (l *Loop) provider(f farm.Fleet) (p provider.Provider, err error) {
	key := keyOf(f)
	l.mu.Lock()
	p = l.providers[key]
	l.mu.Unlock()
	if p != nil {
		return p, nil
	}
	if p, err = l.open(f); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.providers[key] = p
	return p, nil
}

// fingerprint is that of the key which a fleet uses now, if it has one. It may read a file.
func (l *Loop) fingerprint(f farm.Fleet) string {
	p, _ := l.provider(f) // a fleet that cannot be opened has no key
	if keyed, ok := p.(provider.Keyed); ok {
		return keyed.Fingerprint()
	}
	return ""
}

func (l *Loop) accountOf(f farm.Fleet) *account {
	key := f.Backend + " " + f.Rental.Endpoint
	if f.Kubernetes != nil {
		key = keyOf(farm.Fleet{Backend: f.Backend, Rental: &farm.RentalSettings{Endpoint: f.Rental.Endpoint}, Kubernetes: f.Kubernetes})
	}
	at := slices.IndexFunc(l.accounts, func(a *account) bool { return a.key == key })
	if at < 0 {
		at, l.accounts = len(l.accounts), append(l.accounts, &account{key: key, fleet: f, doomed: map[string]*backoff{}})
	}
	return l.accounts[at]
}

// resume forgets the refusals that hold fleets back.
func (l *Loop) resume() {
	for _, a := range l.accounts {
		a.stop, a.lists, a.purchases, a.listed, a.soldOut = stop{}, backoff{}, backoff{}, time.Time{}, 0
	}
	l.shop.forget()
}

// sweep lists the accounts that are due, and destroys their strays.
func (l *Loop) sweep() {
	for _, f := range l.demand.Farm.Fleets {
		if f.Rental != nil {
			a := l.accountOf(f)
			a.used, a.fleet = l.at, f
		}
	}
	for _, a := range l.accounts {
		for _, id := range slices.Sorted(maps.Keys(a.strays)) {
			l.doom(a, id)
		}
		if every := l.listEvery(a); every > 0 && !a.listing && l.at.Sub(a.listed).Abs() >= every && !l.at.Before(a.lists.until) {
			l.list(a)
		}
	}
}

// listEvery is how often an account is listed, and zero for one that is no longer of interest.
func (l *Loop) listEvery(a *account) (every time.Duration) {
	soon := min(listSteady/2, max(listSoonest, l.at.Sub(a.stirred)/10))
	if len(a.strays) > 0 {
		return soon
	}
	if l.at.Sub(a.used) < remembered {
		every = listQuiet
	}
	if a.lists.err != nil && lasting(a.lists.err) == nil {
		every = time.Minute
	}
	for _, r := range l.books.Open {
		if l.watchOf(r).account != a {
			continue
		}
		if every = listSteady; r.Closing != nil || l.demand.Answering[r.Name] == nil {
			return soon
		}
	}
	return every
}

func (l *Loop) list(a *account) {
	began, fleet := l.at, a.fleet
	a.listing, a.listed = true, began
	l.start(callTime, func(ctx context.Context) func() {
		var machines []rent.Machine
		key := l.fingerprint(fleet)
		p, err := l.provider(fleet)
		if err == nil {
			machines, err = p.List(ctx, l.prefix)
		}
		if err == nil && l.fingerprint(fleet) != key {
			err = errors.New("the key was replaced while the account was being listed")
		}
		return func() {
			if a.listing = false; err != nil && a.lists.err == nil {
				l.log.Warn("could not list machines", "fleet", fleet.Name, "error", err)
			}
			if a.lists.note(err, l.at); err == nil {
				l.reconcile(a, machines, key, began)
			}
		}
	})
}

// reconcile holds the books against a list that was asked for at some time, under some key.
func (l *Loop) reconcile(a *account, machines []rent.Machine, key string, began time.Time) {
	maps.DeleteFunc(a.doomed, func(id string, _ *backoff) bool {
		return !slices.ContainsFunc(machines, func(m rent.Machine) bool { return m.ID == id })
	})
	machines = slices.DeleteFunc(machines, func(m rent.Machine) bool { return !strings.HasPrefix(m.Name, l.prefix) })
	for _, r := range slices.Clone(l.books.Open) {
		w := l.watchOf(r)
		at := slices.IndexFunc(machines, func(m rent.Machine) bool { return m.Name == r.Name && (r.ID == "" || m.ID == r.ID) })
		switch {
		case w.account != a || w.ordering || w.gone: // two addresses may lead to one account
		case at >= 0:
			w.astraySince, r.Key, r.Changed = time.Time{}, key, r.Changed || r.Key != key
			l.observe(r, machines[at], began)
		case r.Key != "" && r.Key != key:
			l.miss(r)
		case r.Listed || began.After(r.Sent.Add(r.Settling)):
			l.end(r)
		}
		if at >= 0 {
			machines = slices.Delete(machines, at, at+1)
		}
	}
	strays := map[string]string{}
	for _, m := range machines {
		if strays[m.ID] = m.Name; a.strays[m.ID] == "" {
			l.log.Warn("destroying a stray machine of this farm", "name", m.Name, "id", m.ID, "fleet", a.fleet.Name)
			a.stirred = l.at
		}
	}
	a.strays = strays
}

func (l *Loop) observe(r *rent.Rental, m rent.Machine, began time.Time) {
	w, login, spare := l.watchOf(r), cmp.Or(m.Login, r.Login, m.Spare), r.Spare
	if login == "" || w.addressed.IsZero() {
		w.addressed = l.at
	}
	if spare != "" || !r.Reached && (m.Login == "" || l.at.Sub(w.addressed) >= ownSSHDTime) {
		spare = cmp.Or(m.Spare, spare)
	}
	if !r.Listed || r.ID != m.ID || r.Login != login || r.Spare != spare {
		r.Listed, r.ID, r.Login, r.Spare, r.Changed = true, m.ID, login, spare, true
	}
	if m.Hourly > 0 || m.Phase == rent.Running {
		r.Reprice(cmp.Or(m.Hourly, r.Hourly))
	}
	if w.note, r.Seen = m.Note, l.at; began.After(r.Held().Add(rent.Teardown)) {
		r.Overdue, r.Changed = l.at, true
	}
	why := strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", r.Name, m.Phase, m.Note), ": ")
	if m.Phase == rent.Ailing && l.demand.Answering[r.Name] == nil {
		m.Phase = rent.Broken
	}
	switch {
	// A provider need not say that a machine which has stopped was a bid.
	case (m.Phase == rent.Interrupted || m.Phase == rent.Broken && r.Kind.Spot && r.Reached) && r.Closing == nil:
		r.Close(job.Preempted, why)
		l.shop.shun(r, r.Quote(), why, l.at.Add(shunSoldOut))
	case m.Phase == rent.Broken && !r.Reached:
		l.fault(r, job.Lost, why)
	case m.Phase != rent.Broken && m.Phase != rent.Ending:
	case !l.at.Before(r.Deadline):
		r.Close(job.OverBudget, r.Name+" ended at its deadline")
	default:
		r.Close(job.Lost, why)
	}
}

// doom destroys a machine, and does so again at intervals for as long as it is asked to.
func (l *Loop) doom(a *account, id string) {
	if a.doomed[id] == nil {
		a.doomed[id] = &backoff{}
	}
	b, fleet := a.doomed[id], a.fleet
	if l.at.Before(b.until) {
		return
	}
	b.until = l.at.Add(callTime)
	l.start(callTime, func(ctx context.Context) func() {
		p, err := l.provider(fleet)
		if err == nil {
			err = p.Destroy(ctx, id)
		}
		return func() {
			if b.note(err, l.at); err == nil {
				b.until, a.stirred = l.at.Add(listSteady), l.at
			}
		}
	})
}
