package host

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/device"
)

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
