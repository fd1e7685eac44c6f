package store

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/rent"
)

func usesOf(t *testing.T, s *Store, since, until time.Time) (uses []ledger.Use) {
	t.Helper()
	must(t, s.Uses(since, until, func(page []ledger.Use) error {
		uses = append(uses, page...)
		return nil
	}))
	return uses
}

func TestUsesComeBackOnceEachAcrossPages(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "croft.db"), false)
	defer func() { must(t, s.Close()) }()
	var c Changes
	for task := range ScanTasks + 1 { // all end at once
		c.Uses = append(c.Uses, ledger.Use{
			UseID: ledger.UseID{Allocation: 1, Task: task, Attempt: 2}, Job: 3, Owner: 4, Name: "n", Queue: "q", Fleet: "f", From: epoch, To: epoch.Add(time.Hour),
			Cards: 0.5, CPUs: 6, Readings: ledger.Readings{Measured: 8, Idle: 7, WholeCard: true},
		})
	}
	must(t, s.Commit(c))
	got := usesOf(t, s, epoch.Add(time.Minute), epoch.Add(2*time.Minute))
	if len(got) != len(c.Uses) || !cmp.Equal(got[ScanTasks], c.Uses[ScanTasks]) {
		t.Errorf("got %d uses, the last %+v", len(got), got[len(got)-1])
	}
	if len(usesOf(t, s, time.Time{}, epoch))+len(usesOf(t, s, epoch.Add(2*time.Hour), time.Time{})) > 0 {
		t.Error("some came back for a window that they do not touch")
	}
}

func TestOlderJobsAndChargesAreEnteredOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "croft.db")
	s, c := open(t, path, false), submission(4)
	c.Allocations = []*ledger.Allocation{{ID: 1, Job: 4, Owner: 1000, Opened: epoch, Closed: epoch.Add(time.Hour), Placement: place.Placement{Cards: make([]place.Hold, 2)}}}
	c.rentals = []*rent.Rental{{Name: "r", Charges: []rent.Charge{{Job: 4, USD: 5}}}}
	must(t, s.Commit(c))
	must(t, s.exec(`INSERT INTO unaccounted (upto) VALUES (4)`, nil))
	for _, removed := range [][]job.ID{nil, {4}, nil} {
		must(t, s.Close())
		s = open(t, path, false)
		must(t, s.Commit(Changes{Removed: removed}))
		state, err := s.Load()
		must(t, err)
		_, rentals, err := s.Rentals()
		must(t, err)
		uses, recent := usesOf(t, s, time.Time{}, time.Time{}), state.Recent[0]
		if len(uses) != 1 || uses[0].Cards != 2 || recent.Owner != 1000 || recent.Hours < 1.9 || recent.Hours > 2 || rentals[0].Charges[0].Whose != (rent.Whose{Owner: 1000, JobName: "n"}) {
			t.Errorf("%+v, %+v, %+v", uses, recent, rentals[0].Charges)
		}
	}
	must(t, s.Close())
}
