package control

import (
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// burden counts jobs that do not exist against an owner, until the server restarts.
func (r *rig) burden(owner ledger.Owner, jobs int, each unit.Bytes) {
	r.Helper()
	r.must(r.look(r.Context(), func(s *state) {
		for i := range jobs {
			s.backlogs.put(&ledger.Job{Summary: ledger.Summary{ID: job.ID(1_000_000 + i), Owner: owner}}, each)
		}
	}))
}

func TestAnAccountsUnfinishedJobsAreBounded(t *testing.T) {
	spec := portable(1)
	spec.Template = strings.Repeat("x", 10_000)
	for words, c := range map[string]struct {
		jobs int
		each unit.Bytes
	}{
		"4000001 has 100,000 unfinished jobs": {mostUnfinished - 1, 1},
		"one account may have 256 MiB":        {1, mostBacklog - 15_000},
	} {
		t.Run(words, func(t *testing.T) {
			r := newTiered(t, 0, tier{"engine", slots(1, 0)})
			refused := func(what string, err error) {
				t.Helper()
				if !refuse.Is(err) || !strings.Contains(err.Error(), words) {
					t.Fatalf("%s got %v", what, err)
				}
			}
			cancel := func(id job.ID) {
				r.must(r.Cancel(t.Context(), id, nil, true))
				r.ends(id, job.Cancelled)
			}
			last := Submission{Owner: sweeper, Spec: spec, Token: "last"}
			first, err := r.Submit(t.Context(), last)
			r.must(err)
			r.restart()
			r.burden(sweeper, c.jobs, c.each)
			_, err = r.Submit(t.Context(), Submission{Owner: sweeper, Spec: spec})
			refused("one more", err)
			if again, err := r.Submit(t.Context(), last); err != nil || again.ID != first.ID {
				t.Errorf("a repeated submission got job %s, %v", again.ID, err)
			}
			r.queueAs(colleague, spec)
			r.burden(ownAccount, c.jobs+1, c.each)
			r.queueAs(ownAccount, spec)

			cancel(first.ID)
			second := r.queueAs(sweeper, spec)
			_, err = r.Retry(t.Context(), first.ID, job.Change{})
			refused("a retry", err)
			cancel(second)
			_, err = r.Retry(t.Context(), first.ID, job.Change{})
			r.must(err)
			_, err = r.Submit(t.Context(), Submission{Owner: sweeper, Spec: spec})
			refused("one after a retry", err)
		})
	}
}
