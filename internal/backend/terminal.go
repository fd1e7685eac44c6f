package backend

import (
	"context"

	"github.com/croft/croft/internal/core/terminal"
)

// Terminals is a backend whose tasks can be a shell.
type Terminals interface {
	// Terminal passes an Ask to an allocation's runner. Calls may overlap, and each is safe to repeat.
	Terminal(ctx context.Context, ref Ref, ask terminal.Ask) (terminal.Reply, error)
}
