package host

import (
	"context"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/terminal"
	"github.com/croft/croft/internal/runner/relay"
)

var _ backend.Terminals = (*Local)(nil)

// Terminal implements backend.Terminals.
func (l *Local) Terminal(ctx context.Context, ref backend.Ref, ask terminal.Ask) (terminal.Reply, error) {
	return relay.Call(ctx, l.spool(ref), ask)
}
