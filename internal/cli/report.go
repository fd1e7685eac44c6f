package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/report"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// An overview has the topJobs, and a table that was asked for up to mostRows.
	topJobs  = 5
	mostRows = 50
)

type reportFlags struct {
	report.Query
	since, until, format string
	by                   []string
	csv                  bool
}

func (a *app) report() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Add up GPU hours, idle share and dollars",
		Example: `  croft report --since yesterday
  croft report --since 30d --by person,queue
  croft report --since 2026-09 --until 2026-10 --csv > september.csv`,
		Args: needs(0, 0),
	}
	var f reportFlags
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "", "count from `WHEN`: yesterday, today, 7d, a date or a time (default: the first job)")
	flags.StringVar(&f.until, "until", "", "count up to `WHEN` (default: now)")
	flags.StringSliceVar(&f.by, "by", nil, "a row for each of some `KEYS`: person, queue, fleet, job")
	flags.StringVar(&f.User, "user", "", "only this `PERSON`")
	flags.StringVar(&f.Queue, "queue", "", "only this `QUEUE`")
	flags.StringVar(&f.Fleet, "fleet", "", "only this `FLEET`")
	flags.IntVarP(&f.Limit, "limit", "n", 0, fmt.Sprintf("keep the `N` largest rows, or with 0 all (default: %d in a table, and otherwise all)", mostRows))
	flags.BoolVar(&f.csv, "csv", false, "print CSV that is safe to open in a spreadsheet")
	flags.StringVar(&f.format, "format", "", "the `FORMAT`: table, json or csv")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		format, err := f.formatOf(a.asJSON)
		if err == nil {
			err = f.read(time.Now())
		}
		if err != nil {
			return err
		}
		q, overview := f.Query, len(f.By) == 0 && format == "table"
		if overview {
			q.By = []report.Key{report.Job}
		} else if len(q.By) == 0 {
			q.By = report.Keys
		}
		if format == "table" && !flags.Changed("limit") {
			if q.Limit = mostRows; overview {
				q.Limit = topJobs
			}
		}
		accounts, err := a.client.Accounts(cmd.Context(), q)
		switch {
		case err != nil:
			return err
		case format == "json":
			return printJSON(a, accounts)
		case format == "csv":
			var csv strings.Builder
			err = accounts.WriteCSV(&csv)
			a.printf("%s", csv.String())
			return err
		}
		a.printAccounts(accounts, q, overview)
		return nil
	}
	return a.reports(cmd)
}

func (f *reportFlags) formatOf(asJSON bool) (string, error) {
	known, word := []string{"table", "json", "csv"}, strings.ToLower(f.format)
	if word != "" && !slices.Contains(known, word) {
		return "", refuse.Errorf("there is no format %.64q%s", f.format, refuse.Hint(word, known))
	}
	switch {
	case asJSON && f.csv || asJSON && cmp.Or(word, "json") != "json" || f.csv && cmp.Or(word, "csv") != "csv":
		return "", refuse.Errorf("a report has one format; keep one of --json, --csv and --format")
	case asJSON:
		return "json", nil
	case f.csv:
		return "csv", nil
	}
	return cmp.Or(word, "table"), nil
}

// read completes the query, by this machine's clock and time zone.
func (f *reportFlags) read(now time.Time) (err error) {
	if f.since != "" {
		if f.Since, err = report.ParseTime(f.since, now); err != nil {
			return refuse.Errorf("--since: %w", err)
		}
	}
	if f.until != "" {
		if f.Until, err = report.ParseTime(f.until, now); err != nil {
			return refuse.Errorf("--until: %w", err)
		}
	}
	if len(f.by) > 0 {
		f.By, err = report.ParseKeys(strings.Join(f.by, ","))
	}
	return cmp.Or(err, f.Validate(now))
}

func (a *app) printAccounts(r api.Accounts, q report.Query, overview bool) {
	total := r.Total
	line := hoursText(total.GPUHours) + " GPU hours"
	if total.IdleShare != nil {
		line += ", " + idleText(total) + " idle"
	}
	a.printf("%s: %s, and %s spent, in %s\n", a.screen.paint(bold, windowText(r.Report, q)), line, total.Cost, unit.Count(total.Jobs, "job"))
	if len(r.Rented) == 0 {
		a.printf("nothing is rented now\n")
	} else {
		hourly := unit.USD(0)
		for _, m := range r.Rented {
			hourly += m.Hourly
		}
		a.printf("%s %s, at %s an hour\n\n", a.screen.paint(yellow, "still rented:"), unit.Count(len(r.Rented), "machine"), hourly)
		a.printTable(rentedTable(r.Rented))
	}
	parts := []report.Report{r.Report}
	if overview {
		parts = slices.DeleteFunc([]report.Report{
			{By: []report.Key{report.Person}, Rows: r.People}, {By: []report.Key{report.Queue}, Rows: r.Queues}, {By: []report.Key{report.Fleet}, Rows: r.Fleets},
		}, func(part report.Report) bool { return len(part.Rows) < 2 })
		parts = append(parts, r.Report)
	}
	for _, part := range parts {
		if len(part.Rows) > 0 {
			a.printf("\n")
			a.printTable(useTable(&part))
		}
	}
	if r.More > 0 {
		a.printf("and %s more; %s lists all\n", unit.Thousands(r.More), map[bool]string{true: "--by job -n 0", false: "-n 0"}[overview])
	}
	if total.IdleShare != nil && total.MeasuredGPUHours < 0.9*total.GPUHours {
		a.printf("\nidle shares are of the %s GPU hours in which cards were read\n", hoursText(total.MeasuredGPUHours))
	}
	if total.IdleIsWholeCard {
		a.printf("* some readings are of a whole card that was shared, and count others' work as busy\n")
	}
}

func windowText(r report.Report, q report.Query) string {
	const layout = "2006-01-02 15:04"
	window := "in all"
	switch since, until := r.Since.Local().Format(layout), r.Until.Local().Format(layout); {
	case !q.Since.IsZero() && !q.Until.IsZero():
		window = since + " to " + until
	case !q.Since.IsZero():
		window = "since " + since
	case !q.Until.IsZero():
		window = "until " + until
	}
	for _, filter := range [][2]string{{" for ", q.User}, {" in queue ", q.Queue}, {" on fleet ", q.Fleet}} {
		if filter[1] != "" {
			window += filter[0] + printable(filter[1])
		}
	}
	return window
}

func useTable(r *report.Report) *table {
	t, columns := &table{wrap: true}, r.Columns()
	for _, c := range columns {
		t.header = append(t.header, strings.ToUpper(c.Title))
	}
	t.header = append(t.header, "GPU HOURS", "IDLE", "CPU HOURS", "COST", "JOBS")
	for _, row := range r.Rows {
		var cells []cell
		for i, c := range columns {
			if cells = append(cells, text(c.Of(&row))); cells[i].text == "" && i == 0 {
				cells[i] = cell{"(min_workers)", dim}
			}
		}
		jobs := unit.Thousands(row.Jobs)
		if slices.Contains(r.By, report.Job) {
			jobs = ""
		}
		t.add(append(cells, text(hoursText(row.GPUHours)), text(idleText(row.Figures)), text(hoursText(row.CPUHours)), text(row.Cost.String()), text(jobs))...)
	}
	return t
}

func hoursText(hours float64) string {
	switch {
	case hours == 0:
		return "0"
	case hours < 0.0001:
		return "<0.0001"
	case hours < 0.1:
		return fmt.Sprintf("%.4f", hours)
	case hours < 1000:
		return fmt.Sprintf("%.2f", hours)
	}
	return unit.Thousands(int(hours + 0.5))
}

func idleText(f report.Figures) string {
	switch {
	case f.IdleShare == nil:
		return "-"
	case f.IdleIsWholeCard:
		return fmt.Sprintf("%.0f%%*", 100**f.IdleShare)
	}
	return fmt.Sprintf("%.0f%%", 100**f.IdleShare)
}
