package control

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/schedule"
)

// On a shared server each owner logs in to a fleet's hosts as themselves, and the server may have no
// login at all. So each owner with work is a witness, who surveys the fleet. The server's own word on
// a host stands if it has one. Otherwise the witnesses who reach the host take turns to describe it,
// and it is closed, for that turn, to those who see it differently. So a task starts only where its
// owner's own reading would have it, and a false reading can delay others but not keep them off.

const (
	// witnessTime is how long a deputy has to answer a survey, which is a little more than it gives a host.
	witnessTime = 10 * time.Second
	// witnessLasts is how long someone with no jobs is asked after they last wanted to know.
	witnessLasts = 30 * time.Second
	longestWhy   = 500
)

// witness is one owner's knowledge of a fleet.
type witness struct {
	wanted time.Time
	// hosts is what they last saw of each, and nil until they have been heard. Only their own status shows warnings.
	hosts    map[string]backend.Worker
	warnings []string
	shunned  map[string]shunning
	// closed says why their tasks may not start on some hosts.
	closed map[string]string
}

// testimony is an answer to a survey.
type testimony struct {
	survey backend.Survey
	err    error
	// trusted marks the server's own.
	trusted bool
}

// guest reports whether an owner is another than the account that the server runs as.
func (f *fleet) guest(owner ledger.Owner) bool {
	deputed, ok := f.backend.(backend.Deputed)
	return ok && owner != deputed.Own()
}

// witness returns an owner's knowledge of the fleet, and has them asked from now on. It is nil
// where one survey does for all: the fleet has no logins, or only the server's own account uses it.
func (s *state) witness(f *fleet, owner ledger.Owner) *witness {
	if f.witnesses == nil {
		if !f.backend.Traits().Logins || !f.guest(owner) {
			return nil
		}
		own := &witness{shunned: f.shunned}
		own.hear(f, testimony{survey: f.survey, trusted: true})
		own.closed = s.hostsClosed(f, own)
		f.witnesses, f.shunned = map[ledger.Owner]*witness{f.backend.(backend.Deputed).Own(): own}, map[string]shunning{}
		f.newlyWitnessed = true
	}
	w := f.witnesses[owner]
	if w == nil {
		w = &witness{shunned: map[string]shunning{}}
		w.closed, f.witnesses[owner] = s.hostsClosed(f, w), w
	}
	w.wanted = s.now
	return w
}

// closedHosts lists those on which an owner's tasks may not start.
func (s *state) closedHosts(f *fleet, owner ledger.Owner) []string {
	if w := s.witness(f, owner); w != nil {
		return slices.Sorted(maps.Keys(w.closed))
	}
	return nil
}

// unheard reports whether the caller of a request has yet to survey a fleet that looks different to each owner.
func (f *fleet) unheard(ctx context.Context) bool {
	owner, known := backend.OwnerOf(ctx)
	w := f.witnesses[owner]
	return known && f.backend.Traits().Logins && f.guest(owner) && (w == nil || w.hosts == nil)
}

// guestsOf lists who is to survey a fleet besides the server, and forgets those who no longer need to.
func (s *state) guestsOf(f *fleet) (guests []ledger.Owner) {
	if f.witnesses == nil {
		return nil
	}
	working := map[ledger.Owner]bool{}
	for _, j := range s.jobs {
		working[j.Owner] = true
	}
	for owner, w := range f.witnesses {
		switch {
		case !f.guest(owner):
		case working[owner] || s.now.Sub(w.wanted) < witnessLasts:
			guests = append(guests, owner)
		default:
			delete(f.witnesses, owner)
		}
	}
	return guests
}

// askGuests begins their surveys, and returns a function that waits for them.
func askGuests(ctx context.Context, b backend.Backend, fleet farm.Fleet, guests []ledger.Owner, since time.Time) func() map[ledger.Owner]testimony {
	answers := make([]testimony, len(guests))
	var asking sync.WaitGroup
	for i, owner := range guests {
		asking.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, witnessTime)
			defer cancel()
			answers[i].survey, answers[i].err = b.(backend.Deputed).SurveyAs(ctx, owner, fleet, since)
		})
	}
	return func() map[ledger.Owner]testimony {
		asking.Wait()
		heard := make(map[ledger.Owner]testimony, len(guests))
		for i, owner := range guests {
			heard[owner] = answers[i]
		}
		return heard
	}
}

// hear keeps what is plausible of a testimony about the fleet's own hosts.
func (w *witness) hear(f *fleet, t testimony) {
	w.hosts, w.warnings = make(map[string]backend.Worker, len(f.Hosts)), t.survey.Warnings
	for i, name := range f.Hosts {
		host := backend.Worker{Name: name}
		switch said := t.survey.Workers; {
		case t.err != nil:
			host.Unreachable = fmt.Sprintf("%s could not be asked: %v", name, t.err)
		case i >= len(said) || said[i].Name != name:
			host.Unreachable = name + " has not been asked yet"
		case t.trusted || said[i].Plausible():
			host = said[i]
		default:
			host.Unreachable = cmp.Or(said[i].Unreachable, name+" describes a machine that cannot exist")
		}
		why := strings.ToValidUTF8(host.Unreachable[:min(len(host.Unreachable), longestWhy)], "")
		host.Unreachable = strings.Join(strings.FieldsFunc(why, job.Control), " ")
		w.hosts[name] = host
	}
}

// weigh makes the fleet's survey of the server's own and its guests'.
func (f *fleet) weigh(own testimony, heard map[ledger.Owner]testimony) backend.Survey {
	self := f.backend.(backend.Deputed).Own()
	heard[self] = own
	for owner, t := range heard {
		if w := f.witnesses[owner]; w != nil {
			w.hear(f, t)
		}
	}
	owners, all := slices.Sorted(maps.Keys(f.witnesses)), own.survey
	all.Workers, f.turn = nil, f.turn+1
	for _, name := range f.Hosts {
		reaching := slices.DeleteFunc(slices.Clone(owners), func(owner ledger.Owner) bool {
			host, seen := f.witnesses[owner].hosts[name]
			return !seen || host.Unreachable != ""
		})
		speaker := self
		if len(reaching) > 0 && !slices.Contains(reaching, self) {
			speaker = reaching[f.turn%len(reaching)]
		}
		all.Workers, all.Blind = append(all.Workers, f.witnesses[speaker].hosts[name]), all.Blind || heard[speaker].survey.Blind
	}
	return all
}

// disputed reports whether a witness who reaches a host sees it otherwise than the fleet's survey, which is a guest's word.
func (s *state) disputed(f *fleet, w *witness, host backend.Worker) bool {
	theirs, seen := w.hosts[host.Name]
	if !seen || theirs.Unreachable != "" || f.witnesses[f.backend.(backend.Deputed).Own()].hosts[host.Name].Unreachable == "" {
		return false
	}
	return !sameMachine(theirs, host) || !slices.EqualFunc(theirs.Cards, host.Cards, func(a, b backend.Card) bool {
		first, second := s.occupancy(f, host.Name, a), s.occupancy(f, host.Name, b)
		return sameCard(a.Card, b.Card) && (first.Unavailable == "") == (second.Unavailable == "") && len(first.busySlices()) == len(second.busySlices())
	})
}

func sameCard(a, b gpu.Card) bool {
	return a.Model == b.Model && a.Usable == b.Usable && a.Selector == b.Selector && a.MIG == b.MIG && a.Pretend == b.Pretend && slices.Equal(a.Slices, b.Slices)
}

func (s *state) hostsClosed(f *fleet, w *witness) map[string]string {
	closed := map[string]string{}
	for _, name := range f.Hosts {
		host, seen := w.hosts[name]
		switch shunned := w.shunned[name]; {
		case !seen:
			closed[name] = "croft is still logging in to " + name
		case host.Unreachable != "":
			closed[name] = host.Unreachable
		case s.now.Before(shunned.until):
			closed[name] = shunned.why
		}
	}
	return closed
}

// recloseHosts works out again which hosts are closed to whom, and tells the queue.
func (s *state) recloseHosts(f *fleet) {
	changed := map[ledger.Owner]bool{}
	f.contested = map[string]bool{}
	for owner, w := range f.witnesses {
		closed := s.hostsClosed(f, w)
		for _, host := range f.survey.Workers {
			if s.disputed(f, w, host) {
				f.contested[host.Name] = true
				closed[host.Name] = cmp.Or(closed[host.Name], host.Name+" looks different from a colleague's login, and the two readings take turns")
			}
		}
		// The server's own jobs were queued before it had any host closed to it.
		if f.newlyWitnessed || !maps.EqualFunc(closed, w.closed, func(string, string) bool { return true }) {
			changed[owner] = true
		}
		w.closed = closed
	}
	if f.newlyWitnessed = false; len(changed) == 0 {
		return
	}
	for _, j := range s.jobs {
		if changed[j.Owner] {
			s.index(j)
		}
	}
}

// shun leaves a worker alone for a while. One owner's trouble there is nobody else's.
func (s *state) shun(f *fleet, h *held, why shunning) {
	w := s.witness(f, h.Owner)
	if w == nil {
		if f.guest(h.Owner) { // everyone's jobs may be told, and it may quote theirs
			why.why = h.Placement.Node + " is left alone for a while, after trouble with job " + h.Job.String()
		}
		f.shunned[h.Placement.Node] = why
		return
	}
	w.shunned[h.Placement.Node] = why
	s.recloseHosts(f)
}

// unreachableBy is why an owner cannot reach a worker, or "".
func (f *fleet) unreachableBy(owner ledger.Owner, worker string) string {
	if w := f.witnesses[owner]; w != nil {
		return w.hosts[worker].Unreachable
	}
	return f.unreachable(worker)
}

// closedWhys says what keeps an owner off some of a fleet's hosts.
func (s *state) closedWhys(f *fleet, owner ledger.Owner) (whys []string) {
	const mostNamed = 3
	hosts := s.closedHosts(f, owner)
	for _, host := range hosts[:min(len(hosts), mostNamed)] {
		whys = append(whys, f.witnesses[owner].closed[host])
	}
	if len(hosts) > mostNamed {
		whys = append(whys, fmt.Sprintf("and so on for %d more hosts", len(hosts)-mostNamed))
	}
	return whys
}

// ownerReason adds to the reason for a wait the hosts and rental fleets that are closed to the job's owner.
func (s *state) ownerReason(j *ledger.Job, route farm.Queue, reason schedule.Reason) schedule.Reason {
	var whys []string
	for _, name := range route.Fleets {
		whys = append(whys, s.closedWhys(s.fleet(name), j.Owner)...)
		if why := s.fleet(name).unrentableBy(j.Owner, route); why != "" {
			whys = append(whys, "fleet "+name+": "+why)
		}
	}
	if len(whys) == 0 {
		return reason
	}
	const public = "some machines are closed to its owner, who can see why" // those may quote their login, or a job
	if reason.Kind == schedule.NeverFits {
		return schedule.Reason{Kind: schedule.Resources, Message: strings.Join(whys, "; "), Public: public, Ahead: reason.Ahead}
	}
	reason.Public = reason.Message + "; " + public
	reason.Message += "; " + strings.Join(whys, "; ")
	return reason
}

// asSeenBy puts in a status the caller's own trouble with hosts, in place of the server's.
func (s *state) asSeenBy(ctx context.Context, status *Status) {
	owner, known := backend.OwnerOf(ctx)
	for _, fleet := range status.Fleets {
		f := s.fleet(fleet.Name)
		w := f.witnesses[owner]
		if !known || w == nil {
			continue
		}
		for i := range fleet.Workers {
			if name := fleet.Workers[i].Name; w.hosts == nil {
				fleet.Workers[i].Unreachable = w.closed[name]
			} else {
				fleet.Workers[i].Unreachable = w.hosts[name].Unreachable
			}
		}
		for _, warning := range w.warnings {
			if warning = fmt.Sprintf("fleet %s: %s", f.Name, warning); !slices.Contains(status.Warnings, warning) {
				status.Warnings = append(status.Warnings, warning)
			}
		}
	}
}
