package server

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/host"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/backend/rented"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/deputy"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/runner/proctree"
)

// Deputy is the life of a deputy, and returns its exit status.
func Deputy() int {
	if err := deputy.Main(deputyBackends, errands()...); err != nil {
		fmt.Fprintln(os.Stderr, "croft deputy:", err)
		return 1
	}
	return 0
}

// deputyBackends are those that run other accounts' jobs. The rest refuse them.
func deputyBackends(h home.Home, setup deputy.Setup) (backends map[string]backend.Backend, closeAll func()) {
	if shelf := shelfOf(h); shelf != nil {
		return shelf, func() {}
	}
	if err := deputy.TakeEnvironment(); err != nil {
		fmt.Fprintln(os.Stderr, "croft deputy:", err)
	}
	remote.Installed = setup.Installed
	backends, closeAll = backendsOf(h, host.Config{Dir: h.Dir, Deputy: setup.Program}, account.Name(ledger.Owner(os.Geteuid())))
	lodger := rented.NewLodger(h)
	for _, name := range farm.Providers {
		backends[name] = lodger
	}
	return backends, closeAll
}

// openDeputies returns the pool, and backends that make each call as the job's owner. None starts until it is needed.
func openDeputies(h home.Home, own map[string]backend.Backend, site proctree.Site, log *slog.Logger) (*deputy.Pool, map[string]backend.Backend) {
	sharing, _ := h.Sharing() // the server has just written it
	pool := deputy.NewPool(&deputy.Desk{Home: h, Backends: own}, deputy.Config{Site: site, Log: log, Shared: sharing != nil})
	deputed := make(map[string]backend.Backend, len(own))
	for name := range own {
		deputed[name] = byOwner(pool, name, own[name])
	}
	return pool, deputed
}
