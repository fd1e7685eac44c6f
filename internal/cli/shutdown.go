package cli

import (
	"context"
	"net"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/server"
)

func (a *app) shutdown() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "shutdown",
		Short: "Stop the server, and leave running tasks alone",
		Long: `Stop the server, and leave running tasks alone. Queued tasks wait until the
next command starts it again, as a run or wait that is still going does at once.`,
		Args: needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			stopped, left, err := a.stopServer(cmd.Context())
			switch a.noteLeftRunning(left); {
			case err != nil:
				return err
			case a.asJSON:
				return printJSON(a, struct {
					Stopped bool `json:"stopped"`
				}{stopped})
			case !stopped:
				a.notef("no server is running")
			}
			return nil
		},
	})
}

func (a *app) stopServer(ctx context.Context) (stopped bool, left []api.Rented, err error) {
	w, err := a.whereabouts()
	if err != nil {
		return false, nil, err
	} else if w.home == nil {
		last, err := a.client.Shutdown(ctx)
		if err == nil {
			a.notef("no command starts the server at %s again; that takes `croft serve` on %s, or its service", w.Name, last.Host)
		}
		return err == nil, last.LeftRunning, err
	}
	return stopOwnServer(ctx, *w.home)
}

func stopOwnServer(ctx context.Context, h home.Home) (stopped bool, left []api.Rented, err error) {
	client := api.NewClient(func(ctx context.Context) (net.Conn, error) { return server.Dial(ctx, h) })
	defer client.Close()
	last, err := client.Shutdown(ctx)
	if server.Absent(err) {
		return false, nil, nil
	} else if err != nil {
		return false, nil, err
	}
	return true, last.LeftRunning, server.AwaitExit(ctx, h)
}
