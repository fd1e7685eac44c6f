package backend

import (
	"context"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/ledger"
)

type ownerKey struct{}

// For says on whose behalf the calls that have no Ref are made.
func For(ctx context.Context, owner ledger.Owner) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}

// OwnerOf returns what For was given, if it was called.
func OwnerOf(ctx context.Context) (owner ledger.Owner, known bool) {
	owner, known = ctx.Value(ownerKey{}).(ledger.Owner)
	return owner, known
}

// Preparer is a backend with a part of Start that takes the server's own rights.
// The server does it before it has another account's backend start the allocation.
type Preparer interface {
	// Prepare is safe to repeat, and touches nothing that the job names.
	Prepare(ctx context.Context, launch Launch) (Launch, error)
}

// Evictor is a backend on the server's own machine, where an allocation can be ended without its owner's help.
type Evictor interface {
	// Evict kills those of an allocation's processes that are its owner's, and returns nil once they are gone.
	Evict(ctx context.Context, ref Ref) error
}

// Handover is an allocation's cards, made ready for it.
type Handover struct {
	Cards []gpu.Card
	// HasNVIDIA says that the machine has NVIDIA cards, from which the task may need keeping.
	HasNVIDIA bool
	// Failure is why the cards cannot be had.
	Failure string
}
