package cli

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/server"
)

func (a *app) serve() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server in the foreground",
		Long:  "Run the server in the foreground. Other commands start it by themselves, so this is for service managers and for watching its log.",
		Example: `  croft serve --listen :7420 --tls-self-signed
  CROFT_SERVER=https://HOST:7420 CROFT_CA_FILE=cert.pem CROFT_TOKEN=... croft ls    # see croft token`,
		Args: needs(0, 0),
	}
	takeOver := cmd.Flags().Bool("take-over", false, "serve a home on a network file system whose last host is gone; its running tasks count as lost")
	sharing, network := sharingFlags(cmd), addNetworkFlags(cmd.Flags())
	background := cmd.Flags().Bool(server.BackgroundFlag, false, "")
	cmd.Flags().Lookup(server.BackgroundFlag).Hidden = true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := network.settle(cmd.Flags()); err != nil {
			return err
		}
		h, shared, err := sharing()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		log := slog.New(slog.NewTextHandler(os.Stderr, nil))
		if *background {
			return server.ServeInBackground(ctx, h, log)
		}
		return server.Serve(ctx, h, server.Options{Log: log, TakeOver: *takeOver, Sharing: shared, Network: network.Network, Limits: network.Limits, Ready: server.Readiness()})
	}
	return cmd
}
