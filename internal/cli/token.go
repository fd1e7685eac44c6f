package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/token"
)

func (a *app) token() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make and revoke tokens, for use over a network",
		Long:  "Make and revoke tokens for a server that runs with --listen. A client sets CROFT_SERVER, and CROFT_TOKEN or CROFT_TOKEN_FILE.",
	}
	makeParent(cmd)
	cmd.AddCommand(a.tokenCreate(), a.tokenLs(), a.tokenRevoke())
	return cmd
}

func (a *app) tokenCreate() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create",
		Aliases: []string{"add", "new"},
		Short:   "Make a token, and print it this once",
		Example: `  croft token create --name laptop
  croft token create --role viewer --name prometheus --expires never`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return refuse.Errorf("%.64q needs a flag: --user for whose token it is, or --name for what to call it", args[0])
			}
			return nil
		},
	}
	var ask api.TokenRequest
	cmd.Flags().StringVar(&ask.User, "user", "", "the `ACCOUNT` on the server's machine that it stands for (default: yours)")
	cmd.Flags().StringVar((*string)(&ask.Role), "role", string(team.User), "its `ROLE`: viewer, user or admin")
	cmd.Flags().StringVar(&ask.Name, "name", "", "a `NAME` to know it by")
	expires := cmd.Flags().String("expires", "", "a `DURATION` after which it stops working, or never (default 90d)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if ask.Forever = strings.EqualFold(*expires, "never"); cmd.Flags().Changed("expires") && !ask.Forever {
			if ask.Life, err = unit.ParseDuration(*expires); err != nil || ask.Life <= 0 {
				return refuse.Errorf("--expires: %.64q is not a time to last; write one such as 12h or 30d, or never", *expires)
			}
		}
		made, err := a.client.MakeToken(cmd.Context(), ask)
		switch {
		case err != nil:
			return err
		case a.asJSON:
			return printJSON(a, made)
		}
		a.printf("%s\n", made.Secret)
		a.notef("that is token %s, for %s as %s, expiring %s; put it in CROFT_TOKEN, as it is not shown again", made.ID, made.Name, made.Role, clockOrNever(made.Expires))
		return nil
	}
	return a.reports(cmd)
}

func clockOrNever(at *time.Time) string {
	if at == nil {
		return "never"
	}
	return at.Local().Format("2006-01-02 15:04")
}

func (a *app) tokenLs() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List your tokens, or as an administrator everyone's",
		Args:    needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			tokens, err := a.client.Tokens(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.asJSON:
				return printJSON(a, tokens)
			case len(tokens) == 0:
				a.notef("no tokens; `croft token create` makes one")
			}
			list := &table{header: []string{"ID", "NAME", "USER", "ROLE", "EXPIRES", "LAST USED", "MADE BY"}}
			for _, t := range tokens {
				expires := text(clockOrNever(t.Expires))
				if t.Expired(time.Now()) {
					expires = cell{"expired", red}
				}
				maker := t.Maker
				if t.Parent != "" {
					maker += ", with " + t.Parent
				}
				list.add(text(t.ID), text(t.Label), text(t.Name), text(string(t.Role)), expires, text(clockOrNever(t.Used)), text(maker))
			}
			a.printTable(list)
			return nil
		},
	})
}

func (a *app) tokenRevoke() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:     "revoke ID|NAME|TOKEN",
		Aliases: []string{"rm", "delete"},
		Short:   "End a token at once, and those that were made with it",
		Args:    needs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := args[0]
			if strings.HasPrefix(name, token.Prefix) { // a secret has no place in a URL
				name = token.IDOf(name)
			}
			revoked, err := a.client.RevokeToken(cmd.Context(), name)
			switch {
			case err != nil:
				return err
			case a.asJSON:
				return printJSON(a, revoked)
			}
			for _, t := range revoked {
				a.printf("revoked %s (%s, for %s)\n", t.ID, printable(cmp.Or(t.Label, "unnamed")), printable(t.Name))
			}
			return nil
		},
	})
}
