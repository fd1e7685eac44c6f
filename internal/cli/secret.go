package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
)

func (a *app) secret() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "secret",
		Short: "Keep tokens and passwords for your jobs",
		Long: "Keep tokens and passwords for your jobs. A job gets one as a variable with --secret NAME.\n" +
			"Values are encrypted on disk and masked in logs, and no command shows one again.",
		Example: "  croft secret set HF_TOKEN\n  croft run --secret HF_TOKEN -- python train.py",
	}
	makeParent(cmd)
	cmd.AddCommand(a.secretSet(), a.secretLs(), a.secretRm(), secretGet())
	return cmd
}

// secretGet keeps a guess from being told to try set, which would replace the value.
func secretGet() *cobra.Command {
	return &cobra.Command{Use: "get", Aliases: []string{"show"}, Hidden: true, RunE: func(*cobra.Command, []string) error {
		return refuse.Errorf("no command shows a secret's value; a job gets it with --secret NAME")
	}}
}

func (a *app) secretLs() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the names of your secrets",
		Args:    needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			secrets, err := a.client.Secrets(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.asJSON:
				return printJSON(a, secrets)
			case len(secrets) == 0:
				a.notef("you have no secrets; `croft secret set NAME` stores one")
			}
			t := &table{header: []string{"NAME", "UPDATED", "FAULT"}, wrap: true}
			for _, s := range secrets {
				t.add(text(s.Name), text(s.UpdatedAt.Local().Format(time.DateTime)), cell{s.Fault, red})
			}
			a.printTable(t)
			return nil
		},
	})
}

func (a *app) secretRm() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:     "rm NAME...",
		Aliases: []string{"remove", "delete"},
		Short:   "Delete secrets; running tasks keep them, and waiting ones fail",
		Args:    needs(1, -1),
		RunE: func(cmd *cobra.Command, names []string) error {
			for _, name := range names {
				if err := job.CheckSecretName(name); err != nil {
					return err
				}
			}
			var removed []api.Secret
			var errs []error
			for _, name := range names {
				s, err := a.client.RemoveSecret(cmd.Context(), name)
				if errs = append(errs, err); err == nil {
					removed = append(removed, s)
				}
			}
			return errors.Join(append(errs, printEach(a, names, removed))...)
		},
	})
}
