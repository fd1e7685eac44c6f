package store

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
)

const (
	// scanJobs is how many ids one read of a search covers, so that a search for something rare does not hold up commits.
	scanJobs = 5000
	// edgeAttempts is how many attempts at each end of a span stand for all of it.
	edgeAttempts = 50
)

// Wanted selects jobs. A zero field allows any.
type Wanted struct {
	State job.State
	Owner *ledger.Owner
	// Text is part of a name, in any ASCII letter case, or a whole id.
	Text string
	// Before is above every id that is wanted.
	Before job.ID
}

const (
	searchWindow = ` id < ?1 AND id >= ?2 AND (?4 IS NULL OR owner = ?4) AND (name LIKE ?5 ESCAPE '\' OR id = ?6) ORDER BY id DESC LIMIT ?7`
	searchAll    = `SELECT summary FROM jobs INDEXED BY jobs_listed WHERE (?3 = '' OR state = ?3) AND` + searchWindow
	searchOpen   = `SELECT summary FROM jobs INDEXED BY jobs_by_end WHERE ended IS NULL AND state = ?3 AND` + searchWindow
)

// Search returns up to limit of the wanted jobs, newest first.
func (s *Store) Search(ctx context.Context, f Wanted, limit int) (jobs []ledger.Summary, err error) {
	var top job.ID
	s.mu.Lock()
	err = s.row(`SELECT coalesce(max(id), 0) + 1 FROM jobs`, nil, &top)
	s.mu.Unlock()
	if f.Before > 0 {
		top = min(top, f.Before)
	}
	query := searchAll
	if f.State != "" && !f.State.Final() {
		query = searchOpen
	}
	pattern := "%" + strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`).Replace(f.Text) + "%"
	id, _ := strconv.ParseInt(f.Text, 10, 64) // no job's id is 0
	for ; err == nil && top > 1 && len(jobs) < limit; top -= scanJobs {
		s.mu.Lock()
		found, failure := all(s, query, args{top, top - scanJobs, f.State, f.Owner, pattern, id, limit - len(jobs)}, oneJSON[ledger.Summary])
		s.mu.Unlock()
		jobs, err = append(jobs, found...), errors.Join(failure, ctx.Err())
	}
	return jobs, err
}

// Owners returns everyone who has a job, in order.
func (s *Store) Owners() ([]ledger.Owner, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `WITH RECURSIVE found (owner) AS (SELECT min(owner) FROM contexts
		UNION ALL SELECT (SELECT min(owner) FROM contexts WHERE owner > found.owner) FROM found WHERE owner IS NOT NULL)
		SELECT owner FROM found WHERE owner IS NOT NULL`, nil, func(owner *ledger.Owner) args { return args{owner} })
}

// Extent returns the first start and the last end among the ended attempts of a span of tasks, or zero times if there
// are none. It reads only those at the two ends of the span, and so costs the same however long that is.
func (s *Store) Extent(id job.ID, tasks ledger.Span) (started, ended time.Time, err error) {
	const within = `SELECT started, ended FROM attempts WHERE job = ?1 AND task >= ?2 AND task < ?3`
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.row(`SELECT min(started), max(ended) FROM (SELECT * FROM (`+within+` ORDER BY task, number LIMIT ?4)
		UNION ALL SELECT * FROM (`+within+` ORDER BY task DESC, number DESC LIMIT ?4)) HAVING count(*) > 0`,
		args{id, tasks.From, tasks.To, edgeAttempts}, (*nanos)(&started), (*nanos)(&ended))
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return started, ended, err
}
