package store

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/rent"
)

// Changes are committed together, with one sync.
type Changes struct {
	// Jobs are written whether new or changed, without their specs and allocations.
	Jobs []*ledger.Job
	// Submissions go with the new ones, and Respecified are those whose spec has changed.
	Submissions []Submission
	Respecified []*ledger.Job
	Allocations []*ledger.Allocation
	Attempts    []ledger.Attempt
	Uses        []ledger.Use
	RecentUse   []RecentUse
	Released    []int64
	Removed     []job.ID
	Farm        *farm.Farm
	Drained     *farm.Places
	Notices     []Notice
	// Urgent marks changes that may use the space kept in reserve.
	Urgent bool

	rentals     []*rent.Rental
	refused     []string
	unaccounted *job.ID
	attempted   []Parcel
	secrets     []Secret
}

// Submission is what is stored once for a job.
type Submission struct {
	Job     *ledger.Job
	Token   string
	Context job.Context
	// Webhook is whole here, and masked in the job.
	Webhook job.Webhook
}

// Commit returns once the changes are on disk. After an error none of them is.
func (s *Store) Commit(c Changes) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.explain(s.transact(c))
	if errors.Is(err, ErrFull) && s.makeRoom(c.Urgent) {
		err = s.explain(s.transact(c))
	}
	if err == nil && len(c.Removed) > 0 {
		s.keepReserve()
	}
	return err
}

// makeRoom reports whether a write that found the disk full is worth another try.
func (s *Store) makeRoom(urgent bool) bool {
	spent := urgent && s.spendReserve()
	// After a checkpoint, the log is written over rather than made longer.
	return s.exec(`PRAGMA wal_checkpoint(RESTART)`, nil) == nil || spent
}

func (s *Store) transact(c Changes) error {
	if err := s.exec(`BEGIN IMMEDIATE`, nil); err != nil {
		return err
	}
	// Nothing may follow a failure, which can end the transaction and so would commit by itself.
	var err error
	each(&err, c.Jobs, s.putJob)
	each(&err, c.Submissions, s.putSubmission)
	each(&err, c.Submissions, s.putWebhook)
	each(&err, c.Notices, s.putNotice)
	each(&err, c.attempted, s.putAttempted)
	each(&err, c.Respecified, s.putSpec)
	each(&err, c.Allocations, s.putAllocation)
	each(&err, c.Attempts, s.putAttempt)
	each(&err, c.Uses, s.putUse)
	each(&err, c.RecentUse, s.putRecentUse)
	each(&err, c.Released, s.release)
	each(&err, c.Removed, s.remove)
	each(&err, c.Removed, s.dropDeliveries)
	each(&err, c.rentals, s.putRental)
	each(&err, c.refused, s.dropRental)
	each(&err, c.secrets, s.putSecret)
	if err == nil && c.unaccounted != nil {
		err = s.putUnaccounted(*c.unaccounted)
	}
	if err == nil && c.Farm != nil {
		err = s.exec(`INSERT OR REPLACE INTO farm (id, farm) VALUES (1, ?)`, oneJSON(c.Farm))
	}
	if err == nil && c.Drained != nil {
		err = s.exec(`INSERT OR REPLACE INTO drains (id, places) VALUES (1, ?)`, oneJSON(c.Drained))
	}
	if err == nil {
		err = s.exec(`COMMIT`, nil)
	}
	if err != nil {
		_ = s.exec(`ROLLBACK`, nil) // fails if SQLite has rolled back by itself
	}
	return err
}

// each writes items until there is an error.
func each[T any](err *error, items []T, write func(T) error) {
	for i := 0; i < len(items) && *err == nil; i++ {
		*err = write(items[i])
	}
}

func (s *Store) putJob(j *ledger.Job) error {
	var ended *int64
	if j.State.Final() {
		ended = new(j.Ended.UnixNano())
	}
	return s.exec(`INSERT INTO jobs (id, owner, name, state, ended, summary, books) VALUES (?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET state = excluded.state, ended = excluded.ended, summary = excluded.summary, books = excluded.books`,
		args{j.ID, j.Owner, j.Name, j.State, ended, asJSON(&j.Summary), asJSON(&j.Books)})
}

func tokenKey(owner ledger.Owner, token string) *string {
	if token == "" {
		return nil
	}
	return new(fmt.Sprintf("%d:%s", owner, token))
}

func (s *Store) putSubmission(sub Submission) error {
	text, err := json.Marshal(sub.Context)
	if err != nil {
		return err
	}
	digest := sha256.Sum256(text)
	var id int64
	err = s.row(`SELECT id FROM contexts WHERE owner = ? AND digest = ?`, args{sub.Job.Owner, digest[:]}, &id)
	if errors.Is(err, ErrNotFound) {
		err = s.row(`INSERT INTO contexts (owner, digest, context) VALUES (?, ?, ?) RETURNING id`, args{sub.Job.Owner, digest[:], string(text)}, &id)
	}
	if err != nil {
		return err
	}
	return s.exec(`INSERT INTO specs (job, token, context, spec) VALUES (?, ?, ?, ?)`,
		args{sub.Job.ID, tokenKey(sub.Job.Owner, sub.Token), id, asJSON(sub.Job.Spec)})
}

func (s *Store) putSpec(j *ledger.Job) error {
	return s.exec(`UPDATE specs SET spec = ? WHERE job = ?`, args{asJSON(j.Spec), j.ID})
}

func (s *Store) putAllocation(a *ledger.Allocation) error {
	return s.exec(`INSERT INTO allocations (id, job, owner, closed, record) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET closed = excluded.closed, record = excluded.record`,
		args{a.ID, a.Job, a.Owner, !a.Closed.IsZero(), asJSON(a)})
}

func (s *Store) putAttempt(a ledger.Attempt) error {
	if len(a.Metrics) > 0 || a.MetricNote != "" || a.Series != nil {
		if err := s.putMeasurement(a); err != nil {
			return err
		}
	}
	// The driver's own types, since this runs for every task and others cost reflection.
	return s.exec(`INSERT INTO attempts (`+attemptColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, args{
		int64(a.Job), int64(a.Task), int64(a.Number), a.Allocation, a.Started.UnixNano(), a.Ended.UnixNano(), a.LogFrom, a.LogTo,
		string(a.State), string(a.Cause), a.ExitCode, a.Message, int64(a.Wall), int64(a.CPU), int64(a.PeakMemory), asJSON(a.GPU),
	})
}

func (s *Store) release(id int64) error {
	return s.exec(`UPDATE allocations SET released = 1 WHERE id = ?`, args{id})
}

func (s *Store) remove(id job.ID) error {
	var context int64
	if err := s.row(`SELECT context FROM specs WHERE job = ?`, args{id}, &context); err != nil {
		return err
	}
	if err := s.exec(`DELETE FROM attempts WHERE job = ?`, args{id}); err != nil {
		return err
	}
	if err := s.exec(`DELETE FROM measurements WHERE job = ?`, args{id}); err != nil {
		return err
	}
	if err := s.exec(`DELETE FROM jobs WHERE id = ?`, args{id}); err != nil {
		return err
	}
	return s.exec(`DELETE FROM contexts WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM specs WHERE context = ?1)`, args{context})
}
