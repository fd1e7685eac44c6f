package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
)

func TestOnlyInheritingChangesWhoseAJobIs(t *testing.T) {
	path, other := filepath.Join(t.TempDir(), "croft.db"), ledger.Owner(os.Geteuid()+1)
	spec := job.Spec{Name: "theirs", Steps: []job.Step{{Name: "run", Action: job.Command([]string{"true"})}}}
	j := ledger.New(1, other, spec, nil, time.Now())
	j.Settle(time.Now())
	for i, step := range []struct {
		do   func(*Store) error
		want ledger.Owner
	}{
		{func(s *Store) error {
			return s.Commit(Changes{Jobs: []*ledger.Job{j}, Submissions: []Submission{{Job: j}}})
		}, other},
		{func(*Store) error { return nil }, other},
		{func(s *Store) error { return s.Inherit(t.Context()) }, other - 1},
	} {
		s, err := Open(t.Context(), path, false)
		if err != nil {
			t.Fatal(err)
		}
		stepErr := step.do(s)
		got, err := s.Summary(1)
		if err := errors.Join(stepErr, err, s.Close()); err != nil || got.Owner != step.want {
			t.Errorf("step %d: the job is %d's, want %d's; %v", i, got.Owner, step.want, err)
		}
	}
}
