package report

import (
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// Key is something to group by.
type Key string

// The keys.
const (
	Person Key = "person"
	Queue  Key = "queue"
	Fleet  Key = "fleet"
	Job    Key = "job"
)

// Keys are all of them.
var Keys = []Key{Person, Queue, Fleet, Job}

// ParseKeys reads keys that are joined by commas, in any letter case. Its error is a refusal.
func ParseKeys(text string) (keys []Key, err error) {
	known := []string{string(Person), string(Queue), string(Fleet), string(Job)}
	for word := range strings.SplitSeq(strings.ToLower(text), ",") {
		if word = strings.TrimSpace(word); word == "user" || word == "owner" {
			word = string(Person)
		}
		if !slices.Contains(known, word) {
			return nil, refuse.Errorf("a report cannot be by %.64q%s", word, refuse.Hint(word, known))
		}
		if !slices.Contains(keys, Key(word)) {
			keys = append(keys, Key(word))
		}
	}
	return keys, nil
}

// Query is what to report on. What is zero is no bound.
type Query struct {
	Since, Until time.Time
	By           []Key
	// User is an account's name or number.
	User, Queue, Fleet string
	// Limit bounds the Rows.
	Limit int
}

// Validate refuses a query that asks about no time at all.
func (q Query) Validate(now time.Time) error {
	switch {
	case q.Since.After(now):
		return refuse.Errorf("--since is %s, which is yet to come", q.Since.Format(time.RFC3339))
	case !q.Until.IsZero() && !q.Since.Before(q.Until):
		return refuse.Errorf("--until is not after --since; a day alone means its start, so for one day give the next as --until")
	case q.Limit < 0:
		return refuse.Errorf("--limit cannot be negative")
	}
	return nil
}

var layouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly, "2006-01"}

// ParseTime reads a moment, in now's zone unless it gives another: now, today, yesterday, a date or
// a month (each its start), a date and time, a time of day (the last there was), or how long ago. Its error is a refusal.
func ParseTime(text string, now time.Time) (time.Time, error) {
	word := strings.ToUpper(strings.TrimSpace(text))
	year, month, day := now.Date()
	switch word {
	case "NOW":
		return now, nil
	case "TODAY":
		return time.Date(year, month, day, 0, 0, 0, 0, now.Location()), nil
	case "YESTERDAY":
		return time.Date(year, month, day-1, 0, 0, 0, 0, now.Location()), nil
	}
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, word, now.Location()); err == nil && t.Year() >= 1970 && t.Year() < 2200 {
			return t, nil
		}
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if clock, err := time.Parse(layout, word); err == nil {
			t := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
			return t, nil
		}
	}
	// A bare number could be a year, and 25:00 was meant for a clock.
	ago := strings.TrimSuffix(strings.ToLower(word), " ago")
	if d, err := unit.ParseDuration(ago); err == nil && strings.ContainsAny(ago, "dhmsw") && now.Add(-d.Std()).Year() >= 1970 {
		return now.Add(-d.Std()), nil
	}
	return time.Time{}, refuse.Errorf("%.64q is not a time; write today, yesterday, 7d, 09:30, %s or %[2]sT09:30", text, now.Format(time.DateOnly))
}
