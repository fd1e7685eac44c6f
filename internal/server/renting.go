package server

import (
	"context"
	"log/slog"
	"os"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/kubernetes"
	"github.com/croft/croft/internal/backend/rented"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/provider"
	"github.com/croft/croft/internal/provider/vendors"
	"github.com/croft/croft/internal/rental"
	"github.com/croft/croft/internal/store"
)

// renting is the loop that rents machines, and the backend that runs work on them.
type renting struct {
	loop     *rental.Loop
	machines *rented.Backend
	log      *slog.Logger
}

// openRenting adds the providers' backend to the others. Nothing is called until it runs.
func openRenting(h home.Home, db *store.Store, backends map[string]backend.Backend, log *slog.Logger) (*renting, error) {
	accounts := vendors.New(h.Dir, os.Getenv)
	loop, err := rental.New(db, func(f farm.Fleet) (provider.Provider, error) {
		if f.Backend == farm.CoreWeave {
			return kubernetes.NewPools(h, f), nil
		}
		return accounts.Open(f)
	}, log)
	if err != nil {
		return nil, err
	}
	machines := rented.NewBackend(h, loop)
	machines.Dial = kubernetes.Dial
	for _, name := range farm.Providers {
		backends[name] = machines
	}
	return &renting{loop, machines, log}, nil
}

// run rents until stop is called, which says what is left running.
func (r *renting) run(ctx context.Context, scheduler rental.Scheduler) (stop func()) {
	stopLoop := r.loop.Start(ctx, r.machines, scheduler)
	return func() {
		stopLoop()
		for _, m := range r.loop.Report().Machines {
			r.log.Warn("a rented machine is left running", "name", m.Name, "fleet", m.Fleet, "hourly", m.Hourly, "deadline", m.Deadline, "ends itself", !m.Unattended)
		}
	}
}
