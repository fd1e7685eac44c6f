package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backup"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/deputy"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/provider"
	"github.com/croft/croft/internal/rental"
	"github.com/croft/croft/internal/store"
	"github.com/croft/croft/internal/token"
)

// serveBackup answers questions of a backup. It has no real backend, provider or chore, and never takes the shared socket.
func serveBackup(ctx context.Context, h home.Home, hostname string, opts Options) (err error) {
	if opts.Sharing != nil {
		return backup.Refusal()
	}
	label, err := backup.ReadLabel(h.Dir)
	if err != nil {
		return err
	}
	db, err := store.Open(ctx, h.Database(), h.Network)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close(), h.ReleaseHost()) }()
	costs, err := rental.New(db, func(farm.Fleet) (provider.Provider, error) { return nil, backup.Refusal() }, opts.Log)
	if err != nil {
		return err
	}
	deputies := deputy.NewPool(&deputy.Desk{Home: h}, deputy.Config{Log: opts.Log})
	defer deputies.Close()
	backends := map[string]backend.Backend{}
	for _, name := range append([]string{farm.Local, farm.SSH, farm.Slurm, farm.Kubernetes, farm.Deadline}, farm.Providers...) {
		backends[name] = backup.Shelf{Home: h, Account: label.Account, Others: deputies.Backend(farm.Local)}
	}
	controller, err := control.Inspect(db, backends, costs, opts.Log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, controller.Stop()) }()
	self := api.Server{PID: os.Getpid(), Version: Version(), Build: Build(), Host: hostname, Home: h.Dir, StartedAt: time.Now()}
	return answer(ctx, h, api.Config{Controller: controller, Self: self, Deputies: deputies, Tokens: token.NewRing(db), Limits: opts.Limits, Inert: true}, opts)
}

// Serves reports whether a folder is a home of this user's whose server answers.
func Serves(ctx context.Context, dir string) bool {
	if _, err := os.Stat(home.Home{Dir: dir}.Database()); err != nil {
		return false
	}
	h, err := home.Open(dir)
	if err != nil {
		return false
	}
	conn, err := Dial(ctx, h)
	return err == nil && conn.Close() == nil
}

// shelfOf returns all the backends of a deputy whose home is in a backup, and nil for any other.
func shelfOf(h home.Home) map[string]backend.Backend {
	if !backup.Is(filepath.Dir(filepath.Dir(h.Dir))) {
		return nil
	}
	return map[string]backend.Backend{farm.Local: backup.Shelf{Home: h, Account: ledger.Owner(os.Geteuid())}}
}
