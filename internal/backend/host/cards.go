package host

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/device"
	"github.com/croft/croft/internal/runner/proctree"
)

// inventoryFile remembers the cards for a server that starts while their tool is failing. It is only a cache.
const inventoryFile = "cards.json"

// read probes the cards. Those of a tool that has stopped answering stay as
// they were, with only the processes that are still alive.
func (l *Local) read(ctx context.Context, since time.Time) device.Reading {
	reading := l.Prober.Shared(ctx, l.readings(), since)
	path := filepath.Join(l.Dir, inventoryFile)
	saved, _ := os.ReadFile(path)
	l.mu.Lock()
	before := l.cards.Cards
	l.mu.Unlock()
	if before == nil && len(reading.Failed) > 0 {
		_ = json.Unmarshal(saved, &before) // or else none are known
	}
	listed := slices.Clone(reading.Cards)
	for _, card := range before {
		same := func(c gpu.Status) bool { return c.Vendor == card.Vendor && c.Index == card.Index }
		if slices.Contains(reading.Failed, card.Vendor) && !slices.ContainsFunc(listed, same) {
			card.Used, card.Utilization = nil, nil
			card.Processes = slices.DeleteFunc(slices.Clone(card.Processes), isGone)
			reading.Cards = append(reading.Cards, card)
		}
	}
	if text := inventory(reading.Cards); len(reading.Failed) == 0 && ctx.Err() == nil && !bytes.Equal(text, saved) {
		_ = os.WriteFile(path, text, 0o600)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cards = reading
	return reading
}

func isGone(p gpu.Process) bool {
	id, err := proctree.Identify(p.PID)
	return err != nil || !id.Alive()
}

func inventory(cards []gpu.Status) []byte {
	lasting := make([]gpu.Status, len(cards))
	for i, card := range cards {
		lasting[i] = gpu.Status{Card: card.Card, Fault: card.Fault}
	}
	text, _ := json.Marshal(lasting) // plain values cannot fail
	return text
}
