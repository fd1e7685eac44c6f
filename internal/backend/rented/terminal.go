package rented

import (
	"context"
	"errors"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/terminal"
)

var _ backend.Terminals = (*Backend)(nil)

// Terminal implements backend.Terminals.
func (b *Backend) Terminal(ctx context.Context, ref backend.Ref, ask terminal.Ask) (terminal.Reply, error) {
	w, err := b.worker(ref)
	if err != nil {
		return terminal.Reply{}, err
	}
	if w.Gone != nil {
		return terminal.Reply{}, errors.New(w.Gone.Why)
	}
	return b.machine(w).Terminal(ctx, ref, ask)
}
