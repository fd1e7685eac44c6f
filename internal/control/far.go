package control

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/ledger"
)

const (
	// startPatience is how long a start may keep failing on a worker before its task is withdrawn.
	startPatience = 10 * time.Second
	// shunFor is how long that worker is then left alone.
	shunFor = 30 * time.Second
)

// shunning is why a worker is not tried again for a while.
type shunning struct {
	why   string
	until time.Time
}

func (f *fleet) engine() bool { return f.survey.Slots > 0 }

// far reports whether it is anything but this machine.
func (f *fleet) far() bool { return f.distance() != ledger.Near }

func (f *fleet) distance() ledger.Distance {
	switch {
	case f.engine():
		return ledger.Engine
	case f.survey.Remote:
		return ledger.Remote
	}
	return ledger.Near
}

// unseen reports whether nothing is known of a worker.
func unseen(w backend.Worker) bool { return w.Unreachable != "" && w.CPUs == 0 }

func (f *fleet) unreachable(worker string) string {
	if at := slices.IndexFunc(f.survey.Workers, func(w backend.Worker) bool { return w.Name == worker }); at >= 0 {
		return f.survey.Workers[at].Unreachable
	}
	return ""
}

// shut says why a fleet's workers take nothing new, as schedule.Fleet has it.
func (s *state) shut(f *fleet) map[string]string {
	if len(s.drained) == 0 && !f.far() {
		return nil
	}
	shut := map[string]string{}
	for _, w := range f.survey.Workers {
		if shunned := f.shunned[w.Name]; w.Unreachable != "" {
			shut[w.Name] = w.Unreachable
		} else if s.now.Before(shunned.until) {
			shut[w.Name] = shunned.why
			s.wake(shunned.until)
		}
	}
	if f.undescribed {
		shut[""] = fmt.Sprintf("fleet %s has yet to answer", f.Name)
		for _, warning := range f.survey.Warnings {
			shut[""] += ": " + warning
		}
	}
	for _, p := range s.drained {
		if p.Fleet == f.Name {
			shut[p.Worker] = fmt.Sprintf("%s is drained, until `croft farm drain --undo %[1]s`", cmp.Or(p.Worker, p.Fleet))
		}
	}
	return shut
}

// supply renews the far allocations, but for those that give way, and those that do not answer.
func (s *state) supply(yield []int64) {
	type laneOfJob struct {
		job *ledger.Job
		ledger.Lane
	}
	var lanes []laneOfJob
	seqs, excused := map[*held]int{}, map[int64]bool{}
	for _, h := range s.held {
		if h.Distance == ledger.Near || h.Step == ledger.WholeJob {
			continue
		}
		seqs[h], excused[h.ID] = h.Seq, h.trouble != "" || slices.Contains(yield, h.ID)
		if s.withdrawStuck(h); !slices.Contains(lanes, laneOfJob{h.job, h.Lane}) {
			lanes = append(lanes, laneOfJob{h.job, h.Lane})
		}
	}
	for _, l := range lanes {
		l.job.Crew(l.Lane, s.now).Supply(func(a *ledger.Allocation) bool { return excused[a.ID] })
	}
	for h, seq := range seqs {
		if h.Seq != seq {
			s.touch(h.job)
		}
	}
}

// withdrawStuck gives up an allocation that cannot begin on its worker or by its fleet's old settings, so that its task can go elsewhere.
func (s *state) withdrawStuck(h *held) {
	f := s.fleetOf(h)
	// Whatever holds it up may be what a new farm has mended.
	if h.Distance == ledger.Engine && h.trouble != "" && h.Settings != nil && (f == nil || !alike(*h.Settings, f.Fleet)) {
		h.Withdraw()
	}
	if h.Distance != ledger.Remote || !h.Waiting() || h.Withdrawn || f == nil {
		return
	}
	switch giveUp := h.troubled.Add(startPatience); {
	case f.unreachableBy(h.Owner, h.Placement.Node) != "" && f.surveyed.After(h.Opened) && h.trouble != "":
		h.Withdraw()
	case h.trouble == "":
	case s.now.Before(giveUp):
		s.wake(giveUp)
	default:
		s.shun(f, h, shunning{fmt.Sprintf("%s is left alone for a while, after trouble %s", h.Placement.Node, h.trouble), s.now.Add(shunFor)})
		h.Withdraw()
	}
}

// alike compares settings as they are stored, since one of them may have been.
func alike(a, b farm.Fleet) bool {
	first, _ := json.Marshal(a) // plain values cannot fail
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// launchOf is what starts an allocation, but for its context and orders.
func (s *state) launchOf(j *ledger.Job, a *ledger.Allocation, f *fleet) *backend.Launch {
	launch := &backend.Launch{
		Ref: backend.RefOf(a), Fleet: farm.Fleet{Name: a.Fleet, Backend: a.Backend}, Spec: *j.Spec, Step: a.Step, Placement: a.Placement, Expected: 1,
	}
	launch.Spec.MaxParallel = cmp.Or(a.Workers, j.Spec.MaxParallel)
	if launch.Spec.Queue = j.Queue; a.Rung > 0 {
		launch.Spec.Steps = slices.Clone(launch.Spec.Steps)
		launch.Spec.Steps[a.Step].Request = *a.Request
	}
	if a.Settings != nil {
		launch.Fleet = *a.Settings
	} else if f != nil {
		launch.Fleet = f.Fleet
	}
	if launch.Expected = max(1, a.Lent.Len()); a.Distance != ledger.Near && !a.Finishing {
		launch.Expected = max(launch.Expected, j.Crew(a.Lane, s.now).Expected(a.Width))
	}
	return launch
}

// leaveOut keeps a job off a fleet that has refused one of its allocations for good, if it has somewhere else to go.
func (s *state) leaveOut(h *held, why string) bool {
	j, leftOut := h.job, map[string]string{h.Fleet: why}
	maps.Copy(leftOut, j.Books.LeftOut)
	if _, err := s.fleetsFor(j.Spec, leftOut, s.routeOf(j)); err != nil {
		return false
	}
	j.Books.LeftOut = leftOut
	for _, a := range j.Allocations {
		if a.Fleet == h.Fleet {
			a.Withdraw()
		}
	}
	return true
}
