package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/backup"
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
		if !backup.Is(args[0]) {
			return refuse.Errorf("%s is not a backup's folder; unpack an archive first, and one that has been restored needs nothing more", args[0])
		}
		label, err := backup.ReadLabel(args[0])
		if err != nil {
			return refuse.Wrap(err)
		}
		h, err := home.Open(args[0])
		if err != nil {
			return refuse.Wrap(err)
		} else if h.Guest || int(label.Account) != os.Geteuid() {
			return refuse.Errorf("its server ran as user %d, whose jobs it has; restore it as that user", label.Account)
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
		a.notef("%s is now the farm's home, and its next server takes up the queue", h.Dir)
		return nil
	}
	return cmd
}
