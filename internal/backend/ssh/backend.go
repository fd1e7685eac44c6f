package ssh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
)

// Backend runs allocations on hosts, each of which has an agent that serves the local backend.
type Backend struct{ logins *Logins }

var (
	_ backend.Backend  = Backend{}
	_ backend.Examiner = Backend{}
)

// NewBackend returns the backend for SSH fleets.
func NewBackend(logins *Logins) Backend { return Backend{logins} }

func (b Backend) link(t Target) (*remote.Link, error) { return b.logins.Link(t, farm.Local, "") }

// with calls f with the link to an allocation's host.
func (b Backend) with(ref backend.Ref, f func(*remote.Link) error) error {
	var t Target
	if err := json.Unmarshal(ref.Handle, &t); err != nil {
		return fmt.Errorf("reading the handle of allocation %d: %w", ref.ID, err)
	}
	link, err := b.link(t)
	if err != nil {
		return err
	}
	return f(link)
}

// Traits implements backend.Backend.
func (Backend) Traits() backend.Traits { return backend.Traits{Logins: true} }

// Admit implements backend.Backend. Surveys say all that is known of a host.
func (Backend) Admit(context.Context, farm.Fleet, *job.Spec) error { return nil }

// Name implements backend.Backend.
func (Backend) Name(fleet farm.Fleet, worker string) (string, json.RawMessage) {
	handle, _ := json.Marshal(TargetOf(fleet, worker)) // plain strings cannot fail
	return backend.NewKey(), handle
}

// Start implements backend.Backend.
func (b Backend) Start(ctx context.Context, launch backend.Launch) error {
	return b.with(launch.Ref, func(l *remote.Link) error { return l.Start(ctx, launch) })
}

// Send implements backend.Backend.
func (b Backend) Send(ctx context.Context, ref backend.Ref, orders []lease.Order) error {
	return b.with(ref, func(l *remote.Link) error { return l.Send(ctx, ref, orders) })
}

// Watch implements backend.Backend.
func (b Backend) Watch(ctx context.Context, ref backend.Ref, cursor int64) (report backend.Report, err error) {
	err = b.with(ref, func(l *remote.Link) (err error) {
		report, err = l.Watch(ctx, ref, cursor)
		return err
	})
	return report, err
}

// Logs implements backend.Backend.
func (b Backend) Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	return b.with(ref, func(l *remote.Link) error { return l.Logs(ctx, ref, r, each) })
}

// Release implements backend.Backend.
func (b Backend) Release(ctx context.Context, ref backend.Ref) error {
	return b.with(ref, func(l *remote.Link) error { return l.Release(ctx, ref) })
}

// Remove implements backend.Backend.
func (b Backend) Remove(ctx context.Context, id job.ID, refs []backend.Ref) error {
	byHost := map[string][]backend.Ref{}
	for _, ref := range refs {
		byHost[string(ref.Handle)] = append(byHost[string(ref.Handle)], ref)
	}
	var errs []error
	for _, refs := range byHost {
		errs = append(errs, b.with(refs[0], func(l *remote.Link) error { return l.Remove(ctx, id, refs) }))
	}
	return errors.Join(errs...)
}
