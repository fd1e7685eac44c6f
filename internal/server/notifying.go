package server

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/deputy"
	"github.com/croft/croft/internal/notify"
	"github.com/croft/croft/internal/store"
)

var postWebhook = deputy.Call[notify.Request, notify.Result]{Name: "notify", Do: func(ctx context.Context, _ *deputy.Desk, r notify.Request) (notify.Result, error) {
	return notify.Post(ctx, r), nil
}}

// keepNotifying has each webhook called by its job's owner, until ctx ends.
func keepNotifying(ctx context.Context, deputies *deputy.Pool, db *store.Store, c *control.Controller, log *slog.Logger) {
	send := func(ctx context.Context, owner ledger.Owner, url job.Webhook, n store.Notice) notify.Result {
		body, err := json.Marshal(api.NotificationOf(n))
		if err != nil {
			return notify.Result{Error: err.Error(), Final: true}
		}
		ctx, cancel := context.WithTimeout(ctx, 3*notify.PostTime) // a deputy may have to be started
		defer cancel()
		result, err := postWebhook.Ask(ctx, deputies, owner, notify.Request{URL: url, ID: n.ID, Body: body})
		if err != nil {
			return notify.Result{Error: err.Error(), Final: refuse.Is(err)}
		}
		return result
	}
	notify.Courier{Store: db, Send: send, Log: log}.Run(ctx, c.Noticed())
}
