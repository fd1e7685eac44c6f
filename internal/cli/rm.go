package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/workspace"
)

func (a *app) rm() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "rm JOB...",
		Short: "Delete finished jobs, with their logs, checkpoints and stored files",
		Long: "Delete finished jobs, with their logs, the checkpoint folders that croft chose, and the stored inputs and outputs\n" +
			"that no other job shares. A folder named by --checkpoint stays, as do outputs that were brought back.",
		Example: "  croft ls --all --quiet --state succeeded | xargs croft rm",
		Args:    needs(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			jobs, err := a.resolveAll(cmd.Context(), args)
			if err != nil {
				return err
			}
			for _, j := range jobs {
				if j.Redacted {
					return refuse.Errorf("%s is %s's, so nothing was removed; only its owner or an administrator can remove it", title(j), j.Owner)
				}
				if !j.State.Final() {
					return refuse.Errorf("%s is %s, so nothing was removed; run `croft cancel %s` first", title(j), j.State, j.ID)
				}
			}
			var stored []*job.Attachments
			defer func() { a.release(cmd.Context(), stored) }()
			for _, j := range jobs {
				if j.Attachments != nil && !a.opensStore(j) {
					err = a.removeThere(cmd.Context(), j)
				} else if _, err = a.client.Remove(cmd.Context(), j.ID); err == nil && j.Attachments != nil {
					stored = append(stored, j.Attachments)
				}
				if err != nil {
					return err
				}
			}
			return printEach(a, args, jobs)
		},
	})
}

// release frees the files of removed jobs.
func (a *app) release(ctx context.Context, stored []*job.Attachments) {
	if _, err := workspace.Release(ctx, stored, os.Environ()); err != nil {
		a.notef(notFreed, err)
	}
}

const notFreed = "warning: the stored files were not all freed, and the server will try again: %v"

// removeThere removes a job whose files the server must free.
func (a *app) removeThere(ctx context.Context, j api.Job) error {
	_, unfreed := a.client.Release(ctx, j.ID)
	if _, err := a.client.Remove(ctx, j.ID); err != nil {
		return err
	} else if unfreed != nil {
		a.notef(notFreed, unfreed)
	}
	if h, err := ownWorkspace(); err == nil {
		h.Forget(j.Attachments.Key)
	}
	return nil
}
