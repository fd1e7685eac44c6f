// Package ssh reaches machines through the user's own ssh, so that their
// config, jump hosts, keys and known hosts all apply, and is the backend for
// hosts that croft packs itself.
package ssh

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/home"
)

// Target is an account on a machine, and croft's folder there. It goes in allocations' handles.
type Target struct {
	Host    string `json:"host"`
	Config  string `json:"ssh_config,omitempty"`
	Workdir string `json:"workdir,omitempty"`
}

// TargetOf returns the target for one of a fleet's hosts.
func TargetOf(fleet farm.Fleet, host string) Target {
	return Target{Host: host, Config: fleet.SSHConfig, Workdir: fleet.Workdir}
}

// name is unique to the login, and suits a file.
func (t Target) name() string {
	digest := sha256.Sum256([]byte(t.Config))
	return fmt.Sprintf("%s-%x", url.PathEscape(t.Host), digest[:3])
}

// args are ssh's, up to the command: the given options, and those that say where to go.
func (t Target) args(options ...string) []string {
	if t.Config != "" {
		options = append(options, "-F", t.Config)
	}
	host := t.Host
	// An IPv6 address has several colons, and takes its port from the config.
	if name, port, ok := strings.Cut(host, ":"); ok && !strings.Contains(port, ":") {
		host, options = name, append(options, "-p", port)
	}
	return append(options, "-x", "-o", "ServerAliveInterval=15", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "--", host)
}

// Logins holds a home's connections, one for each agent.
type Logins struct {
	// Guest is the account's name, in its deputy on a shared server. Set it before use.
	Guest string

	home home.Home

	mu    sync.Mutex
	links map[agentOf]*remote.Link
}

type agentOf struct {
	Target
	kind string
}

// NewLogins connects to nothing yet.
func NewLogins(h home.Home) *Logins { return &Logins{home: h, links: map[agentOf]*remote.Link{}} }

// Link returns the link to the agent that serves a kind of backend on a target. needs is as in remote.Install.
func (l *Logins) Link(t Target, kind, needs string) (*remote.Link, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if link := l.links[agentOf{t, kind}]; link != nil {
		return link, nil
	}
	id, err := l.home.ID()
	if err != nil {
		return nil, err
	}
	// Hosts often share their home folders.
	install := remote.Install{Kind: kind, Needs: needs, Workdir: t.Workdir, Folder: id + "/" + kind + "-" + t.name(), Runners: filepath.Join(l.home.Dir, "runners")}
	// A fleet's workdir may be the same for everyone, and holds programs.
	if l.Guest != "" && t.Workdir != "" {
		install.Workdir, install.Private = t.Workdir+"/croft-"+url.QueryEscape(l.Guest), true
	}
	link := remote.NewLink(remote.Config{
		Install: install, Name: t.Host, Mirrors: filepath.Join(l.home.Dir, "remote"),
		Dial: func(context.Context) (remote.Shell, error) { return l.dial(t) },
	})
	l.links[agentOf{t, kind}] = link
	return link, nil
}

// Close ends the connections, but for those that a user logged in to.
func (l *Logins) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	var closing sync.WaitGroup
	for _, link := range l.links {
		closing.Go(link.Close)
	}
	closing.Wait()
}

// file is one that the home keeps about a target.
func (l *Logins) file(t Target, suffix string) string {
	return filepath.Join(l.home.Dir, "hosts", t.name()+suffix)
}

func (l *Logins) save(t Target, suffix string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(l.file(t, suffix)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(l.file(t, suffix), data, 0o600)
}

// refusedFile holds why a login failed. While it is there none is tried, since a few more could lock the account.
const refusedFile = ".refused"

// held is why a login is not being tried.
type held string

func (h held) Error() string { return string(h) }
func (held) Unwrap() error   { return remote.ErrHeld }

// Forgive allows one more try of a login that has failed.
func (l *Logins) Forgive(t Target) error {
	if err := os.Remove(l.file(t, refusedFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (l *Logins) socket(t Target) (string, error) {
	return home.ShortSocket("ssh " + l.home.Dir + " " + t.name())
}

func (l *Logins) dial(t Target) (remote.Shell, error) {
	if why, err := os.ReadFile(l.file(t, refusedFile)); err == nil {
		return nil, held(why)
	}
	options := []string{"-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15", "-o", "ControlMaster=no"}
	socket, err := l.socket(t)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(socket); err == nil {
		options = append(options, "-S", socket)
	}
	return startShell(exec.Command("ssh", append(t.args(options...), "exec sh")...), func(said string) error {
		advice := adviceOn(said)
		if advice == "" {
			return errors.New(lastLines(said))
		}
		why := lastLines(said) + "; " + advice
		return cmp.Or(l.save(t, refusedFile, []byte(why)), error(held(why)))
	})
}

// adviceOn says how to mend a failure that trying again would not, and is empty for any other.
func adviceOn(said string) string {
	switch {
	case strings.Contains(said, "REMOTE HOST IDENTIFICATION HAS CHANGED"):
		return "its host key has changed: if that is expected, remove the old one with ssh-keygen -R, and run `croft farm login FLEET`"
	case strings.Contains(said, "Host key verification failed"):
		return "its host key is not known: run `croft farm login FLEET` to check and accept it"
	case strings.Contains(said, "Permission denied ("), strings.Contains(said, "Too many authentication failures"):
		return "croft does not try a refused login again: run `croft farm login FLEET` to answer a password or second factor, or `croft doctor` once your key works"
	}
	return ""
}

// Login lets ssh ask what it needs to on the terminal, and leaves the connection open for the server to use.
// It reports false if one was open already.
func (l *Logins) Login(ctx context.Context, t Target) (fresh bool, err error) {
	socket, err := l.socket(t)
	if err != nil {
		return false, err
	}
	if exec.CommandContext(ctx, "ssh", t.args("-S", socket, "-O", "check")...).Run() == nil {
		return false, l.Forgive(t)
	}
	_ = os.Remove(socket) // one that a dead ssh left would keep the new one from listening
	cmd := exec.CommandContext(ctx, "ssh", t.args("-M", "-N", "-f", "-S", socket, "-o", "ControlPersist=yes", "-o", "BatchMode=no")...)
	// ssh prompts on the terminal itself. It stays behind, and would hold a pipe open for good.
	said, err := os.CreateTemp("", "croft-ssh")
	if err != nil {
		return false, err
	}
	defer os.Remove(said.Name()) //nolint:errcheck // a temporary file
	defer said.Close()           //nolint:errcheck // ssh has its own copy
	if cmd.Stderr = said; term.IsTerminal(int(os.Stderr.Fd())) {
		cmd.Stderr = os.Stderr
	}
	if err := cmd.Run(); err != nil {
		text, _ := os.ReadFile(said.Name())
		return false, fmt.Errorf("could not log in to %s: %s", t.Host, cmp.Or(lastLines(string(text)), err.Error()))
	}
	return true, l.Forgive(t)
}

// Logout closes the connection that Login left open, and reports whether there was one.
func (l *Logins) Logout(ctx context.Context, t Target) (bool, error) {
	socket, err := l.socket(t)
	return err == nil && exec.CommandContext(ctx, "ssh", t.args("-S", socket, "-O", "exit")...).Run() == nil, err
}
