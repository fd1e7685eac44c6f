package backend

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/unit"
)

// Deputed is a backend that acts for each owner as that owner.
type Deputed interface {
	// Own is the account that the server runs as. All others are its guests.
	Own() ledger.Owner
	// SurveyAs is a fleet as an owner claims to see it.
	SurveyAs(ctx context.Context, owner ledger.Owner, fleet farm.Fleet, cardsSince time.Time) (Survey, error)
}

// Bounds on what a machine can have.
const (
	mostParts = 64
	mostUsers = 4096
	mostUnits = 1 << 16
	mostCPUs  = 1 << 20 * unit.CPU
	mostBytes = 1 << 50
)

func within[T ~int | ~int64](n, least, most T) bool { return n >= least && n <= most }

// Plain reports whether a guest's words are fit for their colleagues' terminals.
func Plain(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) })
}

// Plausible reports whether a guest's description of a machine is one that placement can work on, and others be shown.
func (w Worker) Plausible() bool {
	if !within(w.CPUs, 1, mostCPUs) || !within(w.Memory, 0, mostBytes) || len(w.Cards) > mostParts || len(w.Links) > 0 && len(w.Links) != len(w.Cards) {
		return false
	}
	if !Plain(w.OS, w.Arch, w.Isolation) {
		return false
	}
	for i, card := range w.Cards {
		repeated := slices.ContainsFunc(w.Cards[:i], func(other Card) bool { return other.UUID == card.UUID })
		if repeated || !card.plausible() || len(w.Links) > 0 && len(w.Links[i]) != len(w.Cards) {
			return false
		}
	}
	return true
}

func (c Card) plausible() bool {
	unsure := func(size *unit.Bytes) bool { return size != nil && !within(*size, 0, mostBytes) }
	odd := func(s gpu.Slice) bool {
		return !within(s.Start, 0, mostParts-1) || !within(s.Size, 0, mostParts-s.Start) || unsure(&s.Memory) || !within(s.Units, 0, mostUnits)
	}
	if unsure(&c.Memory) || unsure(&c.Usable) || unsure(&c.Nominal) || unsure(c.Used) || !within(c.Units, 0, mostUnits) ||
		len(c.Slices) > mostParts || slices.ContainsFunc(c.Slices, odd) ||
		len(c.Users) > mostUsers || slices.ContainsFunc(c.Users, func(u User) bool { return unsure(u.Memory) }) {
		return false
	}
	if !Plain(c.UUID, string(c.Vendor), c.Model, c.BusID, c.Selector, c.Fault) ||
		slices.ContainsFunc(c.Slices, func(s gpu.Slice) bool { return !Plain(s.UUID, s.Profile) }) ||
		slices.ContainsFunc(c.Users, func(u User) bool { return !Plain(u.Name, u.Account, u.Slice) }) {
		return false
	}
	return c.Geometry == nil || plausibleGeometry(*c.Geometry)
}

// plausibleGeometry keeps to the size of MIG's, since placement searches all of a card's layouts.
func plausibleGeometry(g gpu.Geometry) bool {
	const mostSlots = 8
	odd := func(p gpu.Profile) bool {
		return !Plain(p.Name) || !within(p.Memory, 1, mostBytes) || !within(p.Units, 0, mostUnits) || !within(p.Max, 0, mostSlots) || len(p.Starts) > mostSlots ||
			!within(p.Size, 0, g.Slots) || slices.ContainsFunc(p.Starts, func(start int) bool { return p.Size == 0 || !within(start, 0, g.Slots-p.Size) })
	}
	return g.Slicing != gpu.Fixed && within(g.Slots, 0, mostSlots) && len(g.Profiles) <= mostParts && !slices.ContainsFunc(g.Profiles, odd)
}
