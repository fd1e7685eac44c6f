package main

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

const storedJobs = 100_000

func (b *bench) scale() {
	b.fail(fillHistory(b.home("history")))
	empty, queued, history := b.farm("empty"), b.farm("queued"), b.farm("history")
	defer empty.close()
	defer queued.close()
	defer history.close()
	queued.run("submit", "--gpu", "1", "--each", million, "--", "/bin/true")

	// Listings go first, while the empty farm has one job to list.
	singles := b.rounds * singlesPerRound
	for _, m := range []struct {
		name  string
		times []time.Duration
	}{
		{"ls", medians(singles, empty.ls, queued.ls, history.ls)},
		{"ls --json", medians(singles, empty.lsJSON, queued.lsJSON, history.lsJSON)},
		{"2,000 × /bin/true", medians(b.rounds, empty.batch, queued.batch, history.batch)},
		{"one trivial run", medians(singles, empty.one, queued.one, history.one)},
	} {
		b.ratio(m.name+", 1,000,000 tasks queued", m.times[1], "none", m.times[0], 1.5)
		b.ratio(m.name+", 100,000 jobs stored", m.times[2], "none", m.times[0], 1.5)
	}
	submits := medians(singles,
		func() { empty.run("submit", "--gpu", "1", "--each", million, "--", "/bin/true") },
		func() { empty.run("submit", "--gpu", "1", "--", "/bin/true") })
	b.ratio("submitting 1,000,000 tasks", submits[0], "one task", submits[1], 2)
}

// fillHistory stores finished jobs through the code that the server records them
// with, since running so many would take most of an hour.
func fillHistory(dir string) (err error) {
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
	for id := job.ID(1); id <= storedJobs; id++ {
		if err := finishJob(id, &changes); err != nil {
			return err
		}
		if id%1000 == 0 {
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
