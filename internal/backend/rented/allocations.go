package rented

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/home"
)

// allocations is the part of the backend that is the same in the server and in a deputy.
type allocations struct {
	home home.Home
	// reach gives one of: the link to an allocation's machine, why that has gone, or an error.
	reach func(backend.Ref) (*remote.Link, *rent.Gone, error)
}

type handle struct {
	Machine string `json:"machine"`
	// Gone is only for a Lodger, and is never stored.
	Gone *rent.Gone `json:"gone,omitempty"`
}

func handleOf(ref backend.Ref) (h handle, err error) {
	if err := json.Unmarshal(ref.Handle, &h); err != nil {
		return h, fmt.Errorf("reading the handle of allocation %d: %w", ref.ID, err)
	}
	return h, nil
}

func (a allocations) mirrors() string { return filepath.Join(a.home.Dir, "remote") }

func (a allocations) mirror(ref backend.Ref) remote.Mirror { return remote.MirrorOf(a.mirrors(), ref) }

// Traits implements backend.Backend.
func (allocations) Traits() backend.Traits { return backend.Traits{} }

// Admit implements backend.Backend. What can be rented is for the rental loop to judge.
func (allocations) Admit(context.Context, farm.Fleet, *job.Spec) error { return nil }

// Name implements backend.Backend.
func (allocations) Name(_ farm.Fleet, worker string) (string, json.RawMessage) {
	data, _ := json.Marshal(handle{Machine: worker}) // a plain string cannot fail
	return backend.NewKey(), data
}

// Send implements backend.Backend.
func (a allocations) Send(ctx context.Context, ref backend.Ref, orders []lease.Order) error {
	link, _, err := a.reach(ref)
	if link == nil {
		return err
	}
	return link.Send(ctx, ref, orders)
}

// Watch implements backend.Backend. Only the roster can say that a machine has gone.
func (a allocations) Watch(ctx context.Context, ref backend.Ref, cursor int64) (backend.Report, error) {
	link, gone, err := a.reach(ref)
	if err != nil {
		return backend.Report{}, err
	}
	if link != nil {
		report, err := link.Watch(ctx, ref, cursor)
		if _, gone, _ = a.reach(ref); err == nil || gone == nil {
			return report, err
		}
	}
	return a.mirror(ref).Salvage(ctx, cursor, ledger.Death{
		Message: gone.Why, Cause: gone.Cause, Requeue: gone.Cause == job.Preempted, Resume: gone.Cause == job.Lost,
	})
}

// Logs implements backend.Backend.
func (a allocations) Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	if link, _, _ := a.reach(ref); link != nil {
		return link.Logs(ctx, ref, r, each)
	}
	return a.mirror(ref).Spool().ReadLog(r.From, r.To, r.Last, each)
}

// Release implements backend.Backend.
func (a allocations) Release(ctx context.Context, ref backend.Ref) error {
	if link, _, _ := a.reach(ref); link != nil {
		return link.Release(ctx, ref)
	}
	return a.mirror(ref).Release(ctx)
}

// Remove implements backend.Backend.
func (a allocations) Remove(ctx context.Context, id job.ID, refs []backend.Ref) error {
	byMachine := map[string][]backend.Ref{}
	for _, ref := range refs {
		byMachine[string(ref.Handle)] = append(byMachine[string(ref.Handle)], ref)
	}
	var errs []error
	for _, refs := range byMachine {
		if link, _, _ := a.reach(refs[0]); link != nil {
			errs = append(errs, link.Remove(ctx, id, refs))
			continue
		}
		for _, ref := range refs {
			errs = append(errs, a.mirror(ref).Remove(ctx))
		}
	}
	return errors.Join(errs...)
}
