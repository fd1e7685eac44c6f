package store

import (
	"fmt"
	"math"
	"time"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/schedule"
)

// RecentUse is an account's, as fair share counts it.
type RecentUse struct {
	schedule.Account
	schedule.Recent
}

// RecentUses has each account once.
type RecentUses []RecentUse

// ByAccount returns a new map of them.
func (uses RecentUses) ByAccount() map[schedule.Account]schedule.Recent {
	recent := map[schedule.Account]schedule.Recent{}
	for _, r := range uses {
		recent[r.Account] = r.Recent
	}
	return recent
}

const useColumns = `ended, allocation, task, attempt, began, job, owner, name, queue, fleet, cards, cpus, measured, idle, whole_card`

func (s *Store) putUse(u ledger.Use) error {
	return s.exec(`INSERT OR IGNORE INTO uses (`+useColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, args{
		u.To.UnixNano(), u.Allocation, int64(u.Task), int64(u.Attempt), u.From.UnixNano(), int64(u.Job), int64(u.Owner), u.Name, u.Queue, u.Fleet,
		u.Cards, int64(u.CPUs), int64(u.Measured), int64(u.Idle), u.WholeCard,
	})
}

func (s *Store) putRecentUse(r RecentUse) error {
	return s.exec(`INSERT OR REPLACE INTO recent_use (owner, queue, hours, at) VALUES (?, ?, ?, ?)`, args{int64(r.Owner), r.Queue, r.Hours, r.At.UnixNano()})
}

func (s *Store) recentUse() (RecentUses, error) {
	return all(s, `SELECT owner, queue, hours, at FROM recent_use`, nil, func(r *RecentUse) args {
		return args{&r.Owner, &r.Queue, &r.Hours, (*nanos)(&r.At)}
	})
}

// Uses calls each with the uses that have ended and touch a window, a page at a time, so that commits are not held up.
// A zero time is no bound. Each may keep or change its page, and its first error ends the reading.
func (s *Store) Uses(since, until time.Time, each func([]ledger.Use) error) error {
	after, before := args{int64(math.MinInt64), 0, 0, 0}, int64(math.MaxInt64)
	if !since.IsZero() {
		after[0] = since.UnixNano()
	}
	if !until.IsZero() {
		before = until.UnixNano()
	}
	for {
		page, err := s.usesAfter(after, before)
		if err != nil || len(page) == 0 {
			return err
		}
		last := page[len(page)-1]
		if err := each(page); err != nil || len(page) < ScanTasks {
			return err
		}
		after = args{last.To.UnixNano(), last.Allocation, last.Task, last.Attempt}
	}
}

func (s *Store) usesAfter(key args, before int64) ([]ledger.Use, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return all(s, `SELECT `+useColumns+` FROM uses WHERE (ended, allocation, task, attempt) > (?, ?, ?, ?) AND began < ?
		ORDER BY ended, allocation, task, attempt LIMIT ?`, append(key, before, ScanTasks), func(u *ledger.Use) args {
		return args{
			(*nanos)(&u.To), whole(&u.Allocation), whole(&u.Task), whole(&u.Attempt), (*nanos)(&u.From), whole(&u.Job), whole(&u.Owner), &u.Name, &u.Queue, &u.Fleet,
			&u.Cards, whole(&u.CPUs), whole(&u.Measured), whole(&u.Idle), &u.WholeCard,
		}
	})
}

// integer reads an integer column, which database/sql would convert to a named type by way of text.
type integer[T ~int | ~int64] struct{ value *T }

func whole[T ~int | ~int64](value *T) integer[T] { return integer[T]{value} }

func (c integer[T]) Scan(column any) error {
	value, ok := column.(int64)
	if !ok {
		return fmt.Errorf("an integer column holds a %T", column)
	}
	*c.value = T(value)
	return nil
}
