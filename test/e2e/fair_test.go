package e2e

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

func (u *user) report(flags ...string) api.Accounts {
	u.Helper()
	return decode[api.Accounts](u, append([]string{"report"}, flags...)...)
}

func TestASweepCannotBuryAColleagueNorShedItsDebt(t *testing.T) {
	l := newLab(t, "cards: A100-40GB, cpus: 4")
	alice, bob := l.alice, l.bob
	sweep := alice.submit(gate("task$CROFT_TASK"), "--gpu", "1", "--each", "i=1..50", "--priority", "100")
	alice.reaches(sweep, job.Running)
	one := bob.submit(gate("one"), "--gpu", "1")
	bob.waitsFor(one, fmt.Sprintf("fair share puts %s (0s of recent GPU time) before %s", bob.as.Name, alice.as.Name))
	bob.has(bob.ok("status"), "RECENT USE", alice.as.Name, bob.as.Name)
	alice.open("task0")
	bob.reaches(one, job.Running)
	equal(alice, "the sweep", alice.show(sweep).Tasks, job.Counts{Total: 50, Succeeded: 1, Queued: 49})
	bob.open("one")
	bob.ok("wait", one)
	alice.eventually("the sweep has had the card for longest", func() bool {
		people := bob.report().People
		return people[0].Person == alice.as.Name && people[0].GPUHours > 2*people[1].GPUHours
	})
	alice.ok("cancel", sweep)
	alice.reaches(sweep, job.Cancelled)
	before := bob.ok("report", "--csv")
	alice.ok("rm", sweep)
	l.root.killServer()
	<-l.stopped
	l.serve()
	equal(bob, "the accounts", bob.ok("report", "--csv"), before)

	l.root.hold("card", "--gpu", "1")
	urgent, later := alice.submit("true", "--gpu", "1", "--priority", "100"), bob.submit(gate("later"), "--gpu", "1")
	l.root.open("card")
	bob.reaches(later, job.Running)
	equal(alice, "her urgent job", alice.show(urgent).State, job.Queued)
	bob.open("later")
	alice.ok("wait", urgent)
}

func TestEachPersonKeepsToTheirCap(t *testing.T) {
	l := newLab(t, "")
	alice, bob := l.alice, l.bob
	apply := func(name string) result {
		l.root.write("farm.yaml", `{fleets: {here: {cards: "A100-40GB:3", cpus: 8}}, queues: {default: {per_person: {gpus: 1, overrides: {`+name+`: {gpus: 2}}}}}}`)
		return l.root.croft("farm", "apply")
	}
	l.root.has(fmt.Sprint(apply("nobody-at-all")), `no account "nobody-at-all"`)
	l.root.has(fmt.Sprint(apply(bob.as.Name)), "per_person none -> 1 GPU ("+bob.as.Name+": 2 GPUs)")
	alice.exits(2, "has a cap of 1 GPU in queue default", "submit", "--gpu", "2", "--", "true")
	halves := alice.submit(gate("halves"), "--gpu", "0.5", "--each", "i=1..3")
	alice.eventually("two halves run", func() bool { return alice.show(halves).Tasks.Running == 2 })
	bob.has(bob.ok("why", halves), alice.as.Name+" holds 1 GPU of a cap of 1 GPU")
	bob.ok("run", "--gpu", "2", "--", "true")
	bob.has(bob.ok("status"), "1 of 1 GPU")
	running := bob.report("--since", time.Now().Format(time.RFC3339Nano))
	if want := running.Until.Sub(running.Since).Hours(); math.Abs(running.Total.GPUHours-want) > want/1000 {
		t.Errorf("two halves come to %v hours in %v", running.Total.GPUHours, want)
	}
	alice.open("halves")
	alice.ok("wait", halves)
}

func TestReportOfOnePerson(t *testing.T) {
	u := newUser(t, "cards: A100-40GB, cpus: 2")
	u.has(u.ok("report", "--since", "yesterday"), "0 GPU hours, and $0.00 spent", "nothing is rented now")
	const name = `=HYPERLINK("x"),1`
	u.ok("run", "--gpu", "1", "--name", name, "--", "true")
	rows, err := csv.NewReader(strings.NewReader(u.ok("report", "--format", "csv", "--by", "job"))).ReadAll()
	u.must(err)
	equal(u, "the name, and the idle share of a pretend card", fmt.Sprintf("%d %s %q", len(rows), rows[1][1], rows[1][4]), `2 '`+name+` ""`)
	if total := u.report("--since", "1h").Total; total.GPUHours <= 0 || total.Jobs != 1 || u.report("--until", "yesterday").Total.Jobs != 0 {
		t.Errorf("the total is %+v", total)
	}
	if status := u.ok("status"); strings.Contains(status, "PERSON") {
		t.Errorf("one person with no cap is listed:\n%s", status)
	}
	u.exits(2, "is not a time", "report", "--since", "lately")
	u.exits(2, `did you mean "queue"`, "report", "--by", "queu")
	u.exits(2, `did you mean "default"`, "report", "--queue", "defalt")
	u.exits(2, "no account", "report", "--user", "nobody-at-all")
	u.exits(2, "one format", "report", "--csv", "--json")
}

// The card is read from a stand-in for nvidia-smi, which says that it is 60% busy.
func TestIdleShareIsReportedWhileATaskRunsAndAfter(t *testing.T) {
	u, smi := withCards(t, card("a"))
	smi.Set(card("a", using(u.hold("train", "--gpu-mem", "8GB").PID, 2*unit.GiB)))
	measured := func() bool {
		total := u.report().Total
		return total.IdleShare != nil && *total.IdleShare >= 0.39 && *total.IdleShare < 1 && total.IdleIsWholeCard && total.MeasuredGPUHours <= total.GPUHours
	}
	u.eventually("the running task has an idle share", measured)
	u.open("train")
	u.ok("wait", "train")
	equal(u, "whether it still has one", measured(), true)
	u.has(u.ok("report"), "%* idle", "a whole card that was shared")
}

func TestAnOlderHomesJobsAndRentalsAreInTheReport(t *testing.T) {
	u := bareUser(t)
	u.must(os.CopyFS(u.home, os.DirFS("testdata/format4")))
	u.changeDatabase(u.read(filepath.Join(u.home, "croft.sql")))
	u.ok("wait", "unread", "waiting")
	made := u.report("--by", "job")
	equal(u, "spent", made.Total.Cost, unit.USD(1697))
	u.has(u.ok("report"), "(min_workers)")
	for _, row := range made.Rows {
		if row.Name == "sweep" && row.GPUHours > 0 {
			return
		}
	}
	t.Errorf("the sweep's slices are not in %+v", made.Rows)
}

// reportAgrees holds the report of a farm that rents nothing more against its jobs and its status.
func (u *user) reportAgrees() {
	u.Helper()
	u.eventually("the report has nothing rented", func() bool { return len(u.report().Rented) == 0 })
	made, spent := u.report("--by", "job"), unit.USD(0)
	for _, q := range u.status().Queues {
		if q.Spending != nil {
			spent += q.Spending.Spent
		}
	}
	for _, row := range made.Rows {
		equal(u, "the cost of job "+row.Job, row.Cost.Float(), u.show(row.Job).CostUSD)
	}
	if made.Total.Cost != spent || spent == 0 || made.Total.GPUHours == 0 {
		u.Errorf("status has %d spent, and the report %+v", spent, made.Total)
	}
}
