package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device/devicetest"
	"github.com/croft/croft/internal/runner/proctree"
)

// deputy is the process that acts for a user now.
func (u *user) deputy() proctree.Identity {
	u.Helper()
	return u.linked(filepath.Join(u.own(), "deputy"))
}

// spool is that of a job's only allocation.
func (u *user) spool(name string) string {
	u.Helper()
	found, _ := filepath.Glob(filepath.Join(u.own(), "spool", u.show(name).ID+"-*"))
	equal(u, "spools", len(found), 1)
	return found[0]
}

func (u *user) runner(name string) proctree.Identity {
	u.Helper()
	return u.linked(filepath.Join(u.spool(name), "claim"))
}

func (u *user) linked(path string) proctree.Identity {
	u.Helper()
	who, err := os.Readlink(path)
	u.must(err)
	id, err := proctree.ParseIdentity(who)
	u.must(err)
	return id
}

func (u *user) does(script string) string {
	u.Helper()
	r := u.sh(script)
	if r.status != 0 {
		u.Fatalf("%s: status %d\n%s", script, r.status, r.err)
	}
	return r.out
}

func TestSharedTasksAreTheirOwnersAndHaveNothingOfTheServers(t *testing.T) {
	l := bareLab(t)
	alice, bob, root := l.alice, l.bob, l.root
	root.must(os.Mkdir(root.home, 0o700))
	root.write(filepath.Join(root.home, "left-open"), "from before it was shared")
	l.serve("SERVERS_OWN=canary")
	root.write("farm.yaml", "fleets: {here: {cards: none, cpus: 4}}")
	root.ok("farm", "apply")
	l.join(alice, l.admins)

	const who = "id -u; id -g; id -G; grep -E '^(Uid|Gid|CapEff)' /proc/self/status"
	for _, u := range []*user{alice, bob} {
		equal(u, "the task's identity", u.ok("run", "--", "sh", "-c", who), u.does(who))
	}
	equal(root, "root's task", root.ok("run", "--", "id", "-u"), "0\n")

	task := bob.hold("held")
	for _, p := range []proctree.Identity{task, bob.runner("held"), bob.deputy()} {
		proc := "/proc/" + strconv.Itoa(p.PID)
		environ := bob.read(proc + "/environ")
		bob.has(environ, "HOME="+bob.dir)
		equal(bob, "it has the server's variables", strings.Contains(environ, "canary"), false)
		files, _ := filepath.Glob(proc + "/fd/*")
		for _, file := range files {
			if target, _ := os.Readlink(file); strings.HasPrefix(target, root.home) && !strings.HasPrefix(target, bob.own()) {
				t.Errorf("process %d has %s open", p.PID, target)
			}
		}
	}
	program := fmt.Sprintf("$(readlink /proc/%d/exe)", bob.runner("held").PID)
	bob.does("p=" + program + `; test -x "$p" -a ! -O "$p" -a ! -w "$p" -a ! -w "${p%/*}"`)

	// Root knows every name in the home, and Alice tries each.
	var readable []string
	root.must(filepath.WalkDir(root.home, func(path string, _ os.DirEntry, _ error) error {
		if !strings.HasPrefix(path, alice.own()) && filepath.Base(path) != "croft" && filepath.Base(path) != "croft.sock" {
			readable = append(readable, path)
		}
		return nil
	}))
	root.has(strings.Join(readable, " "), "croft.db-wal", "left-open", "/journal")
	equal(alice, "what she can open", alice.does("for f in "+strings.Join(readable, " ")+`; do if test -r $f -o -w $f; then echo $f; fi; done`), "")

	// A task finds this server though its submitter named it in a way that means nothing to it.
	bob.env = append(bob.env, "CROFT_HOME=../home")
	bob.has(bob.ok("run", "--", "sh", "-c", "cd /; "+binary+" ls"), "held")
}

func TestSharedTasksAreLimitedByTheKernel(t *testing.T) {
	for _, mode := range []proctree.Mode{proctree.V2, proctree.V1} {
		t.Run(string(mode), func(t *testing.T) {
			site := proctree.Detect(mode)
			if site.Mode() != mode || !site.KernelLimitsMemory() {
				t.Skip("this machine has no such cgroups")
			}
			l := newLab(t, "", "CROFT_CGROUPS="+string(mode))
			u := l.alice
			u.has(u.croft("run", "--memory", "40MB", "--", "sh", "-c", hog+"; true").err, "out_of_memory")
			task := u.hold("held", "--memory", "64MB")
			within := 0
			for line := range strings.Lines(u.read(fmt.Sprintf("/proc/%d/cgroup", task.PID))) {
				if strings.Contains(line, fmt.Sprintf("/croft-user-%d/croft-", u.as.Owner)) {
					within++
				}
			}
			want := 2 // one hierarchy tracks, and another limits
			if site.V2Memory {
				want = 1
			}
			equal(u, "hierarchies in which it has a cgroup of its own", within, want)
		})
	}
}

func TestSharedTasksOutliveTheServerAndTheirDeputy(t *testing.T) {
	l := newLab(t, "")
	alice, root := l.alice, l.root
	task, first := alice.hold("long"), alice.deputy()
	alice.kill(first)
	alice.eventually("another deputy has come", func() bool { return alice.croft("logs", "long").status == 0 })

	// This one cannot notice that the server has gone.
	second := alice.deputy()
	alice.must(second.Signal(syscall.SIGSTOP))
	root.killServer()
	alice.exits(1, "an administrator", "ls")
	alice.exits(2, "only root", "serve")
	alice.exits(2, "only root", "serve", "--shared")

	root.ok("ls") // which starts the server, with no flags
	alice.reaches("long", job.Running)
	alice.eventually("the stopped deputy is gone", func() bool { return !second.Alive() })
	equal(alice, "the task is alive", task.Alive(), true)
	alice.open("long")
	alice.env = append(alice.env, "CROFT_HOME=", "CROFT_SYSTEM_SOCKET="+l.socket)
	equal(alice, "attempts", len(alice.reaches("long", job.Succeeded).TaskList[0].Attempts), 1)

	last := alice.deputy()
	root.ok("shutdown")
	alice.eventually("the deputy has left with the server", func() bool { return !last.Alive() })
	alice.exits(1, "an administrator", "ls") // and no server of her own takes its place
}

func TestSabotageHarmsOnlyItsAuthor(t *testing.T) {
	l := newLab(t, "")
	alice, bob, root := l.alice, l.bob, l.root
	neighbour := alice.hold("neighbour")
	private := filepath.Join(l.base, "private")
	root.must(os.Mkdir(private, 0o700))
	root.write(filepath.Join(private, "log"), "root's canary")
	alice.does("mkdir kept; echo canary >kept/log")

	// Links, where the server would read, append or delete.
	for _, target := range []string{private, alice.path("kept")} {
		id := strings.TrimSpace(bob.ok("submit", "--", "echo", "mine"))
		bob.ok("wait", id)
		spool := bob.spool(id)
		bob.eventually("it is tidied up", func() bool { return bob.does("ls "+spool) == "log\n" })
		bob.does(fmt.Sprintf("cd %s; rm -rf %s checkpoints; ln -s %s %[2]s; ln -s %[3]s checkpoints; ln -sf %[3]s/log runner.log", bob.own(), spool, target))
		for _, u := range []*user{bob, root} {
			r := u.croft("logs", id)
			u.has(r.err, "permission denied")
			equal(u, "the log", r.out, "")
		}
		root.croft("rm", id)
		bob.does("cd " + bob.own() + "; rm -f checkpoints")
	}
	equal(root, "root's file", root.read(filepath.Join(private, "log")), "root's canary")
	equal(alice, "Alice's file", alice.read("kept/log"), "canary\n")

	// A journal that never opens, a runner that is stopped, and a task that ignores signals.
	task := bob.hold("stubborn")
	runner := bob.runner("stubborn")
	bob.must(runner.Signal(syscall.SIGSTOP))
	bob.does("cd " + bob.spool("stubborn") + "; rm journal; mkfifo journal")
	bob.kill(bob.deputy())
	root.ok("cancel", "--kill", "stubborn")
	equal(alice, "her next job", alice.ok("run", "--", "echo", "unharmed"), "unharmed\n")
	root.reaches("stubborn", job.Cancelled)
	equal(bob, "his task or its runner is alive", task.Alive() || runner.Alive(), false)
	equal(alice, "her task is alive", neighbour.Alive(), true)
}

func TestLockedAndDeletedAccountsStartNothing(t *testing.T) {
	l := newLab(t, "cards: none, cpus: 1")
	alice, bob, root := l.alice, l.bob, l.root
	bob.ok("run", "--name", "past", "--", "echo", "kept")
	root.hold("blocker")
	hers, his := alice.submit("touch ran"), bob.submit("touch ran")
	l.admin("usermod", "--expiredate", "1", alice.as.Name)
	l.admin("userdel", "--force", bob.as.Name)
	for u, words := range map[*user]string{alice: "has expired", bob: "no longer exists"} {
		u.eventually("it is noticed", func() bool { return strings.Contains(u.croft("submit", "--dry-run", "--", "true").err, words) })
		u.exits(2, words, "submit", "--", "true")
	}
	root.open("blocker")
	root.has(root.failsWith(hers, job.Setup).Message, alice.as.Name+" has expired")
	root.has(root.failsWith(his, job.Setup).Message, "no longer exists")
	equal(root, "something ran", alice.sh("test -e ran").status == 0 || bob.sh("test -e ran").status == 0, false)
	equal(root, "his log", root.ok("logs", "past"), "kept\n")
	root.ok("rm", "past")
}

func TestAHomeThatOthersCannotReachIsNotShared(t *testing.T) {
	l := bareLab(t)
	closed := filepath.Join(l.base, "closed")
	l.root.must(os.Mkdir(closed, 0o700))
	for home, words := range map[string]string{closed: "cannot pass through " + closed, l.bob.dir: "others than root can change " + l.bob.dir} {
		u := *l.root
		u.env = append(u.env[:len(u.env):len(u.env)], "CROFT_HOME="+filepath.Join(home, "croft"))
		u.exits(2, words, "serve", "--shared")
	}
	// A folder with other uses is not closed up.
	u := *l.root
	u.env = append(u.env[:len(u.env):len(u.env)], "CROFT_HOME="+l.base)
	u.write(filepath.Join(l.base, "public"), "")
	u.exits(2, "a folder of its own", "serve", "--shared")
	l.bob.does("test -r " + filepath.Join(l.base, "public"))
	l.root.exits(2, "others than root can change", "serve", "--shared", "--socket", l.bob.path("croft.sock"))
	l.root.exits(2, "add --shared", "serve", "--socket", l.socket)
}

// openToAll lets every account run a stand-in that is in a test's temporary folder.
func openToAll(u *user, dir string) {
	u.Helper()
	u.must(os.Chmod(filepath.Dir(dir), 0o711))
	u.does("cd " + dir + "; touch calls; chmod -R a+rX .; chmod a+w calls")
}

func TestACopiedLabelCountsForNothing(t *testing.T) {
	smi := devicetest.NewNVIDIA(t)
	smi.Set(card("a"))
	l := newLab(t, "cpus: 8", "PATH="+smi.Dir+":"+os.Getenv("PATH"))
	alice, bob, root := l.alice, l.bob, l.root
	openToAll(root, smi.Dir)
	task := alice.hold("modest", "--gpu-mem", "9GB")
	bob.does(fmt.Sprintf(`prlimit --locks=$(awk '/file locks/ {print $4}' /proc/%d/limits): sleep 600 >/dev/null 2>&1 & echo $! >forger.pid`, task.PID))
	forger := bob.process("forger")
	defer bob.kill(forger)
	hers, _ := proctree.MarkOf(task.PID)
	bob.eventually("he has her label", func() bool { his, _ := proctree.MarkOf(forger.PID); return his == hers })

	smi.Set(card("a", using(task.PID, 8*unit.GiB), using(forger.PID, 20*unit.GiB)))
	openToAll(root, smi.Dir)
	root.eventually("he is seen as an outsider", func() bool {
		outsiders := root.cards()[0].Outsiders
		return len(outsiders) == 1 && outsiders[0].PID == forger.PID
	})
	readings := map[string]bool{}
	alice.eventually("her runner has seen him more than once", func() bool {
		if reading := alice.read(filepath.Join(alice.own(), "gpus.json")); strings.Contains(reading, ":"+strconv.Itoa(forger.PID)+",") {
			readings[reading] = true
		}
		return len(readings) > 1 || !task.Alive()
	})
	equal(alice, "her task is alive", task.Alive(), true)

	// Nor does his process keep her allocation from being proven dead.
	alice.kill(alice.runner("modest"))
	alice.failsWith("modest", job.Lost)
	equal(bob, "his process is alive", forger.Alive(), true)
}

func TestRootMakesTheSlicesOfOtherAccounts(t *testing.T) {
	smi := devicetest.NewMIG(t, 1) // which only root can run
	l := newLab(t, "cpus: 8, sharing: mig, reshape: true", "PATH="+smi.Dir+":"+os.Getenv("PATH"))
	given := l.alice.givenCard("--gpu-mem", "4GB")
	equal(l.alice, "her slice", given, smi.Instances()[0].UUID)
}
