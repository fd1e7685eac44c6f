package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/secret"
)

// Secret is all that any route says of a secret.
type Secret = secret.Entry

// SecretValue is the body that sets a secret.
type SecretValue struct {
	Value job.Text `json:"value"`
}

// secretRoutes act on the caller's own secrets, also for an admin.
func (r routes) secretRoutes() []route {
	return []route{
		gives("GET /v1/secrets", "List the names of your secrets", users, func(req *http.Request) ([]Secret, error) {
			return r.Secrets().List(callerOf(req).Owner)
		}),
		takes("PUT /v1/secrets/{name}", "Store a secret, or replace its value", users, func(req *http.Request, in SecretValue) (Secret, error) {
			return r.Secrets().Set(callerOf(req).Owner, req.PathValue("name"), in.Value)
		}).storing(),
		gives("DELETE /v1/secrets/{name}", "Delete a secret", users, func(req *http.Request) (Secret, error) {
			return r.Secrets().Remove(callerOf(req).Owner, req.PathValue("name"))
		}),
	}
}

// Secrets lists the caller's secrets.
func (c *Client) Secrets(ctx context.Context) ([]Secret, error) {
	return get[[]Secret](ctx, c, "secrets")
}

// SetSecret stores a secret, or replaces its value.
func (c *Client) SetSecret(ctx context.Context, name string, value job.Text) (Secret, error) {
	return repeating[Secret](ctx, c, http.MethodPut, "secrets/"+url.PathEscape(name), &SecretValue{value})
}

// RemoveSecret deletes a secret.
func (c *Client) RemoveSecret(ctx context.Context, name string) (Secret, error) {
	return repeatingOn[Secret, none](ctx, c, errStopping, http.MethodDelete, "secrets/"+url.PathEscape(name), nil)
}
