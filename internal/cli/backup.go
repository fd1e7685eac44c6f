package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/backup"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

func (a *app) backup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup PATH",
		Short: "Copy the server's state, while it runs",
		Long: `Copy the server's state while it runs: its database, logs, checkpoints and stored files.

PATH is a new folder, or an archive that ends in .tar, .tar.gz or .tar.zst and unpacks to one.
With CROFT_HOME set to that folder, commands show what it holds and change nothing.`,
		Example: "  croft backup /backups/croft-$(date +%F).tar.zst\n  croft backup copy && CROFT_HOME=copy croft ls",
		Args:    needs(1, 1),
	}
	withKey := cmd.Flags().Bool("with-secret-key", false, "include the secrets' key, so that whoever has the backup can read them")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "-" {
			return refuse.Errorf("a backup does not go to standard output; name a new folder or archive")
		}
		// So that an interrupted one is tidied away.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		f, err := a.client.Farm(ctx)
		if err != nil {
			return err
		}
		saved, err := backup.Save(args[0], func() (io.ReadCloser, error) { return a.client.Backup(ctx, *withKey) })
		if err != nil {
			return err
		}
		if f.Attachments != "" {
			saved.Warnings = append(saved.Warnings, fmt.Sprintf("the farm keeps attachments in %s, which is not copied", f.Attachments))
		}
		if a.warn(saved.Warnings); a.asJSON {
			err = printJSON(a, saved)
		} else {
			a.printf("%s\n", printable(saved.Path))
			a.notef("copied %s on %s: %s, %s", saved.Home, saved.Host, unit.Count(saved.Files, "file"), unit.Bytes(saved.Bytes))
		}
		if err == nil && saved.Partial {
			return errors.New("the backup was written, but lacks the files named above")
		}
		return err
	}
	return a.reports(cmd)
}
