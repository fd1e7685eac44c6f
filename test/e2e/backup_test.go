package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/backup"
	"github.com/croft/croft/internal/core/job"
)

// at is the user with another home, whose server is stopped with the test.
func (u *user) at(home string) *user {
	other := u.withEnv("CROFT_HOME=" + home)
	other.home = home
	u.Cleanup(func() { other.croft("shutdown") })
	return other
}

func TestABackupOpensWholeAndLeavesTheFarmAlone(t *testing.T) {
	u := newUser(t, "cards: none, cpus: 1")
	u.write("in", "input\n")
	u.sh("printf hunter2-hunter2 | " + binary + " secret set KEY")
	u.exits(3, "", "run", "--name", "done", "--input", "in", "--output", "out", "--", "sh", "-c", `tee out <in; echo step >"$CROFT_CHECKPOINT_DIR/state"; exit 3`)
	task := u.hold("running", "--secret", "KEY")
	u.submit("echo ran >>queued.txt", "--name", "queued")

	// Jobs go on being submitted meanwhile.
	flooded := make(chan result)
	go func() {
		flooded <- u.sh(`for i in $(seq 200); do [ -e enough ] || ` + binary + ` submit --after queued -- true; done`)
	}()
	u.eventually("the flood has begun", func() bool { return u.croft("show", "5").status == 0 })
	saved := decode[backup.Saved](u, "backup", "../copy")
	u.write("enough", "")
	equal(u, "failed submissions", (<-flooded).err, "")
	u.has(strings.Join(saved.Warnings, ""), "key is left out")
	equal(u, "copies of the secret or its key", u.sh("grep -rl hunter2 ../copy; ls ../copy/secret.key").out, "")
	equal(u, "its mode", u.sh("stat -c %a ../copy").out, "700\n")
	u.exits(2, "replaces nothing", "backup", "../copy")

	copied := u.at(saved.Path)
	jobs := decode[[]api.Job](copied, "ls", "--all")
	for _, j := range jobs {
		if id, _ := strconv.Atoi(j.ID); id > len(jobs) || len(jobs) < 5 {
			t.Fatalf("job %d is among %d", id, len(jobs))
		}
	}
	equal(u, "the running job", copied.show("running").State, job.Running)
	equal(u, "a log", copied.ok("logs", "done"), "input\n")
	copied.has(copied.ok("doctor"), "is sound", "is a backup")
	for _, command := range []string{"cancel running", "rm done", "retry done", "run -- true", "farm apply"} {
		copied.exits(2, "is a backup", strings.Fields(command)...)
	}
	u.exits(2, "still being served", "restore", "--yes", saved.Path)
	equal(u, "the task lives, and the queued one waits", task.Alive() && u.read("queued.txt") == "", true)
	u.sh("rm out")
	u.ok("outputs", "done")
	equal(u, "the original's files", u.read("out"), "input\n")

	// The original is lost.
	u.ok("shutdown")
	u.must(os.Rename(u.home, u.home+"-lost"))
	copied.ok("outputs", "done")
	equal(u, "an output", u.read("job-1/out"), "input\n")
	u.exits(2, "add --yes", "restore", saved.Path)
	u.ok("restore", "--yes", saved.Path)
	copied.failsWith("running", job.Lost)
	copied.ok("wait", "queued")
	equal(u, "the queued job ran, and the lost one is gone", fmt.Sprint(u.read("queued.txt"), task.Alive()), "ran\nfalse")
	u.sh("rm out")
	copied.ok("outputs", "done")
	equal(u, "its output and checkpoint", u.read("out")+u.read(filepath.Join(saved.Path, "checkpoints/1/0/state")), "input\nstep\n")
	copied.ok("rm", "done")
	equal(u, "stored files", stored(filepath.Join(saved.Path, "attachments", strconv.Itoa(os.Geteuid()))), 0)
	copied.ok("wait", strconv.Itoa(len(jobs)))
}

func TestAnAdminBacksUpASharedServerOverTheNetwork(t *testing.T) {
	l := openLab(t)
	l.alice.sh("mkdir p; echo hers >p/in; printf hunter2-hunter2 | " + binary + " secret set KEY")
	l.alice.ok("run", "--input", "p", "--output", "p/out", "--", "sh", "-c", "tee p/out <p/in")
	l.alice.sh("ln -s /etc/shadow " + l.alice.own() + "/link")
	l.alice.exits(2, "administrator", "backup", "mine")
	equal(l.alice, "what a refusal leaves", l.alice.sh("ls -A | grep -e mine -e croft-backup").out, "")

	admin := l.laptop("root", "admin")
	admin.exits(0, "are yours in this folder", "backup", "folder")
	looking := admin.withEnv("CROFT_SERVER=").at(admin.path("folder"))
	equal(admin, "her log", looking.ok("logs", "1"), "hers\n")

	admin.ok("backup", "--with-secret-key", "lab.tar.gz")
	equal(admin, "unpacking", l.root.sh("tar -xf "+admin.path("lab.tar.gz")+" -C "+l.base).err, "")
	copied, hers := l.root.at(filepath.Join(l.base, "lab")), "users/"+filepath.Base(l.alice.own())
	equal(admin, "modes and owners", l.root.sh("cd "+copied.home+"; stat -c '%a %U %F' . secret.key "+hers+" "+hers+"/link").out,
		fmt.Sprintf("700 root directory\n600 root regular file\n700 %s directory\n777 %[1]s symbolic link\n", l.alice.as.Name))
	equal(admin, "her log", copied.ok("logs", "1"), "hers\n")
	copied.ok("outputs", "1")
	equal(admin, "her output", copied.read("job-1/p/out"), "hers\n")
	l.alice.withEnv("CROFT_SERVER=unix://"+l.socket).ok("run", "--", "true")

	l.root.ok("shutdown")
	<-l.stopped
	l.root.ok("restore", "--yes", copied.home)
	copied.ok("status")
	equal(admin, "her secret", l.alice.withEnv("CROFT_SERVER=unix://"+l.socket).ok("run", "--secret", "KEY", "--", "sh", "-c", `echo ${#KEY}`), "15\n")
	copied.ok("shutdown")
	l.serve()
}

func TestARestoredFarmAdoptsWhatRunsElsewhere(t *testing.T) {
	u, _ := sshUser(t)
	u.submit("echo begun; "+gate(u.path("far"))+"; echo result >out", "--name", "far")
	task := u.process("far")
	u.eventually("its log has come", func() bool { return u.ok("logs", "far") == "begun\n" })
	copied := u.at(strings.TrimSpace(u.ok("backup", "../copy")))
	equal(u, "its log in the backup", copied.ok("logs", "far"), "begun\n")
	u.ok("shutdown")
	u.must(os.Rename(u.home, u.home+"-lost"))
	copied.ok("shutdown")
	u.must(os.Rename(copied.home, u.home))
	u.ok("restore", "--yes", u.home)
	equal(u, "the task lives", task.Alive(), true)
	u.open("far")
	u.ok("wait", "far")
	u.ok("outputs", "far")
	equal(u, "its attempts and output", fmt.Sprint(len(u.show("far").TaskList[0].Attempts), u.read("out")), "1result\n")
}
