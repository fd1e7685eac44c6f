package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/device"
	"github.com/croft/croft/internal/runner/proctree"
)

// Prepare implements backend.Preparer, since only root may change slices.
func (l *Local) Prepare(ctx context.Context, launch backend.Launch) (backend.Launch, error) {
	if h, err := l.handleOf(launch.Ref); err != nil || h.Boot != proctree.BootID() {
		return launch, err
	}
	cards, err := l.handOver(ctx, launch.Placement)
	if errors.Is(err, device.ErrPermanent) || errors.Is(err, device.ErrInUse) {
		launch.Handover = &backend.Handover{Failure: err.Error()}
		return launch, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	launch.Handover = &backend.Handover{Cards: cards, HasNVIDIA: slices.ContainsFunc(l.cards.Cards, func(c gpu.Status) bool { return c.Vendor == gpu.NVIDIA })}
	return launch, err
}

// handOver makes the slices that a placement lacks, and returns what its task is to see.
func (l *Local) handOver(ctx context.Context, p place.Placement) ([]gpu.Card, error) {
	var cards []gpu.Card
	for _, hold := range p.Cards {
		card := hold.Card
		switch slice := hold.Slice; {
		case slice == nil:
		case slice.UUID != "":
			card.Selector = slice.UUID
		case card.Pretend && card.Vendor == gpu.NVIDIA && slice.Size > 0:
			card.Selector = "MIG-" + strings.TrimPrefix(gpu.DerivedUUID(fmt.Sprint(card.UUID, slice.Profile, slice.Start)), "GPU-")
		case card.MIG && !card.Pretend:
			made, err := l.Prober.CreateSlice(ctx, card, slice.Profile, slice.Start, hold.Remove)
			if err != nil {
				err = fmt.Errorf("making a %s slice on GPU %d: %w", slice.Profile, card.Index, err)
				if errors.Is(err, device.ErrPermanent) {
					l.reshapeRefusal.Store(new(err.Error()))
				}
				return nil, err
			}
			card.Selector = made.UUID
		}
		// A fixed piece of a real card is a share of it, which the runner enforces.
		cards = append(cards, card)
	}
	return cards, nil
}
