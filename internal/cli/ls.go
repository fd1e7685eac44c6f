package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// A listing is bounded, so that it stays quick however much is stored: to a screenful for people, and to more for scripts.
const (
	rowsForPeople  = 20
	rowsForScripts = 50
)

func (a *app) ls() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List jobs",
		Long:  "List the jobs that are running, the oldest that are queued, and the latest to finish.",
		Args:  needs(0, 0),
	}
	all := cmd.Flags().BoolP("all", "a", false, "list every job")
	limit := cmd.Flags().IntP("limit", "n", 0, fmt.Sprintf("list up to `N` running, N queued and N finished jobs (default %d, or %d with --json or --quiet)", rowsForPeople, rowsForScripts))
	stateNames := cmd.Flags().StringSlice("state", nil, "only jobs in these `STATES`")
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only ids")
	user := cmd.Flags().StringP("user", "u", "", "only the jobs of this `ACCOUNT`")
	mine := cmd.Flags().Bool("mine", false, "only your own jobs")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		states, err := parseStates(*stateNames)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("limit") && (*limit < 1 || *limit > api.LargestPage) {
			return refuse.Errorf("--limit goes from 1 to %d; --all lists every job", api.LargestPage)
		}
		if cmd.Flags().Changed("user") && (*user == "" || *mine) {
			return refuse.Errorf("give either --user with an account's name, or --mine")
		}
		if *mine || *user != "" {
			me, err := a.client.Whoami(cmd.Context()) // an older server, which would list every job, fails this
			if err != nil {
				return err
			}
			a.client.ListOwner = cmp.Or(*user, strconv.Itoa(int(me.Owner)))
		}
		if a.asJSON || *quiet {
			*limit = cmp.Or(*limit, rowsForScripts)
		}
		if *all {
			jobs, err := a.allJobs(cmd.Context(), states)
			if err != nil {
				return err
			}
			return a.printJobs(jobs, *quiet)
		}
		more, err := a.printRecent(cmd.Context(), states, cmp.Or(*limit, rowsForPeople), *quiet)
		if more {
			a.notef("there are more jobs; --all lists them")
		}
		return err
	}
	return a.reports(cmd)
}

func (a *app) printRecent(ctx context.Context, states []job.State, limit int, quiet bool) (more bool, err error) {
	if a.asJSON && !a.screen.terminal {
		jobs, more, err := a.client.RecentJSON(ctx, states, limit)
		if err == nil {
			a.printf("%s\n", jobs)
		}
		return more, err
	}
	list, err := a.client.Recent(ctx, states, limit)
	if err != nil {
		return false, err
	}
	return list.More, a.printJobs(list.Jobs, quiet)
}

func (a *app) allJobs(ctx context.Context, states []job.State) ([]api.Job, error) {
	jobs := []api.Job{}
	for after := "0"; ; after = jobs[len(jobs)-1].ID {
		page, err := a.client.Jobs(ctx, states, after)
		if jobs = append(jobs, page.Jobs...); err != nil || !page.More {
			return jobs, err
		}
	}
}

func (a *app) printJobs(jobs []api.Job, quiet bool) error {
	switch {
	case a.asJSON:
		return printJSON(a, jobs)
	case quiet:
		for _, j := range jobs {
			a.printf("%s\n", j.ID)
		}
		return nil
	case len(jobs) == 0:
		a.notef("no jobs")
	}
	t := &table{header: []string{"ID", "NAME", "OWNER", "STATE", "TASKS", "NEEDS", "TIME", "NOTE"}}
	owned := slices.ContainsFunc(jobs, isAnothers)
	for _, j := range jobs {
		took, owner := "", ""
		if owned {
			owner = j.Owner
		}
		if j.StartedAt != nil {
			took = span(*j.StartedAt, j.EndedAt)
		}
		done := unit.Thousands(j.Tasks.Succeeded) + "/" + unit.Thousands(j.Tasks.Total)
		t.add(text(j.ID), text(j.Name), text(owner), stateCell(j.State), text(done), text(j.Request.String()), text(took), text(noteOf(j)))
	}
	a.printTable(t)
	return nil
}

// isAnothers reports whether a job's owner is worth naming, as it is not the account that runs this command.
func isAnothers(j api.Job) bool { return j.Redacted || int(j.UID) != os.Geteuid() }

// noteOf is what most needs saying about a job.
func noteOf(j api.Job) string {
	switch {
	case j.Cancelling:
		return "stopping"
	case j.State == job.Queued && len(j.Waiting) > 0:
		return j.Waiting[0].Message
	case j.State == job.Running && j.Tasks.Total > 1:
		note := countsText(job.Counts{Running: j.Tasks.Running, Failed: j.Tasks.Failed})
		if note != "" {
			note = joinSaid(", ", note, timeLeftText(j))
		}
		return joinSaid("; ", reportText(j), note)
	case j.State == job.Running && reportText(j) != "":
		return reportText(j)
	case j.State == job.Failed && j.Tasks.Total > 1:
		return fmt.Sprintf("%s failed; %s", unit.Thousands(j.Tasks.Failed), causeText(j.Outcome))
	}
	return causeText(j.Outcome)
}
