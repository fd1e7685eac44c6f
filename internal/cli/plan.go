package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/plan"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/unit"
)

func (a *app) plan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [flags] [FILE | BUNDLE | -- COMMAND...]",
		Short: "Compare the wait, duration and cost of every way to run a job",
		Long: `Compare the wait, duration and cost of every way to run a job: own machines, clusters and rentals.

It takes the flags of run, needs no command, and starts and rents nothing.`,
		Example: `  croft plan --fit soup.yaml --by 08:00
  croft plan --gpu H100 --time 3h --budget 20
  croft plan --like train job.yaml`,
	}
	flags := addJobFlags(cmd, false)
	flags.optional = true
	yes := cmd.Flags().BoolP("yes", "y", false, "leave out the questions that would come before renting")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		compiled, err := a.compile(cmd, flags, args)
		if err != nil {
			return err
		}
		d, err := a.depart(ctx, compiled)
		if err != nil {
			return err
		}
		p, err := a.client.Plan(ctx, d.priced(), true)
		if err != nil {
			return err
		}
		if p.Rentable && len(args) > 0 {
			if d.check(ctx); *yes {
				d.doubts = nil
			}
			for _, concern := range slices.Concat(d.faults, d.doubts) {
				p.Notes = append(p.Notes, "before it is rented: "+concern)
			}
		}
		if a.asJSON {
			return printJSON(a, p)
		}
		a.printWays(p)
		return nil
	}
	return a.reports(cmd)
}

func (a *app) printWays(p api.Plan) {
	a.printf("%s in queue %s, with %s", unit.Count(p.Tasks, "task"), p.Queue, requestText(p.Request))
	if p.By != nil {
		a.printf(", by %s", minute(*p.By))
	}
	a.printf("\n\n")
	t := &table{header: []string{"", "WHERE", "GPUS", "$/HOUR", "WAIT", "TIME", "ENDS", "COST", "WORST", ""}, wrap: true}
	var notes []string
	oldest, placed := 0, slices.ContainsFunc(p.Ways, func(w plan.Way) bool { return w.Usable })
	for _, w := range p.Ways {
		t.add(wayRow(w)...)
		if placed { // there is no need to ask for less
			w.Note, _, _ = strings.Cut(w.Note, "; the nearest that fits")
		}
		if note := cmp.Or(w.Fleet, w.Backend) + ": " + w.Note; w.Note != "" && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
		if w.Offer != nil && !w.Offer.Live {
			day, _ := time.Parse(time.DateOnly, w.Offer.AsOf) // the server wrote it
			oldest = max(oldest, (&price.Origin{AsOf: day}).AgeDays(time.Now()))
		}
	}
	a.printTable(t)
	a.printf("\n")
	if oldest > 0 {
		notes = append(notes, fmt.Sprintf("prices marked * are from the price table, and up to %s old; `croft offers refresh` downloads new ones", unit.Count(oldest, "day")))
	}
	for _, note := range slices.Concat(notes, p.Notes) {
		a.printf("%s\n", a.screen.paint(dim, printable(note)))
	}
	a.printf("%s\n", a.screen.paint(bold, printable(p.Verdict)))
}

func wayRow(w plan.Way) []cell {
	var mark, cards, hourly, remark string
	where, wait, takes, ends, cost, worst := cmp.Or(w.Fleet, w.Backend), "?", "?", "?", "-", ""
	if w.Fleet != "" && w.Fleet != w.Backend {
		where += " (" + w.Backend + ")"
	}
	if w.Cards > 0 {
		cards = fmt.Sprintf("%d × %s", w.Cards, cmp.Or(w.GPU, "GPU"))
	}
	if o := w.Offer; o != nil {
		if hourly = o.Hourly.String(); !o.Live {
			hourly += "*"
		}
		if o.Spot {
			cards += ", spot"
		}
		if o.Machines > 1 {
			cards += fmt.Sprintf(", %d machines", o.Machines)
		}
	}
	if w.Wait != nil {
		if wait = roughly(w.Wait.Std()); w.Wait.Std() < time.Second {
			wait = "none"
		}
	}
	if w.Duration != nil {
		takes = map[plan.Source]string{plan.Limit: "up to ", plan.Guess: "if "}[w.Source] + w.Duration.String()
	}
	if w.End != nil {
		ends = minute(*w.End)
	}
	if w.Cost != nil {
		cost = w.Cost.String()
	} else if w.Usable {
		cost = "?"
	}
	if w.Worst != nil {
		worst = w.Worst.String()
	}
	if w.InTime != nil && !*w.InTime {
		remark = "late"
	}
	shade := plain
	switch {
	case w.Chosen:
		mark, shade = ">", bold
	case !w.Usable && w.Duration == nil:
		wait, takes, ends, remark, shade = "-", "-", "-", "cannot run it", dim
	case !w.Usable:
		remark, shade = cmp.Or(remark, "see below"), dim
	}
	return []cell{{mark, green}, {where, shade}, {cards, shade}, {hourly, shade}, {wait, shade}, {takes, shade}, {ends, shade}, {cost, shade}, {worst, shade}, {remark, yellow}}
}

// minute writes a moment to the minute, with its day unless that is today.
func minute(t time.Time) string {
	switch t = t.Local(); {
	case t.Format(time.DateOnly) == time.Now().Format(time.DateOnly):
		return t.Format("15:04")
	case time.Until(t).Abs() < 6*24*time.Hour:
		return t.Format("Mon 15:04")
	}
	return t.Format("2006-01-02 15:04")
}
