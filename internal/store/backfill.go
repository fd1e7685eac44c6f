package store

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/schedule"
)

// backfill enters in the accounts what an older croft ran and rented. Each batch is
// committed with how far it has got, so it can be cut short. It comes before the store is shared.
func (s *Store) backfill() error {
	for {
		var upto job.ID
		if err := s.row(`SELECT upto FROM unaccounted`, nil, &upto); errors.Is(err, ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		changes, err := s.backfillJobs(upto)
		if err == nil && *changes.unaccounted == 0 {
			changes.rentals, err = s.backfillRentals()
		}
		if err == nil {
			err = s.Commit(changes)
		}
		if err != nil {
			return err
		}
	}
}

// backfillJobs accounts for a batch of the jobs up to an id, newest first.
func (s *Store) backfillJobs(upto job.ID) (c Changes, err error) {
	const batch = 5000
	jobs, err := all(s, `SELECT id, owner, name, summary ->> 'queue' FROM jobs WHERE id <= ? ORDER BY id DESC LIMIT ?`, args{upto, batch}, func(j *ledger.Summary) args {
		return args{&j.ID, &j.Owner, &j.Name, &j.Queue}
	})
	if c.unaccounted = new(job.ID(0)); len(jobs) == batch {
		*c.unaccounted = jobs[batch-1].ID - 1
	}
	each(&err, jobs, func(summary ledger.Summary) error { return s.backfillJob(&ledger.Job{Summary: summary}, &c) })
	if err != nil {
		return c, err
	}
	stored, err := s.recentUse()
	recent := stored.ByAccount()
	for _, u := range c.Uses {
		who := schedule.Account{Owner: u.Owner, Queue: u.Queue}
		recent[who] = recent[who].With(u, farm.DefaultHalfLife)
	}
	for who, r := range recent {
		c.RecentUse = append(c.RecentUse, RecentUse{who, r})
	}
	return c, err
}

func (s *Store) backfillJob(j *ledger.Job, c *Changes) error {
	allocations, err := s.Allocations(j.ID, 0)
	// The attempts of a CPU sweep, which may be a million, would add nothing.
	if err == nil && slices.ContainsFunc(allocations, func(a *ledger.Allocation) bool { return len(a.Placement.Cards) > 0 || a.Distance == ledger.Engine }) {
		if j, err = s.Job(j.ID); err == nil {
			err = s.meterAgain(j, allocations, c)
		}
	}
	if err != nil {
		return err
	}
	for _, a := range allocations {
		if a.Closed.IsZero() {
			c.Allocations = append(c.Allocations, a)
		} else {
			c.Uses = append(c.Uses, j.Uses(a, a.Closed)...)
		}
	}
	return nil
}

// meterAgain puts a job's ended attempts through its allocations' meters.
func (s *Store) meterAgain(j *ledger.Job, allocations []*ledger.Allocation, c *Changes) error {
	byID := map[int64]*ledger.Allocation{}
	for _, a := range allocations {
		byID[a.ID], a.Meter = a, ledger.Meter{}
	}
	for from := 0; from < j.Tasks.Total; from += ScanTasks {
		attempts, err := s.Attempts(j.ID, ledger.Span{From: from, To: from + ScanTasks})
		if err != nil {
			return err
		}
		for _, attempt := range attempts {
			a := byID[attempt.Allocation]
			if a == nil || !attempt.Seen() {
				continue
			}
			if a.Meter.Add(&attempt); attempt.LogTo == ledger.LogEnd && attempt.Wall == 0 { // its machine was lost
				a.Vanished = attempt.Started
			}
			if a.Step == ledger.WholeJob {
				c.Uses = append(c.Uses, j.UseOf(a, &attempt, time.Now()))
			}
		}
	}
	return nil
}

// backfillRentals says whose each charge was. A job that has been removed was the server's own, as all were.
func (s *Store) backfillRentals() ([]*rent.Rental, error) {
	_, rentals, err := s.Rentals()
	whose := func(id job.ID) (w rent.Whose) {
		if id == 0 || err != nil {
			return w
		}
		if err = s.row(`SELECT owner, name FROM jobs WHERE id = ?`, args{id}, &w.Owner, &w.JobName); errors.Is(err, ErrNotFound) {
			w.Owner, err = ledger.Owner(os.Geteuid()), nil
		}
		return w
	}
	for _, r := range rentals {
		for _, sponsor := range r.Sponsors {
			if sponsor.JobName == "" {
				sponsor.Whose = whose(sponsor.Job)
			}
		}
		for i, charge := range r.Charges {
			if charge.JobName == "" {
				r.Charges[i].Whose = whose(charge.Job)
			}
		}
	}
	return rentals, err
}

func (s *Store) putUnaccounted(upto job.ID) error {
	if upto == 0 {
		return s.exec(`DELETE FROM unaccounted`, nil)
	}
	return s.exec(`UPDATE unaccounted SET upto = ?`, args{upto})
}
