package store

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
)

// teamFormat is the first in which jobs may belong to other accounts than the server's.
const teamFormat = 5

// inherited are the statements that give all jobs to the account ?1. That of the jobs is last, since it is what shows the need.
var inherited = []string{
	`UPDATE allocations SET owner = ?1, record = json_set(record, '$.owner', ?1) WHERE owner != ?1`,
	`UPDATE jobs SET owner = ?1, summary = json_set(summary, '$.owner', ?1) WHERE owner != ?1`,
}

// inheritedByTeams is the same for the tables of teamFormat. Secrets are sealed to their owner, and tokens name one.
var inheritedByTeams = []string{
	`UPDATE uses SET owner = ?1 WHERE owner != ?1`,
	`UPDATE OR REPLACE recent_use SET owner = ?1 WHERE owner != ?1`,
	`UPDATE deliveries SET owner = ?1 WHERE owner != ?1`,
}

type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// inherit can be cut short and repeated.
func inherit(ctx context.Context, db querier, statements ...[]string) error {
	var needed bool
	if err := db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM jobs WHERE owner != ?)`, os.Geteuid()).Scan(&needed); err != nil || !needed {
		return err
	}
	for _, statement := range slices.Concat(statements...) {
		if _, err := db.ExecContext(ctx, statement, os.Geteuid()); err != nil {
			return fmt.Errorf("taking over the jobs of another user id: %w", err)
		}
	}
	return nil
}

// Inherit makes every job this account's, in a home that has changed hands, as by a move to another machine.
// It is not for root's server, where another id is a colleague's.
func (s *Store) Inherit(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return inherit(ctx, s.conn, inheritedByTeams, inherited)
}
