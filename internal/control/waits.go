package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
)

// Unknown is tasks of which there is no news, because their machine or engine does not answer.
type Unknown struct {
	Tasks   int       `json:"tasks"`
	Fleet   string    `json:"fleet"`
	Worker  string    `json:"worker,omitempty"`
	Since   time.Time `json:"since"`
	Message string    `json:"message"`
}

// unknown lists, by worker, a job's far allocations that have begun and gone silent.
func (s *state) unknown(j *ledger.Job) (all []Unknown) {
	if !j.Far() {
		return nil
	}
	for _, h := range s.held {
		if h.job != j || h.trouble == "" || h.Distance == ledger.Near || h.Waiting() {
			continue
		}
		at := slices.IndexFunc(all, func(u Unknown) bool { return u.Fleet == h.Fleet && u.Worker == h.Placement.Node })
		if at < 0 {
			at, all = len(all), append(all, Unknown{Fleet: h.Fleet, Worker: h.Placement.Node, Since: h.troubled, Message: h.trouble})
		}
		all[at].Tasks += len(h.Running) + h.Lent.Len()
	}
	return all
}

// waits accounts for all of a job's queued tasks.
func (s *state) waits(j *ledger.Job, explainer schedule.Explainer) []Wait {
	var waits []Wait
	for lane := range j.Lanes {
		if pending := j.Pending(lane); pending > 0 {
			wait := Wait{Step: j.Spec.Steps[lane.Step].Name, Tasks: pending, Request: new(j.RequestOf(lane)), Reason: s.reason(j, lane, explainer)}
			if lane.Rung > 0 {
				wait.Message = fmt.Sprintf("to be retried with %s: %s", wait.Request, wait.Message)
			}
			if wait.Kind != schedule.MaxParallel && wait.Kind != schedule.Pool && wait.Kind != schedule.Cap {
				s.noteSpill(&wait, j, lane)
			}
			waits = append(waits, wait)
		}
	}
	// Until one has started, those that are lent say more of the job than the tasks behind them.
	if j.State == job.Queued {
		return append(s.lentWaits(j), waits...)
	}
	return append(waits, s.lentWaits(j)...)
}

// lentWaits has an entry for each reason that lent tasks have.
func (s *state) lentWaits(j *ledger.Job) (waits []Wait) {
	if len(j.Allocations) == 0 {
		return nil
	}
	runners := len(j.Allocations)
	for _, a := range j.Allocations {
		if a.Distance == ledger.Engine && a.Waiting() {
			runners--
		}
	}
	for _, h := range s.held {
		if h.job != j || len(h.Lent) == 0 {
			continue
		}
		wait := Wait{Reason: h.reason(runners)}
		if h.Distance == ledger.Engine && h.Waiting() && !h.Withdrawn && h.Step != ledger.WholeJob {
			s.noteSpill(&wait, j, h.Lane)
		}
		at := slices.IndexFunc(waits, func(w Wait) bool { return w.Message == wait.Message })
		if at < 0 {
			at, waits = len(waits), append(waits, wait)
		}
		waits[at].Tasks += h.Lent.Len()
	}
	return waits
}

// reason is why the tasks lent to it have not started.
func (h *held) reason(runners int) schedule.Reason {
	where := cmp.Or(h.Placement.Node, "fleet "+h.Fleet)
	switch withdrawn := h.Withdrawn && h.Waiting(); {
	case withdrawn && h.trouble != "":
		return schedule.Reason{Kind: schedule.Starting, Message: fmt.Sprintf("being withdrawn from %s, which is held up %s", where, h.trouble)}
	case withdrawn:
		return schedule.Reason{Kind: schedule.Starting, Message: "being withdrawn from " + where}
	case h.trouble != "":
		return schedule.Reason{Kind: schedule.Starting, Message: "held up " + h.trouble}
	case h.pending != "":
		return schedule.Reason{Kind: schedule.Engine, Message: fmt.Sprintf("pending in %s: %s", where, h.pending)}
	case h.Waiting():
		return schedule.Reason{Kind: schedule.Starting, Message: "starting on " + where}
	}
	return schedule.Reason{Kind: schedule.Starting, Message: "next in line on " + unit.Count(runners, "runner")}
}

func (s *state) noteSpill(wait *Wait, j *ledger.Job, lane ledger.Lane) {
	if j.Books.Patience[lane.Step] != nil {
		c := s.course(j, lane, s.routeOf(j))
		wait.SpillTo, wait.SpillAt = c.next, c.spillAt
	}
}

// rationed says why a lane asks no more of its engines, if it has one.
func (s *state) rationed(j *ledger.Job, lane ledger.Lane) (message string) {
	var fleets []string
	begun := 0
	for _, a := range j.Allocations {
		if a.Lane != lane || a.Distance != ledger.Engine {
			continue
		}
		if fleets = append(fleets, a.Fleet); !a.Waiting() {
			begun++
		}
	}
	if len(fleets) == 0 {
		return ""
	}
	asked := len(fleets)
	slices.Sort(fleets)
	return fmt.Sprintf("behind the tasks of its %s in fleet %s, %d of them running; more are asked for while that would save time",
		unit.Count(asked, "allocation"), strings.Join(slices.Compact(fleets), " and "), begun)
}

func (s *state) reason(j *ledger.Job, lane ledger.Lane, explainer schedule.Explainer) schedule.Reason {
	if upstream := j.Books.WaitingOn; len(upstream) > 0 {
		message := "comes after job " + upstream[0].String()
		if first := s.jobs[upstream[0]]; first != nil {
			message += fmt.Sprintf(" (%s), which is %s with %s of %s done", first.Name, first.State, unit.Thousands(first.Tasks.Done()), unit.Count(first.Tasks.Total, "task"))
		}
		if len(upstream) > 1 {
			message += fmt.Sprintf(", and after %d more", len(upstream)-1)
		}
		return schedule.Reason{Kind: schedule.Dependency, Message: message, HeldBy: slices.Clone(upstream)}
	}
	if j.Books.Overdue != "" {
		return schedule.Reason{Kind: schedule.Starting, Message: "its --max-wait is over, and it fails once its allocations are withdrawn"}
	}
	if earlier := j.Awaited(lane.Step); earlier >= 0 {
		span := j.Span(earlier)
		message := fmt.Sprintf("depends on step %s, with %d of %s done", j.Spec.Steps[earlier].Name, j.Books.Succeeded.Count(span), unit.Count(span.Len(), "task"))
		return schedule.Reason{Kind: schedule.Dependency, Message: message}
	}
	if why := j.Books.Unprepared[lane.Step]; why != "" {
		message := fmt.Sprintf("no runner is added until one of its %d ends a task, since %s", len(j.Allocations), why)
		return schedule.Reason{Kind: schedule.Starting, Message: message}
	}
	if most := j.Spec.MaxParallel; most > 0 && len(j.Allocations) >= most {
		return schedule.Reason{Kind: schedule.MaxParallel, Message: fmt.Sprintf("%d running, which is its --max-parallel of %d", len(j.Allocations), most)}
	}
	step, request := &j.Spec.Steps[lane.Step], j.RequestOf(lane)
	if pool, held := j.Spec.Pool, j.Held(); pool.Room(held, request) == 0 {
		return schedule.Reason{Kind: schedule.Pool, Message: fmt.Sprintf("needs %s, and its running tasks hold %s of its pool of %s", request.Holds(), held, pool)}
	}
	reason, blocked := explainer.Why(rank(j, lane))
	route := s.routeOf(j)
	if slices.ContainsFunc(s.course(j, lane, route).fleets, s.rents) && blocked && reason.Kind != schedule.Cap {
		reason = s.rentReason(j.ID, reason)
	}
	if reason.Kind == schedule.NeverFits && (!step.Needs.IsZero() || len(s.course(j, lane, route).fleets) < len(route.Fleets)) {
		_, whys := s.able(j.Spec, j.Books.LeftOut, step, request, route.Fleets)
		reason.Message = "cannot run as the farm is now: " + strings.Join(whys, "; ")
	}
	if blocked {
		reason = s.ownerReason(j, route, reason)
	}
	unread := (request.GPU.Cards() > 0 || step.Needs.OfCards()) && slices.ContainsFunc(route.Fleets, func(name string) bool {
		f := s.fleet(name)
		return !f.cardsKnown() || !blocked && f.surveying != nil && !f.engine()
	})
	switch {
	case s.paused:
		return schedule.Reason{Kind: schedule.Starting, Message: "nothing can start while changes cannot be recorded: " + s.storeFailure}
	case unread && (!blocked || reason.Kind == schedule.NeverFits):
		return schedule.Reason{Kind: schedule.Starting, Message: "checking the cards before it starts"}
	case !blocked:
		return schedule.Reason{Kind: schedule.Starting, Message: cmp.Or(s.rationed(j, lane), "about to start")}
	}
	return reason
}
