package store

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
)

func TestSearchCrossesItsWindows(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "db"), false)
	names := map[job.ID]string{1: "Train", 2: "a_b", 3: "axb", scanJobs: "100%", scanJobs + 1: `back\slash`, 2 * scanJobs: "retrain", 3 * scanJobs: "eval"}
	for id, name := range names {
		changes := submission(id)
		j := changes.Jobs[0]
		if j.Name, j.Owner = name, ledger.Owner(id%2); id%3 == 0 {
			j.State, j.Ended = job.Failed, time.Now()
		}
		must(t, s.Commit(changes))
	}
	for _, c := range []struct {
		Wanted
		limit int
		want  []job.ID
	}{
		{Wanted{}, 9, []job.ID{15000, 10000, 5001, 5000, 3, 2, 1}},
		{Wanted{Before: 10000}, 3, []job.ID{5001, 5000, 3}},
		{Wanted{Text: "TRAIN"}, 9, []job.ID{10000, 1}},
		{Wanted{Text: "_"}, 9, []job.ID{2}},
		{Wanted{Text: "%"}, 9, []job.ID{5000}},
		{Wanted{Text: `\`}, 9, []job.ID{5001}},
		{Wanted{Text: "3"}, 9, []job.ID{3}},
		{Wanted{Text: "' OR 1 --"}, 9, nil},
		{Wanted{State: job.Failed}, 9, []job.ID{15000, 5001, 3}},
		{Wanted{State: job.Queued, Owner: new(ledger.Owner(0))}, 9, []job.ID{10000, 5000, 2}},
	} {
		found, err := s.Search(t.Context(), c.Wanted, c.limit)
		must(t, err)
		var ids []job.ID
		for _, j := range found {
			ids = append(ids, j.ID)
		}
		if !slices.Equal(ids, c.want) {
			t.Errorf("%+v: found %v, want %v", c.Wanted, ids, c.want)
		}
	}
	if owners, err := s.Owners(); err != nil || !slices.Equal(owners, []ledger.Owner{0, 1}) {
		t.Errorf("the owners are %v: %v", owners, err)
	}
}

func TestExtentReadsBothEndsOfASpan(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "db"), false)
	changes := submission(1)
	for task := range 10 * edgeAttempts {
		changes.Attempts = append(changes.Attempts, ledger.Attempt{Job: 1, Task: task, Number: 1, Started: time.Unix(int64(1000+task), 0), Ended: time.Unix(int64(1005+task), 0)})
	}
	must(t, s.Commit(changes))
	if started, ended, err := s.Extent(1, ledger.Span{From: 10, To: 400}); err != nil || started.Unix() != 1010 || ended.Unix() != 1404 {
		t.Errorf("it ran from %d to %d: %v", started.Unix(), ended.Unix(), err)
	}
	if started, _, err := s.Extent(1, ledger.Span{From: 900, To: 1000}); err != nil || !started.IsZero() {
		t.Errorf("tasks that never ran started at %v: %v", started, err)
	}
}
