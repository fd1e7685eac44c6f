package cli

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/home"
)

// sharingFlags adds the flags of a shared server. The function that it returns opens the home, and says how to share it, if they ask for that.
func sharingFlags(cmd *cobra.Command) func() (home.Home, *home.Sharing, error) {
	flags := cmd.Flags()
	shared := flags.Bool("shared", false, "as root, serve every account of this machine, and run each one's tasks as them; the home stays shared")
	socket := flags.String("socket", "", "with --shared, listen at this `path` too; for the home "+home.System+" that is the system's socket")
	group := flags.String("admin-group", home.DefaultAdminGroup, "with --shared, the `group` whose members are administrators")
	return func() (h home.Home, sharing *home.Sharing, err error) {
		switch {
		case !*shared && (flags.Changed("socket") || flags.Changed("admin-group")):
			return h, nil, refuse.Errorf("--socket and --admin-group are for a shared server; add --shared")
		case !*shared:
			h, err = home.Find()
			return h, nil, err
		case os.Geteuid() != 0:
			return h, nil, refuse.Errorf("only root can run a shared server, since tasks run as their owners")
		case os.Getenv("CROFT_HOME") == "":
			h, err = home.Open(home.System)
		default:
			h, err = home.Find()
		}
		if err != nil {
			return h, nil, err
		}
		sharing = &home.Sharing{AdminGroup: *group}
		if system, _ := filepath.EvalSymlinks(home.System); *socket == "" && h.Dir == system {
			sharing.Socket = home.SystemSocket()
		} else if *socket != "" {
			sharing.Socket, err = filepath.Abs(*socket)
		}
		return h, sharing, err
	}
}
