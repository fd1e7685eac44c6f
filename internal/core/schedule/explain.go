package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

// Kind names a reason for waiting, for scripts.
type Kind string

// The reasons for waiting.
const (
	Resources   Kind = "resources"
	Reserved    Kind = "reserved"
	NeverFits   Kind = "never_fits"
	Dependency  Kind = "dependency"
	MaxParallel Kind = "max_parallel"
	Pool        Kind = "pool"
	Starting    Kind = "starting"
	// Cap is a wait for the owner to hold fewer cards.
	Cap Kind = "cap"
	// Engine is a wait in the queue of Slurm or Kubernetes.
	Engine Kind = "engine"
	// Budget, Stock and Provider keep a machine from being rented, and Booting is the wait for one that has been.
	Budget   Kind = "budget"
	Stock    Kind = "stock"
	Provider Kind = "provider"
	Booting  Kind = "booting"
)

// Reason is why a step's tasks wait.
type Reason struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
	// Public, if set, is what colleagues of the job's owner are told in place of Message.
	Public string `json:"-"`
	// Ahead counts the jobs with the same request that go first, up to MostAhead.
	Ahead int `json:"ahead"`
	// HeldBy lists the jobs that hold what it needs.
	HeldBy []job.ID `json:"held_by,omitempty"`
	// Reservation says that nothing lower in the queue can delay it.
	Reservation bool `json:"reservation"`
	// StartBy is the latest start that time limits guarantee, if they do.
	StartBy time.Time `json:"start_by,omitzero"`
}

// MostAhead is where counting the jobs ahead stops.
const MostAhead = 1000

// Explainer gives the reasons behind one decision.
type Explainer struct {
	pass  *pass
	queue *Queue
}

// Explain makes the decision that Decide would, and keeps its reasons.
func Explain(s Snapshot) Explainer { return Explainer{run(s), s.Queue} }

// Why says what stops a step. It reports false for one that is not in the queue or is about to start.
func (e Explainer) Why(step Rank) (Reason, bool) {
	m, queued := e.queue.members[step.id()]
	o, blocked := e.pass.blocked[m.class]
	if !queued || !blocked || m.waiter.Before(o.waiter.Rank) {
		return Reason{}, false
	}
	var reason Reason
	switch {
	case o.capped:
		reason = e.pass.capReason(m.waiter, o.waiter)
	case o.behind != nil:
		reason = e.pass.behind(m.waiter, o.behind)
	default:
		reason = e.pass.shortage(m.waiter)
	}
	if o.own != nil && o.waiter == m.waiter {
		reason.Reservation, reason.StartBy = true, o.own.promise(e.pass.order)
	}
	contends := reason.Kind == Resources || reason.Kind == Reserved
	if reason.Ahead = m.ahead(o.waiter, MostAhead); contends {
		reason.Ahead = min(MostAhead, reason.Ahead+e.pass.colleaguesAhead(m))
	}
	switch reason.Ahead {
	case 0:
	case MostAhead:
		reason.Message += "; at least " + unit.Count(MostAhead, "job") + " ahead"
	default:
		reason.Message += "; " + unit.Count(reason.Ahead, "job") + " ahead"
	}
	if contends {
		reason.Message += e.pass.fairness(m.waiter)
	}
	return reason, true
}

// colleaguesAhead counts the jobs with m's request whose parties rank better.
func (p *pass) colleaguesAhead(m member) (jobs int) {
	if p.order == nil {
		return 0
	}
	for c, o := range p.blocked {
		if !o.capped && c.key.request == m.class.key.request && p.order.Parties(c.key.party, m.class.key.party) < 0 {
			jobs += c.waiters.Len()
		}
	}
	return jobs
}

// promise is the reservation's time, unless a better-ranked sweep may keep the room longer.
func (r *reservation) promise(order Order) time.Time {
	if slices.ContainsFunc(r.awaited, func(h Holder) bool { return h.Renewable && h.Rank != r.waiter.Rank && !order.displaces(r.waiter, h) }) {
		return time.Time{}
	}
	return r.at
}

func (p *pass) shortage(w *Waiter) Reason {
	reason := Reason{Kind: NeverFits}
	var now, never []string
	for _, name := range w.Fleets {
		f := p.fleets[name]
		if f == nil {
			continue
		}
		prefix := ""
		if len(w.Fleets) > 1 {
			prefix = "fleet " + name + ": "
		}
		if f.shut != "" {
			now = append(now, f.shut)
			continue
		}
		if lack, lacks := p.lacking(w, name); lacks {
			now, reason.HeldBy = append(now, prefix+lack.Message), append(reason.HeldBy, lack.HeldBy...)
			continue
		}
		if f.slots > 0 {
			now = append(now, fmt.Sprintf("%s%d of %d slots in use", prefix, f.inUse, f.slots))
			continue
		}
		whys := f.shortages(w, &reason)
		for _, why := range whys {
			now = append(now, prefix+why)
		}
		if len(whys) == 0 {
			never = append(never, prefix+place.Never(f.nodes(), w.Request))
		}
	}
	if len(now) == 0 {
		reason.Message = "cannot fit as the farm is now: " + strings.Join(never, "; ")
		return reason
	}
	slices.Sort(reason.HeldBy)
	reason.Kind, reason.Message, reason.HeldBy = Resources, strings.Join(now, "; "), slices.Compact(reason.HeldBy)
	return reason
}

// holding lists the jobs that hold something which w is short of.
func (m *machine) holding(w *Waiter) []job.ID {
	r := reservation{waiter: w}
	cards, cpus, memory := !m.node.CardsFit(w.Request.GPU), w.Request.LeastCPUs() > m.node.FreeCPUs(), w.Request.Memory > m.node.FreeMemory()
	var ids []job.ID
	for _, h := range m.holders {
		if cpus || cards && r.contends(h.Placement) || memory && h.Placement.Memory > 0 {
			ids = append(ids, h.Job)
		}
	}
	return ids
}

func (p *pass) behind(w *Waiter, r *reservation) Reason {
	text := fmt.Sprintf("needs %s, which is reserved for job %s (needs %s)", w.Request, r.waiter.Job, r.waiter.Request)
	if gap := r.at.Sub(p.now); !r.at.IsZero() && gap > time.Second {
		text += fmt.Sprintf("; it could go first if its time limit and grace period came to under %s", unit.Duration(gap.Truncate(time.Second)))
	}
	return Reason{Kind: Reserved, Message: text, HeldBy: []job.ID{r.waiter.Job}}
}
