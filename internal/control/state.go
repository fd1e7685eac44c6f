package control

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/store"
)

// state belongs to the loop's goroutine.
type state struct {
	*Controller
	// ctx ends, and helpers waits for, the goroutines that work for this state.
	ctx     context.Context
	cancel  context.CancelFunc
	helpers sync.WaitGroup

	now     time.Time
	farm    farm.Farm
	fleets  []*fleet
	drained farm.Places
	// jobs are the unfinished ones, and held their allocations, oldest first.
	jobs map[job.ID]*ledger.Job
	held []*held
	// backlogs have the size of each job.
	backlogs backlogs
	// queue, dependents and deadlines index the jobs, so that no cycle goes through them all.
	queue      schedule.Queue
	dependents map[job.ID][]job.ID
	deadlines  timetable
	// reviews are when jobs may spill to another tier, or their far allocations are due a look.
	reviews timetable

	// rented is who may use the rented machines. promised counts the starts
	// on other fleets that were planned and have to wait, for which nothing need be rented.
	rented   rent.View
	promised map[schedule.Rank]int

	// recent is the use that has ended, as fair share counts it.
	recent map[schedule.Account]schedule.Recent

	// history is the mix of requests that have been placed lately.
	history place.Mix

	lastJob        job.ID
	lastAllocation int64
	unreleased     []*ledger.Allocation

	// unsettled jobs have changed since their consequences were drawn, and changed ones since the last commit.
	unsettled []*ledger.Job
	changed   map[job.ID]*ledger.Job
	changes   store.Changes
	// replan is set when the last decision may no longer hold, and wakeAt is when it runs out by itself.
	replan bool
	wakeAt time.Time
	// caughtUpBy is when adopted allocations will have reported.
	caughtUpBy time.Time
	// paused holds off all work after storeFailure, until wakeAt.
	paused       bool
	storeFailure string
}

// held is an open allocation.
type held struct {
	*ledger.Allocation
	job *ledger.Job
	// tender is nil until the allocation is on disk.
	tender *tender
	// savedSeq and savedCursor are as they were at the last commit.
	savedSeq    int
	savedCursor int64
	// trouble is why its backend cannot be reached or cannot start it.
	trouble string
	// troubled is when that began.
	troubled time.Time
	// pending is why its engine has not begun it.
	pending string
	// announced is when followers were last told of its progress.
	announced time.Time
	// arrived is set once a task that was moved off it has its new allocation.
	arrived bool
	// doubted is set once a record of its journal has been ignored.
	doubted bool
}

func (c *Controller) load(ctx context.Context) (*state, error) {
	stored, err := c.store.Load()
	if err != nil {
		return nil, err
	}
	s := &state{
		Controller: c, now: time.Now(), replan: true, backlogs: backlogs{},
		jobs: map[job.ID]*ledger.Job{}, changed: map[job.ID]*ledger.Job{}, promised: map[schedule.Rank]int{},
		dependents: map[job.ID][]job.ID{}, deadlines: newTimetable(), reviews: newTimetable(), drained: stored.Drained,
		lastJob: stored.LastJob, lastAllocation: stored.LastAllocation, unreleased: stored.Unreleased, recent: stored.Recent.ByAccount(),
	}
	if s.farm = farm.Default(); stored.Farm != nil {
		s.farm = *stored.Farm
	}
	if s.fleets, err = c.newFleets(s.farm); err != nil {
		return nil, err
	}
	_, _ = describe(ctx, s.fleets) // the loop asks again, and status says what is wrong
	if err := s.recallHistory(); err != nil {
		return nil, err
	}
	for _, j := range stored.Jobs {
		s.admit(j, sizeOf(j.Owner, *j.Spec))
		s.index(j)
		for _, a := range j.Allocations {
			s.held = append(s.held, &held{Allocation: a, job: j, savedSeq: a.Seq, savedCursor: a.Cursor})
		}
	}
	slices.SortFunc(s.held, func(a, b *held) int { return cmp.Compare(a.ID, b.ID) })
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s, nil
}

// end stops the state's goroutines.
func (s *state) end() {
	s.cancel()
	s.helpers.Wait()
}

// admit makes a job one of the unfinished.
func (s *state) admit(j *ledger.Job, size unit.Bytes) {
	s.jobs[j.ID] = j
	s.backlogs.put(j, size)
	for _, upstream := range j.Books.WaitingOn {
		s.dependents[upstream] = append(s.dependents[upstream], j.ID)
	}
}

// touch notes that a job or its allocations have changed.
func (s *state) touch(j *ledger.Job) {
	s.abandonBeyondPool(j)
	j.Settle(s.now)
	s.notice(j)
	s.unsettled, s.changed[j.ID], s.replan = append(s.unsettled, j), j, true
}

// settle updates the indexes, and passes the end of a job on to those that wait for it.
func (s *state) settle() {
	for len(s.unsettled) > 0 {
		j := s.unsettled[0]
		s.unsettled = s.unsettled[1:]
		if s.index(j); !j.State.Final() {
			continue
		}
		for _, id := range s.dependents[j.ID] {
			if dependent := s.jobs[id]; dependent != nil && !dependent.State.Final() {
				dependent.Upstream(j.Summary)
				s.touch(dependent)
			}
		}
		delete(s.dependents, j.ID)
		delete(s.jobs, j.ID)
		s.backlogs.remove(j)
	}
	s.unsettled = nil
}

func rank(j *ledger.Job, lane ledger.Lane) schedule.Rank {
	return schedule.Rank{Priority: j.Priority, Job: j.ID, Step: lane.Step, Rung: lane.Rung}
}

func laneOf(r schedule.Rank) ledger.Lane { return ledger.Lane{Step: r.Step, Rung: r.Rung} }

// find returns a job whether or not it is finished. Changes to a finished one are lost unless it is admitted.
func (s *state) find(id job.ID) (*ledger.Job, error) {
	if j := s.jobs[id]; j != nil {
		return j, nil
	}
	if slices.Contains(s.changes.Removed, id) {
		return nil, notFound(id.String(), "")
	}
	j, err := s.store.Job(id)
	return j, orNotFound(err, id)
}

// dirty reports whether there is anything to record. That an allocation was released can wait until there is.
func (s *state) dirty() bool {
	return len(s.changed) > 0 || len(s.changes.Removed) > 0 || s.changes.Farm != nil || s.changes.Drained != nil
}

// commit records what has changed.
func (s *state) commit() error {
	s.changes.Jobs = slices.Collect(maps.Values(s.changed))
	for _, h := range s.held {
		if h.Seq != h.savedSeq || h.Cursor != h.savedCursor && s.changed[h.Job] != nil {
			s.changes.Allocations = append(s.changes.Allocations, h.Allocation)
		}
	}
	if err := s.store.Commit(s.changes); err != nil {
		return err
	}
	s.storeFailure = ""
	return nil
}

// act carries out what has just been committed.
func (s *state) act() {
	for _, h := range s.held {
		switch {
		case s.paused:
		case h.tender == nil:
			s.tend(h)
		case h.Seq != h.savedSeq:
			h.tender.post(h.Outbox)
		}
		h.savedSeq, h.savedCursor = h.Seq, h.Cursor
	}
	for id, j := range s.changed {
		s.learn(j)
		s.watchers.notify(id)
	}
	for _, id := range s.changes.Removed {
		s.watchers.notify(id)
	}
	if len(s.changes.Notices) > 0 {
		signal(s.noticed)
	}
	s.changed, s.changes = map[job.ID]*ledger.Job{}, store.Changes{}
}

func (s *state) flushReleased() error {
	if len(s.changes.Released) == 0 {
		return nil
	}
	return s.store.Commit(store.Changes{Released: s.changes.Released})
}
