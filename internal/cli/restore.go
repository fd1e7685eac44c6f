package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/backup"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/server"
)

func (a *app) restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore DIR",
		Short: "Make a backup the farm, in place of one that is gone",
		Long: `Make a backup's folder a home whose server runs jobs again. Unpack or move it to where it is to stay first.

The original must never run again: the two would end each other's rented machines and run the queue twice.
Tasks that were running on the server's own machine count as lost, and what is left of them is ended.`,
		Example: "  mkdir /var/lib/croft && tar -xf croft.tar.zst -C /var/lib/croft --strip-components 1\n  croft restore /var/lib/croft --yes",
		Args:    needs(1, 1),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "confirm that the original will not run again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		h, label, err := openBackup(args[0])
		if err != nil {
			return refuse.Wrap(err)
		}
		if label.Home != h.Dir && server.Serves(ctx, label.Home) {
			return refuse.Errorf("the original, %s, is still being served; stop that first, for good", label.Home)
		} else if !*yes {
			return refuse.Errorf("this takes the place of %s on %s, as it was at %s; if that will never run again, add --yes", label.Home, label.Host, clock(label.TakenAt))
		}
		if _, _, err := stopOwnServer(ctx, h); err != nil {
			return err
		}
		lock, err := h.TryLock(home.Serving)
		if lock == nil {
			return cmp.Or(err, fmt.Errorf("%s is in use; try again when no other command is looking at it", h.Dir))
		}
		defer lock.Release()
		if err := backup.Restore(ctx, h, label); err != nil {
			return err
		}
		if a.asJSON {
			return printJSON(a, struct {
				Path string `json:"path"`
				backup.Label
			}{h.Dir, label})
		}
		a.notef("%s is now the farm's home, and its next server takes up the queue", h.Dir)
		return nil
	}
	return a.reports(cmd)
}

// openBackup opens a backup's folder, if it is this user's to restore.
func openBackup(path string) (h home.Home, label backup.Label, err error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return h, label, fmt.Errorf("%w; name a backup's folder", err)
	case !info.IsDir():
		return h, label, fmt.Errorf("%s is not a backup's folder; unpack an archive first, with `mkdir DIR && tar -xf %s -C DIR --strip-components 1`", path, job.Quote([]string{path}))
	case !backup.Is(path):
		return h, label, fmt.Errorf("%s is not a backup's folder; one that has been restored needs nothing more", path)
	}
	if path, err = filepath.Abs(path); err != nil {
		return h, label, err
	}
	if label, err = backup.ReadLabel(path); err != nil {
		return h, label, err
	}
	if h, err = home.Open(path); err == nil && (h.Guest || int(label.Account) != os.Geteuid()) {
		err = fmt.Errorf("its server ran as user %d, whose jobs it has; restore it as that user", label.Account)
	}
	return h, label, err
}
