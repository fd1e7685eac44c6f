package api

import (
	"slices"

	"github.com/croft/croft/internal/backup"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/deputy"
	"github.com/croft/croft/internal/token"
)

// Config is what the routes work with.
type Config struct {
	*control.Controller
	// Self describes the process.
	Self Server
	// Shutdown is called on a request to shut down.
	Shutdown func()
	// Shared lets other accounts use the socket. Those in AdminGroup are admins.
	Shared     bool
	AdminGroup string
	// Deputies act as the jobs' owners.
	Deputies *deputy.Pool
	Tokens   *token.Ring
	Limits   Limits
	// Dashboard is nil for a server that has none.
	Dashboard Dashboard
	// Backups is nil in a home that is itself a backup, and so Inert.
	Backups *backup.Source
	Inert   bool
}

// table is every route.
func (r routes) table() []route {
	return r.mindBackups(slices.Concat(
		r.jobRoutes(),
		r.fileRoutes(),
		r.backupRoutes(),
		r.terminalRoutes(),
		r.farmRoutes(),
		r.secretRoutes(),
		r.tokenRoutes(),
		r.browseRoutes(),
		r.priceRoutes(),
		r.reportRoutes(),
		r.dashboardRoutes(),
		r.serverRoutes(),
	))
}
