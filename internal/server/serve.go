// Package server puts the store, the loop and the API together as one process
// for a home, and starts that process when a command needs it.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/backup"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/store"
	"github.com/croft/croft/internal/token"
	"github.com/croft/croft/internal/web"
)

const (
	// handOverTime is how long a server that no longer answers may take to let go of its home.
	handOverTime = 15 * time.Second
	lockPoll     = 5 * time.Millisecond
	// checkEvery is how often the server looks whether its socket or home has been deleted.
	checkEvery = 5 * time.Second
	// drainTime is how long requests under way get to finish at shutdown.
	drainTime = time.Second
)

// ErrRunning means that the home has a server already.
var ErrRunning = errors.New("a server is already running")

// Options configure Serve.
type Options struct {
	Log *slog.Logger
	// TakeOver serves a network home that another host has claimed.
	TakeOver bool
	// Ready is called once the server accepts connections.
	Ready func()
	// Sharing serves every account, from now on. If it is nil, Serve sets it for a home that was shared before.
	Sharing *home.Sharing
	Network Network
	Limits  api.Limits
}

// Serve runs the server until ctx ends or it is told to shut down. Running tasks are left alone.
func Serve(ctx context.Context, h home.Home, opts Options) (err error) {
	if h.Guest {
		return refuse.Errorf("%s is the home of a shared server, which only root can start", h.Dir)
	}
	syscall.Umask(0o077)
	keepDescriptors()
	lock, err := lockHome(ctx, h)
	if err != nil {
		return err
	}
	defer lock.Release()
	// Holding the folder keeps its inode, which names a socket outside it, from being reused.
	if err := os.Chdir(h.Dir); err != nil {
		return err
	}
	mode, err := proctree.ParseMode(os.Getenv("CROFT_CGROUPS"))
	if err != nil {
		return refuse.Errorf("CROFT_CGROUPS: %w", err)
	}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	if err := h.ClaimHost(hostname, opts.TakeOver); err != nil {
		return err
	}
	if backup.Is(h.Dir) {
		return serveBackup(ctx, h, hostname, opts)
	}
	if opts.Sharing, err = share(h, opts.Sharing); err != nil {
		return err
	}
	db, err := store.Open(ctx, h.Database(), h.Network)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeHome(h, db)) }()
	if os.Geteuid() != 0 {
		if err := db.Inherit(ctx); err != nil {
			return err
		}
	}

	site := proctree.Detect(mode)
	backends, closeBackends := openBackends(h, site)
	defer closeBackends()
	renting, err := openRenting(h, db, backends, opts.Log)
	if err != nil {
		return err
	}
	defer renting.machines.Close()
	deputies, backends := openDeputies(h, backends, site, opts.Log)
	defer deputies.Close()
	controller, err := control.StartRenting(db, backends, renting.loop, opts.Log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, controller.Stop()) }()
	defer renting.run(ctx, controller)()
	ctx, stop := context.WithCancel(ctx)
	var chores sync.WaitGroup
	chores.Go(func() { keepFreeing(ctx, h, deputies, db, controller, opts.Log) })
	chores.Go(func() { keepBudgeting(ctx, controller, opts.Log) })
	chores.Go(func() { keepNotifying(ctx, deputies, db, controller, opts.Log) })
	defer chores.Wait()
	defer stop()
	self := api.Server{PID: os.Getpid(), Version: Version(), Build: Build(), Host: hostname, Home: h.Dir, StartedAt: time.Now()}
	return answer(ctx, h, api.Config{Controller: controller, Self: self, Deputies: deputies, Tokens: token.NewRing(db), Limits: opts.Limits, Backups: backup.NewSource(h, db, deputies)}, opts)
}

func lockHome(ctx context.Context, h home.Home) (*home.Lock, error) {
	for deadline := time.Now().Add(handOverTime); ; time.Sleep(lockPoll) {
		if lock, err := h.TryLock(home.Serving); lock != nil || err != nil {
			return lock, err
		}
		if conn, err := Dial(ctx, h); err == nil {
			return nil, errors.Join(fmt.Errorf("%w for %s; `croft shutdown` stops it", ErrRunning, h.Dir), conn.Close())
		}
		if time.Now().After(deadline) || ctx.Err() != nil {
			return nil, fmt.Errorf("a server holds %s but does not answer at %s; see %s", h.Dir, h.Socket, h.Log())
		}
	}
}

// closeHome lets another host serve the home, unless tasks are still running on this one.
func closeHome(h home.Home, db *store.Store) error {
	busy, err := db.HasAllocations()
	if err = errors.Join(err, db.Close()); err != nil || busy {
		return err
	}
	return h.ReleaseHost()
}

func answer(ctx context.Context, h home.Home, config api.Config, opts Options) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	config.Shutdown = stop
	if opts.Sharing != nil {
		config.Shared, config.AdminGroup = true, opts.Sharing.AdminGroup
	}
	var network net.Listener
	if opts.Network.Address != "" {
		if network, err = opts.Network.open(h, &config.Self, opts.Log); err != nil {
			return err
		}
	}
	dashboard := &web.Dashboard{}
	config.Dashboard = dashboard
	server := api.NewServer(config)
	dashboard.Front(server)
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	server.ErrorLog = slog.NewLogLogger(opts.Log.Handler(), slog.LevelWarn)
	defer drain(server)
	if network != nil {
		go server.Serve(network) //nolint:errcheck // it ends only by drain
	}
	database, err := os.Stat(h.Database())
	if err != nil {
		return err
	}
	paths, mode := sockets(h, opts.Sharing)
	for _, path := range paths {
		if err := listen(server, path, mode); err != nil {
			return err
		}
	}
	opts.Log.Info("serving", "home", h.Dir, "pid", config.Self.PID, "version", config.Self.Version)
	opts.Ready()

	check := time.NewTicker(checkEvery)
	defer check.Stop()
	for {
		select {
		case <-ctx.Done():
			opts.Log.Info("shutting down; running tasks carry on")
			// The system's socket stays, or else commands would each start a server of their own.
			return ignoreMissing(os.Remove(h.Socket))
		case <-config.Done():
			return nil // Stop says why
		case <-check.C:
		}
		if now, err := os.Stat(h.Database()); errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(database, now) {
			return fmt.Errorf("%s was removed", h.Database())
		}
		for _, path := range paths {
			if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
				if err := listen(server, path, mode); err != nil {
					return err
				}
			}
		}
	}
}

func listen(server *http.Server, path string, mode fs.FileMode) error {
	if err := ignoreMissing(os.Remove(path)); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	go server.Serve(listener) //nolint:errcheck // it ends only by drain
	return os.Chmod(path, mode)
}

func drain(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close() // the rest reconnect
	}
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
