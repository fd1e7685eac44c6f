package control

import (
	"cmp"
	"context"
	"slices"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/terminal"
)

// hasTerminals reports whether a shell can run on the fleet. An engine's runners are out of reach.
func (f *fleet) hasTerminals() bool {
	_, ok := f.backend.(backend.Terminals)
	return ok && !f.engine()
}

// Terminal passes an Ask to the runner of a shell. A runner that cannot be reached is the reply's Trouble.
func (c *Controller) Terminal(ctx context.Context, id job.ID, ask terminal.Ask) (terminal.Reply, error) {
	var (
		terminals backend.Terminals
		ref       backend.Ref
		over      bool
	)
	refusal := ask.Validate()
	err := c.look(ctx, func(s *state) {
		j, err := s.find(id)
		switch {
		case err != nil:
			refusal = err
		case !j.Spec.Interactive():
			refusal = refuse.Errorf("job %s is not a shell; `croft logs -f %[1]s` follows its output", id)
		default:
			over = j.Tasks.Done() > 0
			if at := slices.IndexFunc(j.Allocations, func(a *ledger.Allocation) bool { return len(a.Running) > 0 }); at >= 0 {
				terminals, _ = c.backends[j.Allocations[at].Backend].(backend.Terminals)
				ref = backend.RefOf(j.Allocations[at])
			}
		}
	})
	if err = cmp.Or(err, refusal); err != nil || over {
		return terminal.Reply{Over: over}, err
	}
	if terminals == nil {
		return terminal.Reply{Trouble: "it has not started"}, nil
	}
	reply, err := terminals.Terminal(ctx, ref, ask)
	if err != nil {
		return terminal.Reply{Trouble: err.Error()}, ctx.Err()
	}
	return reply, nil
}
