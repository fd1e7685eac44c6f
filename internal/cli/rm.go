package cli

import (
	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/refuse"
)

func (a *app) rm() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:     "rm JOB...",
		Short:   "Delete finished jobs, with their logs and checkpoints",
		Long:    "Delete finished jobs, with their logs and the checkpoint folders that croft chose. A folder named by --checkpoint stays.",
		Example: "  croft ls --all --quiet --state succeeded | xargs croft rm",
		Args:    needs(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			jobs, err := a.resolveAll(cmd.Context(), args)
			if err != nil {
				return err
			}
			for _, j := range jobs {
				if !j.State.Final() {
					return refuse.Errorf("%s is %s, so nothing was removed; run `croft cancel %s` first", title(j), j.State, j.ID)
				}
			}
			for _, j := range jobs {
				if _, err := a.client.Remove(cmd.Context(), j.ID); err != nil {
					return err
				}
			}
			return printEach(a, args, jobs)
		},
	})
}
