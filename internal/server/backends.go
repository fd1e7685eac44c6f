package server

import (
	"errors"
	"fmt"
	"os"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/deadline"
	"github.com/croft/croft/internal/backend/host"
	"github.com/croft/croft/internal/backend/kubernetes"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/backend/slurm"
	"github.com/croft/croft/internal/backend/ssh"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/runner/proctree"
)

// openBackends returns the backends by their names in farm.yaml. None reaches out until it is used.
func openBackends(h home.Home, site proctree.Site) (backends map[string]backend.Backend, closeAll func()) {
	return backendsOf(h, host.Config{Dir: h.Dir, Site: site}, "")
}

// backendsOf returns those that use the credentials of the account that they run as. guest is its name, in a deputy.
func backendsOf(h home.Home, here host.Config, guest string) (backends map[string]backend.Backend, closeAll func()) {
	local, logins, clusters := host.NewLocal(here), ssh.NewLogins(h), kubernetes.NewBackend(h)
	logins.Guest, clusters.Guest = guest, guest != ""
	batch := slurm.NewBackend(h, logins, os.Environ())
	backends = map[string]backend.Backend{
		farm.Deadline:   deadline.NewBackend(h, os.Environ()),
		farm.Kubernetes: clusters,
		farm.Local:      local,
		farm.Slurm:      batch,
		farm.SSH:        ssh.NewBackend(logins),
	}
	return backends, func() {
		batch.Close()
		clusters.Close()
		local.Close()
		logins.Close()
	}
}

// Agent runs the arguments that follow remote.Command, and returns the exit status.
func Agent(args []string) int {
	err := errors.New("this command is for croft's own use")
	if len(args) == 2 {
		err = serveAgent(args[0], args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "croft agent:", err)
		return 1
	}
	return 0
}

func serveAgent(kind, dir string) error {
	switch kind {
	case farm.Local:
		return remote.ServeHost(dir)
	case remote.Steward:
		return remote.ServeSteward(dir)
	case farm.Slurm:
		return slurm.Serve(dir)
	}
	return fmt.Errorf("there is no backend %q", kind)
}
