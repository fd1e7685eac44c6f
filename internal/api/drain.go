package api

import (
	"context"
	"net/http"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/farm"
)

type (
	// Drain is the body that drains a worker or a fleet.
	Drain = control.Drain
	// Drained is how a drain stands.
	Drained = control.Drained
)

func (r routes) drain(req *http.Request, drain Drain) (Drained, error) {
	return r.Drain(req.Context(), drain)
}

func (r routes) draining(req *http.Request, places farm.Places) (Drained, error) {
	return r.Draining(req.Context(), places)
}

// Drain keeps new tasks off a worker or a fleet and has its own leave, or undoes that.
func (c *Client) Drain(ctx context.Context, drain Drain) (Drained, error) {
	return repeating[Drained](ctx, c, http.MethodPost, "farm/drain", &drain)
}

// Draining says what is left on some places.
func (c *Client) Draining(ctx context.Context, places farm.Places) (Drained, error) {
	return repeating[Drained](ctx, c, http.MethodPost, "farm/draining", &places)
}
