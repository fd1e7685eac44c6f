package rental

import (
	"testing"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/rent"
)

// amongGuests gives each job an owner of its own, numbered as it is. With overtaking, job 2's is due a turn whenever job 1 holds a machine.
func (s scene) amongGuests(overtaking bool) {
	s.sabotage.demand = func(d *rent.Demand) {
		for i := range d.Needs {
			need := &d.Needs[i]
			if need.Owner, need.Guest = ledger.Owner(need.Job), true; overtaking && need.Job == 2 && len(s.jobs[0].tasks) > 0 {
				need.Overtakes = []ledger.Owner{1}
			}
		}
	}
}

func TestAColleagueWhoIsDueATurnGetsAMachineOfTheirOwn(t *testing.T) {
	for overtaking, waitedFor := range map[bool]int{true: 1, false: 5} {
		s := newScene(t)
		s.amongGuests(overtaking)
		s.addFleet("x", 1, time.Hour, offer(2, dollar, false))
		sweep := s.submit(10, 5*time.Minute, new(10*dollar))
		s.running(sweep, 2)
		first := sweep.tasks[0].on
		colleague := s.submit(1, time.Minute, new(10*dollar))
		if overtaking { // which puts it first among the needs
			colleague.priority = 1
		}
		s.await("the colleague's start", time.Hour, func() bool { return len(colleague.tasks) == 1 })
		s.expect(colleague.tasks[0].on != first && len(s.ours()) == 1, "it is on the sweep's machine, or beside it")
		s.expect(sweep.succeeded == 2*waitedFor, "overtaking %v, it waited for %d tasks", overtaking, sweep.succeeded)
		s.finish(sweep, colleague)
		s.expect(sweep.succeeded == 10, "the sweep ended as %+v", sweep)
	}
}

func TestAMachineKeptReadyGoesToItsFirstUserAlone(t *testing.T) {
	s := newScene(t)
	s.amongGuests(false)
	s.addFleet("x", 2, time.Minute, offer(2, dollar, false))
	s.farm.Fleets[0].Rental.MinWorkers, s.farm.Queues[0].Budget = 1, &farm.Budget{USD: 500 * dollar, Per: farm.Total}
	s.await("a machine", 10*time.Minute, func() bool { return len(s.boxes) == 1 })
	ready := s.boxes[0]
	first := s.submit(1, time.Hour, nil)
	s.running(first, 1)
	second := s.submit(1, time.Hour, nil)
	s.running(second, 1)
	s.expect(first.tasks[0].on == ready && second.tasks[0].on != ready, "they are on %s and %s", first.tasks[0].on.Name, second.tasks[0].on.Name)
}
