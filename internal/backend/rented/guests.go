package rented

import (
	"context"
	"encoding/json"
	"fmt"
	"net"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/terminal"
)

// Deputies makes each call as the owner that it is for, on the Backend or on a deputy's Lodger.
type Deputies interface {
	backend.Backend
	backend.Terminals
	backend.Deputed
}

// Shared is the backend as the loop of a server with deputies uses it. The server keeps the keys and
// the connections. A guest's files are for their deputy alone, whose calls it relays to the machine.
type Shared struct {
	Deputies
	Machines *Backend
	// Line connects to Lodger.Line in an owner's deputy.
	Line func(ctx context.Context, owner ledger.Owner, machine string) (net.Conn, error)
}

// lodge returns a Ref as its owner's backend needs it. For a guest's it sees that the deputy has a line to the machine.
func (s Shared) lodge(ctx context.Context, ref backend.Ref) (backend.Ref, error) {
	if ref.Owner == s.Own() {
		return ref, nil
	}
	w, err := s.Machines.worker(ref)
	if err != nil {
		return ref, err
	}
	if ref.Handle, err = json.Marshal(handle{w.Name, w.Gone}); err != nil || w.Gone != nil {
		return ref, err
	}
	if w.Tenant == nil || *w.Tenant != ref.Owner {
		return ref, fmt.Errorf("%s is not kept for the job's owner", w.Name)
	}
	return ref, s.Machines.machine(w).keepLine(ctx, func() (net.Conn, error) { return s.Line(ctx, ref.Owner, w.Name) })
}

// keepLine relays a deputy's calls until it or the machine has gone.
func (m *machine) keepLine(ctx context.Context, dial func() (net.Conn, error)) error {
	select {
	case m.lining <- struct{}{}:
		defer func() { <-m.lining }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.relaying.Load() {
		return nil
	}
	conn, err := dial()
	if err != nil {
		return err
	}
	m.relaying.Store(true)
	go func() {
		m.Relay(conn)
		m.relaying.Store(false)
	}()
	return nil
}

// Start implements backend.Backend.
func (s Shared) Start(ctx context.Context, launch backend.Launch) (err error) {
	if launch.Owner != s.Own() {
		var w rent.Worker
		if launch, w, err = s.Machines.ready(ctx, launch); err != nil || w.Gone != nil {
			return err
		}
	}
	if launch.Ref, err = s.lodge(ctx, launch.Ref); err != nil {
		return err
	}
	return s.Deputies.Start(ctx, launch)
}

// Send implements backend.Backend.
func (s Shared) Send(ctx context.Context, ref backend.Ref, orders []lease.Order) error {
	ref, err := s.lodge(ctx, ref)
	if err != nil {
		return err
	}
	return s.Deputies.Send(ctx, ref, orders)
}

// Watch implements backend.Backend.
func (s Shared) Watch(ctx context.Context, ref backend.Ref, cursor int64) (backend.Report, error) {
	ref, err := s.lodge(ctx, ref)
	if err != nil {
		return backend.Report{}, err
	}
	return s.Deputies.Watch(ctx, ref, cursor)
}

// Logs implements backend.Backend.
func (s Shared) Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	ref, _ = s.lodge(ctx, ref) // with no line, the deputy reads its copy
	return s.Deputies.Logs(ctx, ref, r, each)
}

// Release implements backend.Backend.
func (s Shared) Release(ctx context.Context, ref backend.Ref) error {
	ref, err := s.lodge(ctx, ref)
	if err != nil {
		return err
	}
	return s.Deputies.Release(ctx, ref)
}

// Remove implements backend.Backend.
func (s Shared) Remove(ctx context.Context, id job.ID, refs []backend.Ref) error {
	lodged := make([]backend.Ref, len(refs))
	for i, ref := range refs {
		lodged[i], _ = s.lodge(ctx, ref) // with no line, the deputy removes its copies
	}
	return s.Deputies.Remove(ctx, id, lodged)
}

// Terminal implements backend.Terminals.
func (s Shared) Terminal(ctx context.Context, ref backend.Ref, ask terminal.Ask) (terminal.Reply, error) {
	ref, err := s.lodge(ctx, ref)
	if err != nil {
		return terminal.Reply{}, err
	}
	return s.Deputies.Terminal(ctx, ref, ask)
}
