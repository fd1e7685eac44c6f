package ssh

import (
	"context"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/terminal"
)

var _ backend.Terminals = Backend{}

// Terminal implements backend.Terminals.
func (b Backend) Terminal(ctx context.Context, ref backend.Ref, ask terminal.Ask) (reply terminal.Reply, err error) {
	err = b.with(ref, func(l *remote.Link) (err error) {
		reply, err = l.Terminal(ctx, ref, ask)
		return err
	})
	return reply, err
}
