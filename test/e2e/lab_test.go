package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/account"
)

// lab is a shared server, with two real accounts that are made for one test.
type lab struct {
	// root runs the server. Its home is everyone's CROFT_HOME.
	root       *user
	alice, bob *user
	// base is a folder that all can pass through, and socket the server's --socket.
	base, socket string
	// admins is the server's --admin-group, which starts empty.
	admins string
	// flags are added to the command that serve runs.
	flags []string
	// stopped is closed when the latest server has exited.
	stopped chan struct{}
}

// unixAccount is an account of the machine.
type unixAccount struct {
	account.Account
	groups []uint32
}

func (a *unixAccount) attributes() *syscall.SysProcAttr {
	if a == nil {
		return nil
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(a.Owner), Gid: uint32(a.GID), Groups: a.groups}}
}

// newLab has a running server, and a farm with no cards unless a fleet's settings are given. env is everyone's.
func newLab(t *testing.T, fleet string, env ...string) *lab {
	t.Helper()
	l := bareLab(t, env...)
	l.serve()
	if fleet == "" {
		fleet = "cards: none, cpus: 4"
	}
	l.root.write("farm.yaml", "fleets: {here: {"+fleet+"}}")
	l.root.ok("farm", "apply")
	return l
}

// bareLab has its accounts, and no server until serve is called.
func bareLab(t *testing.T, env ...string) *lab {
	t.Helper()
	if _, err := exec.LookPath("useradd"); err != nil || os.Geteuid() != 0 {
		if os.Getenv("CI") != "" {
			t.Fatal("making accounts needs root and useradd")
		}
		t.Skip("making accounts needs root and useradd")
	}
	base, err := os.MkdirTemp("/tmp", "croft-lab") //nolint:usetesting // other accounts must reach it
	if err = errors.Join(err, os.Chmod(base, 0o755)); err != nil {
		t.Fatal(err)
	}
	l := &lab{base: base, socket: filepath.Join(base, "run", "croft.sock"), admins: newName("admins")}
	t.Cleanup(func() { _ = os.RemoveAll(base) }) // the test's result does not depend on it
	l.root = bareUser(t, env...)
	l.root.home = filepath.Join(base, "home")
	l.root.env = append(l.root.env, "CROFT_HOME="+l.root.home, "CROFT_SYSTEM_SOCKET="+filepath.Join(base, "no-system-socket"))
	l.admin("groupadd", l.admins)
	l.root.last = func() {
		if l.stopped != nil {
			<-l.stopped
		}
		l.admin("groupdel", l.admins)
	}
	l.alice, l.bob = l.newAccount("alice"), l.newAccount("bob")
	return l
}

func newName(stem string) string { return "croft-" + stem + "-" + strings.ToLower(rand.Text()[:6]) }

var accountTools sync.Mutex

// admin runs a tool that changes the user database, which locks itself against a second.
func (l *lab) admin(tool ...string) {
	l.root.Helper()
	accountTools.Lock()
	defer accountTools.Unlock()
	var out []byte
	var err error
	for range 5 { // another test binary may hold the lock
		if out, err = exec.Command(tool[0], tool[1:]...).CombinedOutput(); err == nil || !strings.Contains(string(out), "lock") {
			break
		}
	}
	if err != nil {
		l.root.Errorf("%s: %v\n%s", tool, err, out)
	}
}

// newAccount makes an account, whose folder to work in is its home folder and is closed to others.
func (l *lab) newAccount(stem string) *user {
	l.root.Helper()
	name, dir := newName(stem), filepath.Join(l.base, stem)
	l.admin("useradd", "--no-log-init", "--user-group", "--no-create-home", "--home-dir", dir, "--shell", "/bin/sh", "--uid", freshID(), name)
	a, err := account.Find(context.Background(), name)
	l.root.must(err)
	u := &user{T: l.root.T, home: l.root.home, dir: dir, as: &unixAccount{Account: a, groups: []uint32{uint32(a.GID)}}}
	u.must(errors.Join(os.Mkdir(dir, 0o700), os.Chown(dir, int(a.Owner), a.GID)))
	races := filepath.Join(dir, "race")
	u.env = append(slices.Clone(l.root.env), "HOME="+dir, "USER="+name, "GORACE=atexit_sleep_ms=0 log_path="+races)
	before := l.root.last
	l.root.last = func() {
		before()
		reports, _ := filepath.Glob(races + ".*")
		for _, path := range reports {
			u.Errorf("data race:\n%s", u.read(path))
		}
		said := regularText(filepath.Join(u.own(), "server.log")) + regularText(filepath.Join(u.own(), "runner.log"))
		if said != "" && u.Failed() || strings.Contains(said, "panic") || strings.Contains(said, "DATA RACE") {
			u.Errorf("the deputy and runners of %s said:\n%s", stem, said)
		}
		if _, err := account.Find(context.Background(), name); err == nil {
			l.admin("userdel", "--force", name)
		}
	}
	return u
}

// regularText is what a file holds, unless a test has put something else in its place.
func regularText(path string) string {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := os.ReadFile(path)
	return string(data)
}

// own is the user's folder in the shared home.
func (u *user) own() string { return filepath.Join(u.home, "users", strconv.Itoa(int(u.as.Owner))) }

// freshID is unlikely to be that of an account which another test has just removed.
func freshID() string { return strconv.Itoa(30000 + mathrand.IntN(30000)) }

// join adds a user to a group, as from their next login.
func (l *lab) join(u *user, group string) {
	l.root.Helper()
	l.admin("usermod", "--append", "--groups", group, u.as.Name)
	groups, err := account.Groups(context.Background(), u.as.Account)
	u.must(err)
	u.as.groups = nil
	for _, gid := range groups {
		u.as.groups = append(u.as.groups, uint32(gid))
	}
}

// serve starts the server as a service manager would, and waits until it answers. env is the server's alone.
func (l *lab) serve(env ...string) {
	l.root.Helper()
	l.startWith(env, append([]string{"--shared", "--socket", l.socket, "--admin-group", l.admins}, l.flags...))
}

// start is serve for a server that has only the flags given.
func (l *lab) start(flags ...string) {
	l.root.Helper()
	l.startWith(nil, flags)
}

func (l *lab) startWith(env, flags []string) {
	l.root.Helper()
	l.root.must(os.MkdirAll(l.root.home, 0o700))
	log, err := os.OpenFile(filepath.Join(l.root.home, "server.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	l.root.must(err)
	cmd := exec.Command(binary, append([]string{"serve"}, flags...)...)
	cmd.Env, cmd.Stderr = slices.Concat(l.root.env, env), log
	l.root.must(errors.Join(cmd.Start(), log.Close()))
	stopped := make(chan struct{})
	l.stopped = stopped
	go func() {
		_ = cmd.Wait() // its log says why
		close(stopped)
	}()
	l.root.eventually("the server answers", func() bool {
		select {
		case <-stopped:
			l.root.Fatal("the server has exited")
		default:
		}
		return strings.Contains(regularText(log.Name()), "pid="+strconv.Itoa(cmd.Process.Pid)+" ")
	})
}

// sh runs a script as the user, without croft.
func (u *user) sh(script string) result {
	u.Helper()
	var out, errs strings.Builder
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = u.dir, u.env, &out, &errs, u.as.attributes()
	u.must(cmd.Start())
	_ = cmd.Wait() // the status says it all
	return result{out.String(), errs.String(), cmd.ProcessState.ExitCode()}
}
