package control

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/report"
	"github.com/croft/croft/internal/core/unit"
)

// No account has these numbers.
const sweeper, colleague ledger.Owner = 4_000_001, 4_000_002

func (r *rig) queueAs(owner ledger.Owner, spec job.Spec) job.ID {
	r.Helper()
	summary, err := r.Submit(r.Context(), Submission{Owner: owner, Spec: spec})
	r.must(err)
	return summary.ID
}

func (r *rig) accounts(q report.Query) report.Report {
	r.Helper()
	made, err := r.Account(r.Context(), q)
	r.must(err)
	return made
}

func (r *rig) cap(caps farm.PerPerson) {
	r.Helper()
	config, err := r.Farm(r.Context())
	r.must(err)
	config.Queues = slices.Clone(config.Queues)
	config.Queues[0].PerPerson = caps
	_, err = r.Apply(r.Context(), config)
	r.must(err)
}

func withCards(spec job.Spec, cards int) job.Spec {
	spec.Steps = slices.Clone(spec.Steps)
	spec.Steps[0].Request.GPU.Count = cards
	return spec
}

func TestALongLeaseIsGivenUpToAColleagueAtItsNextTaskBoundary(t *testing.T) {
	for name, c := range map[string]*cluster{"engine": slots(1, 1), "machine": machines(true, worker("m"))} {
		t.Run(name, func(t *testing.T) {
			c.holding, c.took = true, time.Hour
			r, sweep := newTiered(t, 0, tier{name, c}), portable(20)
			sweep.Priority = 9
			first := r.queueAs(sweeper, sweep)
			r.await(first, job.Counts{Running: 1, Queued: 19}, "next in line on 1 runner")
			second := r.queueAs(colleague, portable(1))
			r.await(second, job.Counts{Queued: 1}, "fair share puts 4000002 (0s of recent GPU time) before 4000001")
			for lent := true; lent; time.Sleep(time.Millisecond) {
				view, err := r.View(r.Context(), first)
				r.must(err)
				lent = slices.ContainsFunc(view.Waits, func(w Wait) bool { return w.Request == nil })
			}
			c.with(func() { c.holding = false })
			r.ends(first, job.Succeeded)
			c.with(func() {
				ended := 0
				for _, e := range c.runners[0].journal {
					if e.End != nil {
						ended++
					}
				}
				if len(c.runners) != 3 || c.runners[1].Job != second || ended != 1 {
					t.Errorf("the sweep ran %d tasks before it gave way, and there were %d allocations", ended, len(c.runners))
				}
			})
		})
	}
}

func TestAnEnginesCardsAreCountedOnceTheyAreHadAndCapped(t *testing.T) {
	c := slots(8, 0)
	c.holding = true
	r := newTiered(t, 0, tier{"engine", c})
	r.cap(farm.PerPerson{Caps: farm.Caps{GPUs: new(4)}})
	if _, err := r.Submit(t.Context(), Submission{Owner: sweeper, Spec: withCards(portable(1), 5)}); !refuse.Is(err) || !strings.Contains(err.Error(), "4000001 has a cap of 4 GPUs") {
		t.Errorf("a job beyond the cap got %v", err)
	}
	id := r.queueAs(sweeper, withCards(portable(100), 2))
	r.await(id, job.Counts{Queued: 100}, "holds 4 GPUs of a cap of 4 GPUs")
	if total := r.accounts(report.Query{}).Total; total.GPUHours != 0 {
		t.Errorf("waiting in an engine's queue counts as %+v", total)
	}
	c.with(func() { c.room = 8 })
	r.await(id, job.Counts{Running: 2, Queued: 98}, "")
	made := r.accounts(report.Query{Since: time.Now()})
	if want := 4 * made.Until.Sub(made.Since).Hours(); math.Abs(made.Total.GPUHours-want) > want/1000 || made.Total.IdleShare != nil {
		t.Errorf("got %+v, want %v hours", made.Total, want)
	}
}

func TestWhatRunsStaysInItsQueueWhenARetryMovesItsJob(t *testing.T) {
	c := slots(8, 8)
	c.holding = true
	r := newTiered(t, 0, tier{"capped", c}, tier{"open", slots(1, 0)})
	config, err := r.Farm(t.Context())
	r.must(err)
	config.Queues = []farm.Queue{
		{Name: "default", Fleets: []string{"capped"}, PerPerson: farm.PerPerson{Caps: farm.Caps{GPUs: new(2)}}},
		{Name: "open", Fleets: []string{"open"}},
	}
	_, err = r.Apply(t.Context(), config)
	r.must(err)
	id := r.queueAs(sweeper, withCards(portable(100), 2))
	r.await(id, job.Counts{Running: 1, Queued: 99}, "")
	r.must(r.do(t.Context(), func(s *state) error {
		s.jobs[id].Fail(job.Exit, "")
		s.touch(s.jobs[id])
		return nil
	}))
	_, err = r.Retry(t.Context(), id, job.Change{Queue: new("open")})
	r.must(err)
	r.restart()
	if queues := r.accounts(report.Query{}).Queues; len(queues) != 1 || queues[0].Queue != "default" {
		t.Errorf("the use is in %+v", queues)
	}
	r.await(r.queueAs(sweeper, withCards(portable(1), 1)), job.Counts{Queued: 1}, "holds 2 GPUs of a cap of 2 GPUs in queue default")
}

func TestTheTasksOfAWholeJobAreCountedEachOnce(t *testing.T) {
	r := newRig(t, &engine{wholeJobs: true, failing: -1})
	id := r.queueAs(sweeper, withCards(portable(3), 2))
	r.await(id, job.Counts{Running: 3}, "")
	since := time.Now()
	running := r.accounts(report.Query{Since: since})
	r.engine.finish()
	r.await(id, job.Counts{Succeeded: 3}, "")
	want := 6 * running.Until.Sub(since).Hours()
	for _, made := range []report.Report{running, r.accounts(report.Query{Since: since, Until: running.Until})} {
		if math.Abs(made.Total.GPUHours-want) > want/1000 {
			t.Errorf("got %+v, want %v hours", made.Total, want)
		}
	}
}

func TestMachinesAreWantedInFairOrderAndWithinCaps(t *testing.T) {
	r := newRenting(t, 0)
	budget := &farm.Budget{USD: unit.Dollar, Per: farm.Day}
	r.cap(farm.PerPerson{Caps: farm.Caps{GPUs: new(2), Budget: budget}, Overrides: map[string]farm.Caps{"7": {Budget: &farm.Budget{Per: farm.Total}}}})
	if _, err := r.Submit(t.Context(), Submission{Owner: 7, Spec: funded(1, "pod")}); !refuse.Is(err) || !strings.Contains(err.Error(), "cap of $0.00") {
		t.Errorf("someone who may spend nothing got %v", err)
	}
	sweep := funded(9, "pod")
	sweep.Priority = 9
	first := r.queueAs(sweeper, sweep)
	r.exchange(rent.Seats{Open: []job.ID{first}}, nil)
	r.await(first, job.Counts{Running: 1, Queued: 8}, "")
	second := r.queueAs(colleague, withCards(funded(9, "pod"), 1))
	needs := r.exchange(rent.Seats{Open: []job.ID{first}}, nil)
	if len(needs) != 2 || needs[0].Job != second || needs[0].Want != 2 || *needs[0].Personal != *budget || !slices.Equal(needs[0].Overtakes, []ledger.Owner{sweeper}) || needs[1].Overtakes != nil {
		t.Errorf("got %+v", needs)
	}
}

func TestAnEngineWithTheWholeJobIsToldItsOwnersCap(t *testing.T) {
	r := newRig(t, &engine{wholeJobs: true, failing: -1})
	r.cap(farm.PerPerson{Caps: farm.Caps{GPUs: new(5)}})
	first := r.queueAs(sweeper, withCards(portable(3), 2))
	r.await(r.queueAs(sweeper, withCards(portable(1), 2)), job.Counts{Queued: 1}, "of a cap of 5 GPUs")
	r.must(r.look(t.Context(), func(s *state) {
		if h := s.held[0]; len(s.held) != 1 || h.Job != first || s.launchOf(h.job, h.Allocation, nil).Spec.MaxParallel != 2 {
			t.Errorf("there are %d allocations, and the first is %+v", len(s.held), h.Allocation)
		}
	}))
}
