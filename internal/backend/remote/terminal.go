package remote

import (
	"context"
	"errors"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/terminal"
)

const terminalCall = "/terminal"

type terminalRequest struct {
	Ref backend.Ref
	Ask terminal.Ask
}

// Terminal implements backend.Terminals.
func (l *Link) Terminal(ctx context.Context, ref backend.Ref, ask terminal.Ask) (terminal.Reply, error) {
	l.hurry()
	return call[terminal.Reply](ctx, l, terminalCall, terminalRequest{ref, ask})
}

// hurry keeps the pause between attempts to connect short, since a shell ends if it is left alone.
func (l *Link) hurry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pause = min(l.pause, firstPause)
}

func (a *agent) terminal(ctx context.Context, req terminalRequest) (terminal.Reply, error) {
	terminals, ok := a.served.(backend.Terminals)
	if !ok {
		return terminal.Reply{}, errors.New("its tasks have no terminal")
	}
	return terminals.Terminal(ctx, req.Ref, req.Ask)
}
