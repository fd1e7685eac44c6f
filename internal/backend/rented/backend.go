// Package rented is the backend for machines that the rental loop has ordered. They
// are reached as SSH hosts are, but with keys of croft's own, and they end: by
// a deadline, by their own doing once their work is safe, or without warning.
package rented

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/rental"
)

// Backend serves the fleets of every provider.
type Backend struct {
	// Dial starts a shell on a machine whose login has a scheme, and so is not for SSH. Set it before use.
	Dial func(ctx context.Context, login string) (remote.Shell, error)

	allocations
	roster rental.Roster

	mu       sync.Mutex
	machines map[string]*machine
	closed   bool
}

var (
	_ backend.Backend = (*Backend)(nil)
	_ rental.Access   = (*Backend)(nil)
)

// NewBackend connects to nothing, and does not call the roster, until it is used.
func NewBackend(h home.Home, roster rental.Roster) *Backend {
	b := &Backend{roster: roster, machines: map[string]*machine{}}
	b.allocations = allocations{home: h, reach: b.reach}
	return b
}

// worker finds an allocation's machine. One that the roster lacks is not thereby proven gone.
func (b *Backend) worker(ref backend.Ref) (rent.Worker, error) {
	h, err := handleOf(ref)
	if err != nil {
		return rent.Worker{}, err
	}
	w, ok := b.roster.Worker(h.Machine)
	if !ok {
		return w, fmt.Errorf("there is no record of renting %s", h.Machine)
	}
	return w, nil
}

func (b *Backend) reach(ref backend.Ref) (*remote.Link, *rent.Gone, error) {
	w, err := b.worker(ref)
	if err != nil || w.Gone != nil {
		return nil, w.Gone, err
	}
	return b.machine(w).Link, nil, nil
}

// Start implements backend.Backend.
func (b *Backend) Start(ctx context.Context, launch backend.Launch) error {
	launch, w, err := b.ready(ctx, launch)
	if err != nil || w.Gone != nil {
		return err
	}
	return b.machine(w).Start(ctx, launch)
}

// ready fits a launch to its machine, and has that expect it, unless it has gone. It touches none of the job's files.
func (b *Backend) ready(ctx context.Context, launch backend.Launch) (backend.Launch, rent.Worker, error) {
	w, err := b.worker(launch.Ref)
	if err != nil || w.Gone != nil {
		return launch, w, err
	}
	if w.Tenant != nil && *w.Tenant != launch.Owner {
		return launch, w, fmt.Errorf("%s has served another account", w.Name)
	}
	if c := launch.Spec.Steps[launch.Step].Container; c != nil && w.Container {
		if w.Image != c.Image {
			return launch, w, fmt.Errorf("%s is a container that was not made from the image %s", w.Name, c.Image)
		}
		launch.Spec.Steps = slices.Clone(launch.Spec.Steps)
		launch.Spec.Steps[launch.Step].Container = nil
	}
	launch.Rental = b.rentalOf(w)
	launch.Rental.Checkpoint = launch.Spec.Rent.Checkpoint
	_, err = b.machine(w).Attend(ctx, dutyOf(w))
	return launch, w, err
}
