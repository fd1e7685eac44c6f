package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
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
			for _, q := range status.Queues {
				a.printf("%s: %s running in %s, %s waiting\n", a.screen.paint(bold, "queue "+q.Name),
					unit.Count(q.RunningTasks, "task"), unit.Count(q.RunningJobs, "job"), unit.Count(q.QueuedTasks, "task"))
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
	a.printf("%s (%s)\n", a.screen.paint(bold, "fleet "+fleet.Name), kind)
	for _, w := range fleet.Workers {
		a.printf("  %s: %s of %s and %s of %s memory free, %s\n", w.Name,
			max(0, w.CPUs-w.HeldCPUs), w.CPUs.Phrase(), max(0, w.Memory-w.HeldMemory), w.Memory, unit.Count(len(w.GPUs), "GPU"))
		cards := &table{indent: "  ", header: []string{"GPU", "MODEL", "MEMORY", "", "BUSY", "STATE", "WHO"}, wrap: true}
		for _, card := range w.GPUs {
			cards.add(cardRow(card)...)
		}
		a.printTable(cards)
	}
	a.printf("\n")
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
	return []cell{text(strconv.Itoa(card.Index)), text(card.Model), {gauge, state.colour}, text(amount), text(busy), state, text(whoText(card))}
}

func whoText(card api.Card) string {
	var parts []string
	for _, h := range card.Holders {
		part := fmt.Sprintf("job %s (%s)", h.Job, h.Name)
		switch {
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
	if card.MIG {
		parts = append(parts, unit.Count(len(card.Slices), "MIG slice")+", which croft does not schedule")
	}
	return strings.Join(parts, "; ")
}
