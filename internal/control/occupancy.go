package control

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// coolDown leaves a card to someone whose script is between two runs.
	coolDown = 5 * time.Second
	// idleMemory is what a driver or a desktop may hold on a card that counts as empty.
	idleMemory = unit.GiB
)

// Occupancy is who is on a card.
type Occupancy struct {
	Holders   []Holder
	Outsiders []Outsider
	// Unavailable, when set, completes "GPU 0 ...": why no task may start there.
	Unavailable string
	// excess is memory in use beyond what is reserved.
	excess unit.Bytes
}

// Holder is an allocation on a card.
type Holder struct {
	Job   job.ID
	Name  string
	Owner ledger.Owner
	// Share is 0 for the whole card.
	Share unit.Bytes
	Slice *gpu.Slice
	// Used is nil if the driver shows none of its processes, and then a share cannot be enforced.
	Used *unit.Bytes
	key  string
}

// Outsider is a process on a card that was not given to it.
type Outsider struct {
	backend.User
	// Job is set if the process is a task's.
	Job job.ID
}

func (o Outsider) String() string {
	who := cmp.Or(o.Account, "someone") + " outside the queue"
	if o.Job != 0 {
		who = fmt.Sprintf("job %s, which was not given it", o.Job)
	}
	details := fmt.Sprintf("pid %d", o.PID)
	if o.Name != "" && o.Job == 0 { // a job's command is its owner's alone
		details += ", " + o.Name
	}
	if o.Memory != nil {
		details += ", " + o.Memory.String()
	}
	return fmt.Sprintf("%s (%s)", who, details)
}

// occupancy sets a card's latest reading against the allocations that hold it.
func (s *state) occupancy(f *fleet, worker string, card backend.Card) Occupancy {
	var o Occupancy
	for _, h := range s.held {
		at := slices.IndexFunc(h.Placement.Cards, func(hold place.Hold) bool { return hold.UUID == card.UUID })
		if at >= 0 && h.Placement.Node == worker {
			o.Holders = append(o.Holders, Holder{Job: h.Job, Name: h.job.Name, Owner: h.Owner, Share: h.Placement.Cards[at].Share, Slice: h.Placement.Cards[at].Slice, key: h.Key})
		}
	}
	outdated := f.outdated(cardRef{worker, card.UUID})
	desktop := s.sortUsers(&o, card, outdated)
	unexplained := unit.Bytes(0)
	if card.Used != nil && !outdated {
		unexplained = *card.Used - desktop
		o.excess = o.overuse(*card.Used, desktop)
	}
	switch {
	case card.Fault != "":
		o.Unavailable = "has failed: " + card.Fault
	case card.MIG && len(o.busySlices()) == len(o.Outsiders): // slices keep their users apart
		o.excess = 0
	case len(o.Outsiders) > 1:
		o.Unavailable = fmt.Sprintf("is in use by %s and %d more", o.Outsiders[0], len(o.Outsiders)-1)
	case len(o.Outsiders) == 1:
		o.Unavailable = "is in use by " + o.Outsiders[0].String()
	case len(o.Holders) == 0 && unexplained > idleMemory:
		o.Unavailable = fmt.Sprintf("has %s held by no process that croft can see", unexplained)
	case s.now.Before(f.intruded[cardRef{worker, card.UUID}].Add(coolDown)):
		o.Unavailable = fmt.Sprintf("was in use outside the queue less than %s ago", unit.Duration(coolDown))
	}
	return o
}

// sortUsers gives a card's processes to their holders or counts them as outsiders, and returns the memory of its desktop.
func (s *state) sortUsers(o *Occupancy, card backend.Card, outdated bool) (desktop unit.Bytes) {
	for _, user := range card.Users {
		task := slices.IndexFunc(s.held, func(h *held) bool { return h.Key == user.Key })
		if task >= 0 && user.Claimant != nil && !o.credits(s.held[task], *user.Claimant) {
			task, user.Key = -1, "" // it has copied the label of someone else's task
		}
		holder := slices.IndexFunc(o.Holders, func(h Holder) bool { return h.key == user.Key })
		unseen := user.Account == ""
		switch {
		case holder >= 0 && user.Memory != nil:
			o.Holders[holder].Used = new(*cmp.Or(o.Holders[holder].Used, new(unit.Bytes)) + *user.Memory)
		case holder >= 0:
		case user.Display && user.Memory != nil:
			desktop += *user.Memory
		case user.Display: // Windows gives no figures, and its desktop is large
			desktop = max(desktop, card.Memory/4)
		case task >= 0:
			o.Outsiders = append(o.Outsiders, Outsider{user, s.held[task].Job})
		case outdated && (unseen || user.Key != ""): // the allocation that has just ended
		case unseen && o.mayHold(card, user.Slice): // in a container, the driver's pids are not ours
		default:
			o.Outsiders = append(o.Outsiders, Outsider{User: user})
		}
	}
	return desktop
}

// credits reports whether another account's process may be an allocation's, as its label says. Another
// machine numbers its accounts in its own way, so there the label is believed on the allocation's own cards.
func (o *Occupancy) credits(h *held, claimant ledger.Owner) bool {
	if h.Distance == ledger.Near {
		return claimant == h.Owner
	}
	return slices.ContainsFunc(o.Holders, func(holder Holder) bool { return holder.key == h.Key })
}

// mayHold reports whether a process in a slice, or with "" on the card, may be a holder's.
func (o *Occupancy) mayHold(card backend.Card, uuid string) bool {
	at := slices.IndexFunc(card.Slices, func(s gpu.Slice) bool { return s.UUID == uuid })
	return slices.ContainsFunc(o.Holders, func(h Holder) bool { return at < 0 || h.Slice == nil || h.Slice.Is(card.Slices[at]) })
}

// busySlices has an entry for each outsider that is in a slice.
func (o *Occupancy) busySlices() (uuids []string) {
	for _, outsider := range o.Outsiders {
		if outsider.Slice != "" {
			uuids = append(uuids, outsider.Slice)
		}
	}
	return uuids
}

// overuse counts each holder for the larger of what it reserved and what it
// uses, and the card for no less than its reading, and returns what that adds to the reservations.
func (o *Occupancy) overuse(used, desktop unit.Bytes) unit.Bytes {
	var reserved, over unit.Bytes
	for _, h := range o.Holders {
		if h.Share == 0 { // all of it is reserved, and comes free with its holder
			return 0
		}
		if reserved += h.Share; h.Used != nil {
			over += max(0, *h.Used-h.Share)
		}
	}
	return max(over+max(0, min(desktop, used)-idleMemory), used-idleMemory-reserved)
}
