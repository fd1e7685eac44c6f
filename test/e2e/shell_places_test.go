package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/terminal"
	"github.com/croft/croft/internal/provider/providertest"
	"github.com/croft/croft/internal/store"
)

func TestAShellOnASharedServerIsItsOwnersAlone(t *testing.T) {
	l := openLab(t)
	near := l.alice.shell()
	near.enter(`echo "$(id -un) $(stat -c %U $(tty))"`, l.alice.as.Name+" "+l.alice.as.Name, prompt)
	near.controlsJobs()

	admin := api.NewClient(func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", l.socket) })
	defer admin.Close()
	if _, err := admin.Terminal(t.Context(), "1", terminal.Ask{Read: true}); err == nil || !strings.Contains(err.Error(), "only they can") {
		t.Errorf("an administrator's call gave %v", err)
	}

	far := l.laptop(l.alice.as.Name, "user").shell()
	far.enter("kept=yes; id -un", l.alice.as.Name, prompt)
	l.root.killServer()
	<-l.stopped
	far.press("echo still $kept\r")
	l.serve()
	far.expect("still yes")
	far.press("exit 6\r")
	far.ends(6)
	near.press("exit 0\r")
	near.ends(0)
}

// callerOf is the account at the other end of a connection on loopback.
func callerOf(address string) string {
	_, port, _ := strings.Cut(address, ":")
	number, _ := strconv.Atoi(port)
	table, _ := os.ReadFile("/proc/net/tcp")
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); fields[1] == fmt.Sprintf("0100007F:%04X", number) && fields[3] == "01" {
			return fields[7]
		}
	}
	return ""
}

func TestAWebhookIsCalledByItsJobsOwner(t *testing.T) {
	l := newLab(t, "")
	h, caller := l.alice.webhook(), make(chan string, 1)
	h.mu.Lock()
	h.onCall = func(from string) { caller <- callerOf(from) }
	h.mu.Unlock()
	l.alice.ok("run", "--notify", h.url, "--", "true")
	l.alice.delivery("1", store.Delivered)
	equal(l.alice, "the caller", <-caller, fmt.Sprint(l.alice.as.Owner))
	if seen := l.bob.ok("ls", "-a", "--json") + l.bob.ok("show", "1", "--json"); strings.Contains(seen, "127.0.0.1") || strings.Contains(seen, "deliver") {
		t.Errorf("a colleague sees %s", seen)
	}
}

func TestAShellOnARentedMachine(t *testing.T) {
	vendor := providertest.Start(t, farm.Lambda)
	u := bareUser(t, vendor.Environ...)
	u.write("farm.yaml", fmt.Sprintf("fleets: {far: {backend: lambda, endpoint: %q, idle: 1s, allow_unattended: true}}", vendor.Endpoint))
	u.ok("farm", "apply")
	s := u.shell("--gpu", "1", "--budget", "20", "-y")
	s.controlsJobs()
	s.press("exit 0\r")
	s.ends(0)
	u.eventually("nothing is billed", func() bool { return len(vendor.Machines()) == 0 })
}

func shellInside(b boxed) {
	s := b.onScreen(append([]string{"shell", "--env", "PS1=" + prompt}, b.flags()...)...)
	s.expect(prompt)
	s.enter("ls -d /.crof*", "/.croft", prompt)
	s.controlsJobs()
	s.press("exit 9\r")
	s.ends(9)
	equal(b.user, "piped output", b.piping("echo in", append([]string{"shell"}, b.flags()...)...).out, "in\n")
}
