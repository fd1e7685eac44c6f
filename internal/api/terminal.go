package api

import (
	"context"
	"net/http"

	"github.com/croft/croft/internal/core/terminal"
)

func (r routes) terminalRoutes() []route {
	return []route{
		takes("POST /v1/jobs/{job}/terminal", "Give a shell input, or wait for its output", owners, r.terminal).unmetered(),
	}
}

func (r routes) terminal(req *http.Request, ask terminal.Ask) (terminal.Reply, error) {
	return r.Terminal(req.Context(), jobIn(req), ask)
}

// Terminal makes one call to a shell. It is safe to repeat, and leaves that to the caller.
func (c *Client) Terminal(ctx context.Context, name string, ask terminal.Ask) (terminal.Reply, error) {
	return once[terminal.Reply](ctx, c, http.MethodPost, jobPath(name, "/terminal"), &ask)
}
