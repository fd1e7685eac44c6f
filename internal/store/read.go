package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
)

// State is what the loop starts from.
type State struct {
	// Farm is nil if none was ever applied.
	Farm    *farm.Farm
	Drained farm.Places
	// Jobs are the unfinished ones, with their open allocations.
	Jobs []*ledger.Job
	// Unreleased allocations are closed, but their backend has yet to tidy up.
	Unreleased []*ledger.Allocation
	// Recent is the use that has ended.
	Recent RecentUses
	// LastJob and LastAllocation are the highest ids ever given.
	LastJob        job.ID
	LastAllocation int64
}

const selectJobs = `SELECT summary, books, spec FROM jobs JOIN specs ON job = id `

func jobColumns(j **ledger.Job) args {
	*j = &ledger.Job{}
	return args{asJSON(&(*j).Summary), asJSON(&(*j).Books), asJSON(&(*j).Spec)}
}

// Load reads the state.
func (s *Store) Load() (state State, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT (SELECT farm FROM farm), (SELECT places FROM drains),
		coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'jobs'), 0),
		coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'allocations'), 0)`,
		nil, asJSON(&state.Farm), asJSON(&state.Drained), &state.LastJob, &state.LastAllocation)
	if err != nil {
		return state, err
	}
	if state.Recent, err = s.recentUse(); err != nil {
		return state, err
	}
	if state.Jobs, err = all(s, selectJobs+`WHERE ended IS NULL ORDER BY +id`, nil, jobColumns); err != nil {
		return state, err
	}
	allocations, err := all(s, `SELECT record FROM allocations WHERE NOT released ORDER BY id`, nil, oneJSON[*ledger.Allocation])
	for _, a := range allocations {
		at, found := slices.BinarySearchFunc(state.Jobs, a.Job, func(j *ledger.Job, id job.ID) int { return cmp.Compare(j.ID, id) })
		switch {
		case !a.Closed.IsZero():
			state.Unreleased = append(state.Unreleased, a)
		case found:
			state.Jobs[at].Allocations = append(state.Jobs[at].Allocations, a)
		default:
			return state, fmt.Errorf("%s is damaged: allocation %d is open, but job %s is over", s.path, a.ID, a.Job)
		}
	}
	return state, err
}

// Job reads one job, with its open allocations.
func (s *Store) Job(id job.ID) (j *ledger.Job, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err = s.row(selectJobs+`WHERE id = ?`, args{id}, jobColumns(&j)...); err != nil {
		return nil, err
	}
	j.Allocations, err = all(s, `SELECT record FROM allocations WHERE job = ? AND NOT closed ORDER BY id`, args{id}, oneJSON[*ledger.Allocation])
	return j, err
}

// Summary reads a job's summary.
func (s *Store) Summary(id job.ID) (summary ledger.Summary, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT summary FROM jobs WHERE id = ?`, args{id}, asJSON(&summary))
	return summary, err
}

// Context reads what a job inherits from its submitter.
func (s *Store) Context(id job.ID) (ctx job.Context, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT contexts.context FROM specs JOIN contexts ON id = specs.context WHERE job = ?`, args{id}, asJSON(&ctx))
	return ctx, err
}

// Owner reads whose a job is.
func (s *Store) Owner(id job.ID) (owner ledger.Owner, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT owner FROM jobs WHERE id = ?`, args{id}, &owner)
	return owner, err
}

// ownedBy is a condition on a parameter that is an owner, or null for anyone.
const ownedBy = ` coalesce(owner = ?, true) `

// Named returns the newest job with a name, among one owner's or with nil among all.
func (s *Store) Named(name string, among *ledger.Owner) (id job.ID, owner ledger.Owner, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT id, owner FROM jobs WHERE name = ? AND`+ownedBy+`ORDER BY id DESC LIMIT 1`, args{name, among}, &id, &owner)
	return id, owner, err
}

// RecentNames returns the names of the newest jobs of one owner, or with nil of all, for suggestions.
func (s *Store) RecentNames(among *ledger.Owner) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `SELECT DISTINCT name FROM (SELECT name, owner FROM jobs ORDER BY id DESC LIMIT 500) WHERE`+ownedBy,
		args{among}, func(name *string) args { return args{name} })
}

// Submitted returns the job that was submitted with a token, or 0.
func (s *Store) Submitted(owner ledger.Owner, token string) (id job.ID, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err = s.row(`SELECT job FROM specs WHERE token = ?`, args{tokenKey(owner, token)}, &id); errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	return id, err
}

// Filter chooses jobs.
type Filter struct {
	States []job.State
	// Owner is nil for anyone.
	Owner *ledger.Owner
}

// Recent returns jobs that pass a filter, by id: for each unfinished state its
// oldest limit, and of the finished the limit that ended last. It reports
// whether that left any out.
func (s *Store) Recent(filter Filter, limit int) (jobs []ledger.Summary, more bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var finished []job.State
	take := func(query string, params args) {
		if err != nil {
			return
		}
		var found []ledger.Summary
		found, err = all(s, query, append(params, filter.Owner, limit+1), oneJSON[ledger.Summary])
		jobs, more = append(jobs, found[:min(limit, len(found))]...), more || len(found) > limit
	}
	for _, state := range filter.States {
		if state.Final() {
			finished = append(finished, state)
		} else {
			take(`SELECT summary FROM jobs WHERE state = ? AND ended IS NULL AND`+ownedBy+`ORDER BY id LIMIT ?`, args{state})
		}
	}
	if len(finished) > 0 {
		take(`SELECT summary FROM jobs INDEXED BY jobs_by_end WHERE ended IS NOT NULL AND state IN (SELECT value FROM json_each(?))
			AND`+ownedBy+`ORDER BY ended DESC LIMIT ?`, oneJSON(&finished))
	}
	slices.SortFunc(jobs, func(a, b ledger.Summary) int { return cmp.Compare(a.ID, b.ID) })
	return jobs, more, err
}

// Page returns up to limit jobs that pass a filter and whose ids follow after.
func (s *Store) Page(filter Filter, after job.ID, limit int) ([]ledger.Summary, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `SELECT summary FROM jobs WHERE id > ? AND +state IN (SELECT value FROM json_each(?)) AND`+ownedBy+`ORDER BY id LIMIT ?`,
		args{after, asJSON(&filter.States), filter.Owner, limit}, oneJSON[ledger.Summary])
}

// Allocations returns, oldest first, a job's allocations that are open or whose ids follow after.
func (s *Store) Allocations(id job.ID, after int64) ([]*ledger.Allocation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `SELECT record FROM allocations WHERE job = ? AND (id > ? OR NOT closed) ORDER BY id`, args{id, after}, oneJSON[*ledger.Allocation])
}

// Allocation reads one allocation.
func (s *Store) Allocation(id int64) (a *ledger.Allocation, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT record FROM allocations WHERE id = ?`, args{id}, asJSON(&a))
	return a, err
}

const attemptColumns = `job, task, number, allocation, started, ended, log_from, log_to,
	state, cause, exit_code, message, wall, cpu, peak_memory, gpu`

// Attempts returns the ended attempts of a span of a job's tasks, in order.
func (s *Store) Attempts(id job.ID, tasks ledger.Span) ([]ledger.Attempt, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `SELECT `+attemptColumns+`, metrics, coalesce(note, ''), series`+measuredAttempts+` ORDER BY task, number`,
		args{id, tasks.From, tasks.To}, func(a *ledger.Attempt) args {
			return args{
				&a.Job, &a.Task, &a.Number, &a.Allocation, (*nanos)(&a.Started), (*nanos)(&a.Ended), &a.LogFrom, &a.LogTo,
				&a.State, &a.Cause, &a.ExitCode, &a.Message, &a.Wall, &a.CPU, &a.PeakMemory, asJSON(&a.GPU),
				asJSON(&a.Metrics), &a.MetricNote, asJSON(&a.Series),
			}
		})
}

// nanos reads a time column.
type nanos time.Time

func (n *nanos) Scan(column any) error {
	value, ok := column.(int64)
	if !ok {
		return fmt.Errorf("a time column holds a %T", column)
	}
	*n = nanos(time.Unix(0, value))
	return nil
}

// HasAllocations reports whether any allocation is open.
func (s *Store) HasAllocations() (open bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT EXISTS (SELECT 1 FROM allocations WHERE NOT released AND NOT closed)`, nil, &open)
	return open, err
}
