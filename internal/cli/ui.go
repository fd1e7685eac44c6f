package cli

import (
	"cmp"
	"fmt"
	"html"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
)

// dashboardLink is the JSON of `croft ui`.
type dashboardLink struct {
	// URL logs in once, until ExpiresAt. Address is the dashboard's own.
	URL       string    `json:"url"`
	Address   string    `json:"address"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (a *app) ui() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open the dashboard",
		Long: "Print a link that logs you in to the dashboard, once and within two minutes, and open it if there is a browser.\n" +
			"A server on this machine then serves the dashboard on loopback until it stops.",
		Example: `  croft ui
  croft ui --port 8600      # on your laptop: ssh -L 8600:127.0.0.1:8600 THIS-MACHINE`,
		Args: needs(0, 0),
	}
	noOpen := cmd.Flags().Bool("no-open", false, "only print the link, as --json does too")
	port := cmd.Flags().Int("port", 0, "serve it on port `N` of loopback (default: any that is free)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		invitation, err := a.client.Invite(cmd.Context(), api.Invite{Port: *port})
		if err != nil {
			return err
		}
		address := "http://" + invitation.Address
		if invitation.Address == "" {
			w, err := a.whereabouts()
			if err != nil {
				return err
			}
			address = w.Name
		}
		link := dashboardLink{address + "/login#code=" + url.QueryEscape(invitation.Code), address, invitation.ExpiresAt}
		if a.asJSON {
			return printJSON(a, link)
		}
		a.printf("%s\n", link.URL)
		if opener := browserCommand(); opener != nil && !*noOpen {
			if err = openPrivately(opener, link.URL); err == nil {
				a.notef("opening it in your browser; the link works once, within two minutes")
				return nil
			}
			a.notef("could not open a browser: %v", err)
		}
		a.notef("the link works once, within two minutes")
		if _, port, local := strings.Cut(invitation.Address, ":"); local {
			host, _ := os.Hostname() // it is only an example
			a.notef("from another machine, first run there: ssh -N -L %s:%s %s", port, invitation.Address, cmp.Or(host, "HOST"))
		}
		return nil
	}
	return a.reports(cmd)
}

// browserCommand is nil where there is no screen to open a browser on.
func browserCommand() []string {
	var command []string
	switch chosen := strings.Fields(os.Getenv("BROWSER")); {
	case os.Getenv("SSH_CONNECTION") != "": // a browser at the other end could not read a file here
		return nil
	case len(chosen) > 0:
		command = chosen
	case runtime.GOOS == "darwin":
		command = []string{"open"}
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		command = []string{"xdg-open"}
	}
	return command
}

// openPrivately gives a browser a file that leads to a link, since anyone on the machine can read a command's arguments.
func openPrivately(opener []string, link string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	dir := filepath.Join(cache, "croft")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	page, err := os.CreateTemp(dir, "login") // only its owner can read it
	if err != nil {
		return err
	}
	defer os.Remove(page.Name()) //nolint:errcheck // it has been renamed, unless something else failed
	_, err = fmt.Fprintf(page, `<!doctype html><meta http-equiv="refresh" content="0;url=%s"><title>croft</title><a href="%[1]s">Open the dashboard</a>`, html.EscapeString(link))
	path := filepath.Join(dir, "login.html")
	if err = cmp.Or(err, page.Close()); err != nil {
		return err
	}
	if err := os.Rename(page.Name(), path); err != nil {
		return err
	}
	browser := exec.Command(opener[0], append(opener[1:], path)...) // it outlives this command
	browser.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := browser.Start(); err != nil {
		return err
	}
	return browser.Process.Release()
}
