package store

import (
	"context"
	"database/sql"
	"errors"
	"net/url"

	"github.com/croft/croft/internal/core/job"
)

// Snapshot writes the database as it is at one moment to a new file, and returns the last job that it has known.
// Commits go on meanwhile, unless the store was opened as exclusive.
func (s *Store) Snapshot(ctx context.Context, path string, exclusive bool) (last job.ID, err error) {
	const vacuum = `VACUUM INTO ?`
	if exclusive {
		s.mu.Lock()
		_, err = s.conn.ExecContext(context.Background(), vacuum, path)
		s.mu.Unlock()
	} else {
		err = reading(s.path, func(db *sql.DB) error {
			_, err := db.ExecContext(ctx, vacuum, path)
			return err
		})
	}
	if err != nil {
		return 0, s.explain(err)
	}
	err = reading(path, func(db *sql.DB) error {
		return db.QueryRowContext(ctx, `SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'jobs'`).Scan(&last)
	})
	return last, err
}

// reading calls use with a connection of its own.
func reading(path string, use func(*sql.DB) error) error {
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: "mode=ro&_pragma=busy_timeout(5000)"}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// Rehome makes a snapshot that of a home in another folder. What was running on the server's
// own machine is then as after a reboot, since no runner writes to this home's spools.
func (s *Store) Rehome(from, to string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, field := range []string{"$.attachments.store", "$.attachments.local"} {
		const move = `UPDATE specs SET spec = json_set(spec, ?1, ?3 || substr(spec ->> ?1, length(?2))) WHERE substr(spec ->> ?1, 1, length(?2)) = ?2`
		if err := s.exec(move, args{field, from + "/", to}); err != nil {
			return err
		}
	}
	return s.exec(`UPDATE allocations SET record = json_set(record, '$.handle.boot', 'restored') WHERE NOT closed AND record ->> 'backend' = 'local'`, nil)
}
