package backup

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/runner/spool"
)

// Shelf stands for every backend in a backup. It reads the logs that are there, and reaches nothing else.
type Shelf struct {
	Home home.Home
	// Account is whose home it was, and Others reaches the shelves of other accounts' deputies.
	Account ledger.Owner
	Others  backend.Backend
}

var _ backend.Backend = Shelf{}

// Refusal is the error for a change to a backup.
func Refusal() error { return refuse.Errorf("%s", Inert) }

// Traits implements backend.Backend.
func (Shelf) Traits() backend.Traits { return backend.Traits{} }

// Survey implements backend.Backend.
func (Shelf) Survey(context.Context, farm.Fleet, time.Time) (backend.Survey, error) {
	return backend.Survey{Fixed: true, Warnings: []string{Inert}}, nil
}

// Name implements backend.Backend.
func (Shelf) Name(farm.Fleet, string) (string, json.RawMessage) { return "", nil }

// Admit implements backend.Backend.
func (Shelf) Admit(context.Context, farm.Fleet, *job.Spec) error { return Refusal() }

// Start implements backend.Backend.
func (Shelf) Start(context.Context, backend.Launch) error { return Refusal() }

// Send implements backend.Backend.
func (Shelf) Send(context.Context, backend.Ref, []lease.Order) error { return Refusal() }

// Watch implements backend.Backend.
func (Shelf) Watch(context.Context, backend.Ref, int64) (backend.Report, error) {
	return backend.Report{}, Refusal()
}

// Release implements backend.Backend.
func (Shelf) Release(context.Context, backend.Ref) error { return Refusal() }

// Remove implements backend.Backend.
func (Shelf) Remove(context.Context, job.ID, []backend.Ref) error { return Refusal() }

// Logs implements backend.Backend. Root reads another account's through their deputy, as ever.
func (s Shelf) Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	switch {
	case ref.Owner == s.Account:
		return readLog(s.Home.Dir, ref, r, each)
	case os.Geteuid() != 0:
		return readLog(s.Home.Of(int(ref.Owner)), ref, r, each)
	}
	return s.Others.Logs(ctx, ref, r, each)
}

func readLog(dir string, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	for _, folder := range []spool.Dir{
		remote.MirrorOf(filepath.Join(dir, "spool"), ref).Spool(),
		remote.MirrorOf(filepath.Join(dir, "remote"), ref).Spool(),
		spool.Dir(filepath.Join(dir, "deadline", ref.Key)),
	} {
		if _, err := os.Stat(folder.LogFile()); err == nil {
			return folder.ReadLog(r.From, r.To, r.Last, each)
		}
	}
	return nil
}
