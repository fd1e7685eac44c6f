package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/backend/ssh"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/refuse"
)

func (a *app) farmLogin() *cobra.Command {
	return &cobra.Command{
		Use:   "login FLEET [HOST...]",
		Short: "Log in to a fleet's hosts, and keep the connections for the server",
		Long: `Log in to a fleet's hosts, and keep the connections for the server.

ssh asks here for a password, a second factor or leave to trust a new host key.
The server itself never prompts, and never repeats a login that failed.`,
		Args: needs(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.eachLogin(cmd, args, func(logins *ssh.Logins, t ssh.Target) error {
				fresh, err := logins.Login(cmd.Context(), t)
				if fresh {
					a.notef("logged in to %s, until the connection breaks or `croft farm logout %s`", t.Host, args[0])
				} else if err == nil {
					a.notef("already logged in to %s", t.Host)
				}
				return err
			})
		},
	}
}

func (a *app) farmLogout() *cobra.Command {
	return &cobra.Command{
		Use:   "logout FLEET [HOST...]",
		Short: "Close the connections that login kept; running tasks carry on",
		Args:  needs(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.eachLogin(cmd, args, func(logins *ssh.Logins, t ssh.Target) error {
				was, err := logins.Logout(cmd.Context(), t)
				if was {
					a.notef("logged out of %s", t.Host)
				} else if err == nil {
					a.notef("not logged in to %s", t.Host)
				}
				return err
			})
		},
	}
}

// eachLogin calls f for the named hosts of the fleet args[0], or for all of them. One that fails does not stop the rest.
func (a *app) eachLogin(cmd *cobra.Command, args []string, f func(*ssh.Logins, ssh.Target) error) error {
	current, err := a.client.Farm(cmd.Context())
	if err != nil {
		return err
	}
	fleet, err := fleetWithLogins(current, args[0])
	if err != nil {
		return err
	}
	hosts := args[1:]
	for _, host := range hosts {
		if !slices.Contains(fleet.Logins(), host) {
			return refuse.Errorf("fleet %s has no host %q%s", fleet.Name, host, refuse.Hint(host, fleet.Logins()))
		}
	}
	if len(hosts) == 0 {
		hosts = fleet.Logins()
	}
	h, err := a.homeThere(cmd.Context(), "`"+cmd.CommandPath()+"`", false)
	if err != nil {
		return err
	}
	var errs []error
	for _, host := range hosts {
		errs = append(errs, f(ssh.NewLogins(h), ssh.TargetOf(fleet, host)))
	}
	return errors.Join(errs...)
}

func fleetWithLogins(f farm.Farm, name string) (farm.Fleet, error) {
	var names []string
	for _, fleet := range f.Fleets {
		switch names = append(names, fleet.Name); {
		case fleet.Name != name:
		case len(fleet.Logins()) == 0:
			return fleet, refuse.Errorf("fleet %s is not reached by SSH, so there is nothing to log in to", name)
		default:
			return fleet, nil
		}
	}
	return farm.Fleet{}, refuse.Errorf("the farm has no fleet %q%s", name, refuse.Hint(name, names))
}
