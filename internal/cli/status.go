package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/unit"
)

func (a *app) status() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "status",
		Short: "Show what is free, and who is on the rest",
		Args:  needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := a.client.Status(cmd.Context(), false)
			switch {
			case err != nil:
				return err
			case a.asJSON:
				return printJSON(a, status)
			}
			for _, fleet := range status.Fleets {
				a.printFleet(fleet)
			}
			a.printRented(status.Rented)
			for _, q := range status.Queues {
				a.printf("%s: %s running in %s, %s waiting\n", a.screen.paint(bold, "queue "+q.Name),
					unit.Count(q.RunningTasks, "task"), unit.Count(q.RunningJobs, "job"), unit.Count(q.QueuedTasks, "task"))
				a.printSpending(q.Spending)
			}
			a.printPeople(status.People)
			if status.Server.URL != "" {
				a.printf("%s %s\n", a.screen.paint(bold, "listening at"), printable(status.Server.URL))
			}
			for _, warning := range status.Warnings {
				a.printf("%s %s\n", a.screen.paint(yellow, "warning:"), printable(warning))
			}
			return nil
		},
	})
}

func (a *app) printFleet(fleet api.Fleet) {
	kind := fleet.Backend
	if fleet.Pretend {
		kind += ", with pretend cards"
	}
	a.printf("%s (%s)%s\n", a.screen.paint(bold, "fleet "+fleet.Name), kind, a.drainMark(fleet.Drained, fleet.Allocations > 0))
	if fleet.Slots > 0 {
		a.printf("  %d running and %d pending, of at most %s\n", fleet.Allocations-fleet.Pending, fleet.Pending, unit.Count(fleet.Slots, "allocation"))
	}
	if farm.Rents(fleet.Backend) && len(fleet.Workers) == 0 {
		a.printf("  no machine is running\n")
	}
	for _, w := range fleet.Workers {
		mark := a.drainMark(w.Drained && !fleet.Drained, w.HeldCPUs > 0)
		if w.Unreachable != "" {
			a.printf("  %s: %s%s: %s\n", w.Name, a.screen.paint(red, "unreachable"), mark, printable(w.Unreachable))
			continue
		}
		a.printf("  %s: %s of %s and %s of %s memory free, %s%s\n", w.Name,
			max(0, w.CPUs-w.HeldCPUs), w.CPUs.Phrase(), max(0, w.Memory-w.HeldMemory), w.Memory, unit.Count(len(w.GPUs), "GPU"), mark)
		cards := &table{indent: "  ", header: []string{"GPU", "MODEL", "MEMORY", "", "BUSY", "STATE", "WHO"}, wrap: true}
		for _, card := range w.GPUs {
			cards.add(cardRow(card)...)
		}
		a.printTable(cards)
	}
	a.printf("\n")
}

func (a *app) drainMark(drained, busy bool) string {
	switch {
	case !drained:
		return ""
	case busy:
		return ", " + a.screen.paint(yellow, "draining")
	}
	return ", " + a.screen.paint(yellow, "drained")
}

func cardRow(card api.Card) []cell {
	const gaugeWidth = 10
	state := cell{string(card.State), red}
	switch card.State {
	case api.CardFree:
		state.colour = green
	case api.CardShared, api.CardHeld:
		state.colour = cyan
	case api.CardOutside, api.CardMIG:
		state.colour = yellow
	case api.CardFailed:
	}
	taken, gauge, amount, busy := card.Reserved, "", "", ""
	if card.Used != nil {
		taken = max(taken, *card.Used)
	}
	if card.Usable > 0 {
		gauge, amount = bar(float64(taken)/float64(card.Usable), gaugeWidth), fmt.Sprintf("%s / %s", taken, card.Usable)
	}
	if card.Utilization != nil {
		busy = fmt.Sprintf("%d%%", *card.Utilization)
	}
	if card.Sliced {
		gauge = drawStrip(slicePieces(card))
	}
	return []cell{text(strconv.Itoa(card.Index)), text(card.Model), {gauge, state.colour}, text(amount), text(busy), state, text(whoText(card))}
}

// slicePieces lays out the slices that are held, used by outsiders or idle: at their positions
// if the card has those and all are known, and otherwise one after another by their memory.
func slicePieces(card api.Card) []stripPiece {
	var all []gpu.Slice
	var pieces []stripPiece
	for _, h := range card.Holders {
		if h.Slice == nil {
			return []stripPiece{{h.Job + " " + h.Name, 0, 1}}
		}
		all, pieces = append(all, *h.Slice), append(pieces, stripPiece{holder: h.Job + " " + h.Name})
	}
	for _, slice := range card.Slices {
		label := "idle"
		if slices.ContainsFunc(card.Outsiders, func(o api.Outsider) bool { return o.Slice == slice.UUID }) {
			label = "outside"
		}
		if !slices.ContainsFunc(all, slice.Is) {
			all, pieces = append(all, slice), append(pieces, stripPiece{holder: label})
		}
	}
	positioned := card.Slots > 0 && !slices.ContainsFunc(all, func(s gpu.Slice) bool { return s.Size == 0 })
	at := 0.0
	for i, slice := range all {
		size := float64(slice.Memory) / float64(max(1, card.Usable))
		if positioned {
			at, size = float64(slice.Start)/float64(card.Slots), float64(slice.Size)/float64(card.Slots)
		}
		pieces[i].from, pieces[i].to, at = at, at+size, at+size
	}
	return pieces
}

func whoText(card api.Card) string {
	var parts []string
	for _, h := range card.Holders {
		part := fmt.Sprintf("job %s (%s)", h.Job, h.Name)
		if h.Owner != "" && h.Owner != account.Name(ledger.Owner(os.Geteuid())) {
			part = h.Owner + "'s " + part
		}
		switch {
		case h.Slice != nil:
			part += " " + h.Slice.Profile
		case h.Share > 0 && h.Used != nil:
			part += fmt.Sprintf(" %s of %s", h.Used, h.Share)
		case h.Share > 0 && !card.Pretend:
			part += fmt.Sprintf(" %s, unenforced until the driver shows its use", h.Share)
		case h.Share > 0:
			part += " " + h.Share.String()
		}
		parts = append(parts, part)
	}
	if card.Note != "" {
		parts = append(parts, strings.TrimPrefix(card.Note, "is "))
	}
	for _, o := range card.Outsiders {
		if card.Note == "" {
			parts = append(parts, fmt.Sprintf("%s outside the queue (pid %d)", cmp.Or(o.User, "someone"), o.PID))
		}
	}
	if card.State == api.CardMIG {
		parts = append(parts, unit.Count(len(card.Slices), "MIG slice")+", which need `sharing: mig` on the fleet")
	}
	return strings.Join(parts, "; ")
}
