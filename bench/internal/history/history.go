// Package history gives a home a past.
package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/store"
)

// Fill stores finished jobs, named train-1 and so on, through the code that the server
// records them with, since running 100,000 would take most of an hour.
func Fill(dir string, jobs job.ID) (err error) {
	h, err := home.Open(dir)
	if err != nil {
		return err
	}
	db, err := store.Open(context.Background(), h.Database(), h.Network)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	var changes store.Changes
	for id := job.ID(1); id <= jobs; id++ {
		if err := finishJob(id, &changes); err != nil {
			return err
		}
		if id%1000 == 0 || id == jobs {
			if err := db.Commit(changes); err != nil {
				return err
			}
			changes = store.Changes{}
		}
	}
	return nil
}

func finishJob(id job.ID, changes *store.Changes) error {
	now := time.Now()
	spec := job.Spec{Name: fmt.Sprint("train-", id), Steps: []job.Step{{Name: "run", Action: job.Command([]string{"python", "train.py"})}}}
	j := ledger.New(id, ledger.Owner(os.Geteuid()), spec, nil, now)
	a := &ledger.Allocation{ID: int64(id), Fleet: "here", Backend: "local"}
	j.Open(a, false, now)
	if _, err := j.Record(a, lease.Event{Start: &lease.Start{Attempt: 1, At: now}}); err != nil {
		return err
	}
	attempt, err := j.Record(a, lease.Event{End: &lease.End{At: now, Outcome: lease.Outcome{State: job.Succeeded, ExitCode: new(0)}}})
	if err != nil {
		return err
	}
	j.Close(a, nil, now)
	j.Settle(now)
	changes.Jobs, changes.Submissions = append(changes.Jobs, j), append(changes.Submissions, store.Submission{Job: j, Token: spec.Name})
	changes.Allocations, changes.Released = append(changes.Allocations, a), append(changes.Released, a.ID)
	changes.Attempts = append(changes.Attempts, *attempt)
	return nil
}
