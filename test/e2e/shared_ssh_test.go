package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device/devicetest"
	"github.com/croft/croft/test/engines"
)

// give writes a private file of the user's, as they would.
func (u *user) give(name, text string) {
	u.Helper()
	cmd := exec.Command("sh", "-c", `umask 77; mkdir -p "$(dirname "$1")" && cat >"$1"`, "sh", u.path(name))
	cmd.Dir, cmd.Stdin, cmd.SysProcAttr = "/", strings.NewReader(text), u.as.attributes()
	if out, err := cmd.CombinedOutput(); err != nil {
		u.Fatalf("writing %s: %v: %s", name, err, out)
	}
}

// enterProject has the user work in a folder below their home folder, so that a snapshot leaves their keys behind.
func (u *user) enterProject() {
	u.give("project/input", u.as.Name)
	u.dir = u.path("project")
}

// labHost is a real sshd, at which the lab's accounts may have logins and root has none.
type labHost struct {
	*lab
	address, knownHosts, workdir string
}

func (l *lab) startHost(settings ...string) labHost {
	l.root.Helper()
	sshd := engines.Up(l.root.T, "sshd", append(settings, "TEST_SSH_USERS="+l.alice.as.Name+" "+l.bob.as.Name)...)
	h := labHost{l, sshd.Get("TEST_SSH_ADDRESS"), l.root.read(sshd.Get("TEST_SSH_KNOWN_HOSTS")), filepath.Join(l.base, "scratch")}
	l.root.must(errors.Join(os.Mkdir(h.workdir, 0o700), os.Chmod(h.workdir, 0o777|os.ModeSticky)))
	for _, u := range []*user{l.alice, l.bob} {
		l.admin("usermod", "--password", "*", u.as.Name) // with none at all, sshd takes the account to be locked
		u.give(".ssh/known_hosts", h.knownHosts)
		equal(u, "ssh-keygen", u.sh("ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519").status, 0)
		u.enterProject()
	}
	return h
}

// letIn authorizes a user's key. With smi, their sessions have that stand-in for nvidia-smi.
func (h labHost) letIn(u *user, smi *devicetest.NVIDIA) {
	u.Helper()
	options := ""
	if smi != nil {
		u.must(errors.Join(os.Chmod(filepath.Dir(smi.Dir), 0o711), os.Chmod(smi.Dir, 0o777), os.Chmod(filepath.Join(smi.Dir, "nvidia-smi"), 0o755)))
		options = fmt.Sprintf(`command="PATH=%s:$PATH exec sh" `, smi.Dir)
	}
	u.give("../.ssh/authorized_keys", options+u.read("../.ssh/id_ed25519.pub"))
}

func (h labHost) apply(settings string) {
	h.root.Helper()
	h.serve()
	h.root.write("farm.yaml", fmt.Sprintf("fleets: {lab: {backend: ssh, hosts: [%q], workdir: %s, %s}}", h.address, h.workdir, settings))
	h.root.ok("farm", "apply")
}

// showCards has a stand-in list some cards to every account.
func showCards(t *testing.T, smi *devicetest.NVIDIA, cards ...gpu.Status) {
	t.Helper()
	smi.Set(cards...)
	if out, err := exec.Command("chmod", "-R", "a+rwX", smi.Dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// runsAsItself checks that a job runs somewhere as the user, with their files there and back.
func (u *user) runsAsItself(flags ...string) {
	u.Helper()
	args := append(append([]string{"run", "--output", "result"}, flags...), "--", "sh", "-c", "id -un; cp input result")
	equal(u, "the task's account", u.ok(args...), u.as.Name+"\n")
	equal(u, "the output and its owner", u.sh("cat result; stat -c ' %U' result").out, u.as.Name+" "+u.as.Name+"\n")
}

func TestEachOwnerReachesSSHHostsByTheirOwnLogin(t *testing.T) {
	h := bareLab(t).startHost()
	alice, bob := h.alice, h.bob
	h.letIn(alice, nil)
	h.apply("cards: none, cpus: 2")

	// Bob's job is first in the queue, and his login is refused.
	id := bob.submit("id -un", "--cpus", "2")
	bob.eventually("he is told how to log in", func() bool { return strings.Contains(bob.ok("why", id), "croft farm login") })
	if said := alice.ok("why", id); strings.Contains(said, "Permission denied") || !strings.Contains(said, "closed to its owner") {
		t.Errorf("she is told of his login: %s", said)
	}
	alice.runsAsItself()
	alice.keepsASecret()
	alice.nowhereIn(secretMark, h.workdir)
	equal(alice, "her host's trouble", alice.status().Fleets[0].Workers[0].Unreachable, "")
	h.root.has(h.root.status().Fleets[0].Workers[0].Unreachable, "cannot be reached")
	bob.has(bob.status().Fleets[0].Workers[0].Unreachable, bob.as.Name, "Permission denied")
	bob.has(bob.exits(1, "", "doctor").out, "Permission denied")
	alice.ok("doctor")
	equal(bob, "his job", bob.show(id).State, job.Queued)

	h.letIn(bob, nil)
	t.Cleanup(func() { bob.exits(0, "logged out", "farm", "logout", "lab") })
	bob.exits(0, "logged in to", "farm", "login", "lab")
	bob.ok("wait", id)
	equal(bob, "his task's account", bob.ok("logs", id), bob.as.Name+"\n")
}

func TestColleaguesShareAHostsCards(t *testing.T) {
	h := bareLab(t).startHost()
	alice, bob := h.alice, h.bob
	hers, his := devicetest.NewNVIDIA(t), devicetest.NewNVIDIA(t)
	showCards(t, hers, card("a"), card("b"))
	showCards(t, his, card("a"), card("b"))
	h.letIn(alice, hers)
	h.letIn(bob, his)
	h.apply("cpus: 8, shared: true")

	task := alice.hold("first", "--gpu", "1")
	held, free := "a", "b"
	if len(alice.cards()[0].Holders) == 0 {
		held, free = free, held
	}
	busy := map[string]gpu.Status{held: card(held, using(task.PID, unit.GiB)), free: card(free)}
	showCards(t, hers, busy["a"], busy["b"])
	showCards(t, his, busy["a"], busy["b"])
	equal(bob, "his card", bob.givenCard("--gpu", "1"), uuid(free))
	for range 2 { // the two logins take turns to describe the host
		for _, c := range bob.cards() {
			equal(bob, "outsiders on a card", len(c.Outsiders), 0)
		}
	}

	// Her login now says that the host has no free card, and then that it has others than it does.
	showCards(t, hers, card("a", using(1, 40*unit.GiB)), card("b", using(1, 40*unit.GiB)))
	equal(bob, "his card", bob.givenCard("--gpu", "1"), uuid(free))
	showCards(t, hers, card("phantom"))
	equal(bob, "his card", bob.givenCard("--gpu", "1"), uuid(free))
	alice.open("first")
	alice.reaches("first", job.Succeeded)
}
