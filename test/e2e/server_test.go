package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite" // the driver, for changeDatabase

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/runner/proctree"
)

func TestTwentyFirstCommandsStartOneServer(t *testing.T) {
	u := bareUser(t)
	var commands []*running
	for range 20 {
		commands = append(commands, u.start("submit", "--", "true"))
	}
	var ids []string
	for _, c := range commands {
		r := c.finish()
		equal(u, "result "+r.err, r.status, 0)
		ids = append(ids, strings.TrimSpace(r.out))
	}
	u.ok(append([]string{"wait"}, ids...)...)
	equal(u, "jobs", len(decode[[]api.Job](u, "ls")), 20)
	equal(u, "servers", strings.Count(u.read(u.home+"/server.log"), "msg=serving"), 1)
	u.exits(1, "already running", "serve")
}

func TestEveryTaskRunsOnceThroughFiftyKills(t *testing.T) {
	const kills, tasks = 50, 3000
	u := newUser(t, "cards: none, cpus: 3")
	random := rand.New(rand.NewPCG(2, 50))
	// Task i waits for kill number i*kills/tasks, so that the sweep lasts through them all on any machine.
	script := fmt.Sprintf(`until [ -e kill$((i * %d / %d)) ]; do sleep 0.01; done; echo $i >>ran; echo out $i`, kills+1, tasks)
	run := u.start("run", "--each", fmt.Sprintf("i=0..%d", tasks-1), "--", "sh", "-c", script)
	u.eventually("the job is there", func() bool { return u.ok("ls", "-q") != "" })
	for kill := range kills {
		server, err := proctree.Identify(u.status().Server.PID)
		u.must(err)
		u.write(fmt.Sprint("kill", kill), "")
		time.Sleep(time.Duration(random.Int64N(int64(150 * time.Millisecond))))
		u.kill(server)
	}
	u.write(fmt.Sprint("kill", kills), "")

	var ran, out strings.Builder
	for i := range tasks {
		fmt.Fprintln(&ran, i)
		fmt.Fprintln(&out, "out", i)
	}
	r := run.finish()
	equal(u, "status: "+r.err, r.status, 0)
	equal(u, "each task ran once", sortedLines(u.read("ran")) == sortedLines(ran.String()), true)
	equal(u, "run printed each line once", sortedLines(r.out) == sortedLines(out.String()), true)
	equal(u, "the logs are whole", u.ok("logs", "1") == out.String(), true)
	j := u.show("1")
	equal(u, "counts", j.Tasks, job.Counts{Total: tasks, Succeeded: tasks})
	equal(u, "a task has another attempt", slices.ContainsFunc(j.TaskList, func(t api.Task) bool { return len(t.Attempts) != 1 }), false)
	u.has(u.ok("doctor"), "is sound")
}

// Each job here has an allocation of its own, so kills fall between recording one and starting its runner.
func TestAcknowledgedJobsRunOnceThroughKills(t *testing.T) {
	u := newUser(t, "")
	random := rand.New(rand.NewPCG(7, 7))
	var want []string
	for round := range 25 {
		server, err := proctree.Identify(u.status().Server.PID)
		u.must(err)
		var submits []*running
		for i := range 3 {
			want = append(want, strconv.Itoa(3*round+i)+"\n")
			submits = append(submits, u.start("submit", "--", "sh", "-c", fmt.Sprintf("echo %d >>ran", 3*round+i)))
		}
		time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond))))
		u.kill(server)
		for _, submit := range submits {
			r := submit.finish()
			equal(u, "status: "+r.err, r.status, 0)
		}
	}
	u.ok(append([]string{"wait"}, strings.Fields(u.ok("ls", "-aq"))...)...)
	equal(u, "runs", sortedLines(u.read("ran")), sortedLines(strings.Join(want, "")))
}

func TestTasksOutliveTheServer(t *testing.T) {
	for name, stop := range map[string]func(*user){"kill": (*user).killServer, "shutdown": func(u *user) { u.ok("shutdown") }} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, "")
			u.submit("echo $PPID >runner.pid; echo before; "+gate("ends")+"; echo after; exit 4", "--name", "ends")
			runner, stays := u.process("runner"), u.hold("stays")
			stop(u)
			u.open("ends")
			u.eventually("the task has ended unwatched", func() bool { return !runner.Alive() })
			j := u.show("ends")
			equal(u, "the first answer's state", j.State, job.Failed)
			equal(u, "exit code", *j.ExitCode, 4)
			equal(u, "log", u.ok("logs", "ends"), "before\nafter\n")
			equal(u, "alive", stays.Alive(), true)
			u.ok("cancel", "stays")
			u.reaches("stays", job.Cancelled)
			equal(u, "alive after cancel", stays.Alive(), false)
		})
	}
}

// changeDatabase edits the store behind a stopped server's back.
func (u *user) changeDatabase(statement string) {
	u.Helper()
	db, err := sql.Open("sqlite", filepath.Join(u.home, "croft.db"))
	u.must(err)
	_, err = db.Exec(statement)
	u.must(err)
	u.must(db.Close())
}

func TestAfterARebootLeasedTasksAreLost(t *testing.T) {
	u := newUser(t, "")
	u.submit("echo $PPID >runner.pid; [ $CROFT_ATTEMPT = 2 ] || { "+gate("task")+"; }", "--retries", "1")
	u.process("task")
	runner := u.process("runner")
	u.killServer()
	u.kill(runner)
	// What a power cut could leave: another boot, and a spool that was never synced.
	u.changeDatabase(`UPDATE allocations SET record = json_set(record, '$.handle.boot', 'earlier', '$.cursor', 0)`)
	u.must(os.RemoveAll(filepath.Join(u.home, "spool")))
	u.ok("wait", "1")
	attempts := u.show("1").TaskList[0].Attempts
	equal(u, "attempts", len(attempts), 2)
	equal(u, "first", string(*attempts[0].Cause)+": "+attempts[0].Message, "lost: the machine restarted")
}

func TestNewerDatabaseIsRefused(t *testing.T) {
	u := newUser(t, "")
	u.ok("shutdown")
	u.changeDatabase(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)`)
	u.exits(1, "written by a newer croft", "ls")
	u.has(u.exits(1, "", "doctor").out, "upgrade croft")
}

func TestStateIsPrivate(t *testing.T) {
	u := bareUser(t)
	u.must(os.Mkdir(u.home, 0o755))
	u.hold("task")
	u.ok("run", "--", "echo", "output")
	entries, err := os.ReadDir(u.home)
	u.must(err)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.Type()&fs.ModeSymlink == 0 && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", entry.Name(), info.Mode())
		}
	}
	equal(u, "the database is there", u.read(u.home+"/croft.db") != "", true)
}

func TestHomeWithALongOddPath(t *testing.T) {
	u := bareUser(t)
	u.home = filepath.Join(u.home, strings.Repeat("long ", 30), "it's 100% ?#odd")
	u.env = append(u.env, "CROFT_HOME="+u.home)
	equal(u, "output", u.ok("run", "--setup", "export A=b", "--", "printenv", "A"), "b\n")
	equal(u, "the database is in the home", u.read(u.home+"/croft.db") != "", true)
}

func TestServeInTheForeground(t *testing.T) {
	u := bareUser(t)
	u.exits(0, "no server is running", "shutdown")
	serve := u.start("serve")
	u.eventually("it holds the home", func() bool { return u.read(u.home+"/croft.db") != "" })
	equal(u, "pid", u.status().Server.PID, serve.Process.Pid)
	u.hold("task")
	var reply struct{ Stopped bool }
	u.must(json.Unmarshal([]byte(u.ok("shutdown", "--json")), &reply))
	equal(u, "stopped", reply.Stopped, true)
	equal(u, "status", serve.finish().status, 0)
}

func TestTaskDoesNotStartAServerThatWouldDieWithIt(t *testing.T) {
	u := newUser(t, "")
	u.submit(gate("parent")+"; echo >asking; "+binary+" submit --name child -- sh -c '"+gate("child")+"'", "--name", "parent")
	u.process("parent")
	u.ok("shutdown")
	u.open("parent")
	u.eventually("the task is submitting", func() bool { return u.read("asking") != "" })
	time.Sleep(500 * time.Millisecond) // long enough to start one, were it going to
	u.ok("wait", "parent")
	u.open("child")
	u.ok("wait", "child")
}

func TestMaxWaitIsNotSpentOnATaskThatEndedUnwatched(t *testing.T) {
	u := newUser(t, "cards: none, cpus: 1")
	u.submit("echo $PPID >runner.pid; " + gate("first"))
	runner := u.process("runner")
	u.submit("true", "--name", "second", "--max-wait", "1h")
	u.ok("shutdown")
	u.open("first")
	u.eventually("the task has ended", func() bool { return !runner.Alive() })
	ended := time.Now()
	u.changeDatabase(`UPDATE jobs SET books = json_set(books, '$.waiting_since', '2020-01-01T00:00:00Z') WHERE name = 'second'`)
	u.ok("wait", "second")
	equal(u, "the first job's end is when it ended", u.show("1").EndedAt.Before(ended), true)
}
