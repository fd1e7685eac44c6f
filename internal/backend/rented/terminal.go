package rented

import (
	"context"
	"errors"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/terminal"
)

var _ backend.Terminals = (*Backend)(nil)

// Terminal implements backend.Terminals.
func (a allocations) Terminal(ctx context.Context, ref backend.Ref, ask terminal.Ask) (terminal.Reply, error) {
	link, gone, err := a.reach(ref)
	if err != nil {
		return terminal.Reply{}, err
	}
	if gone != nil {
		return terminal.Reply{}, errors.New(gone.Why)
	}
	return link.Terminal(ctx, ref, ask)
}
