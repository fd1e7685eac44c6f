package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/attach/attachtest"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/provider/providertest"
	"github.com/croft/croft/internal/runner/proctree"
)

var vendors = []string{farm.RunPod, farm.Lambda, farm.Vast}

// renter has a fleet at each provider's stand-in. These tests mostly wait, so each takes the three through its story together.
// Fleets, jobs and output folders are named after their providers.
type renter struct {
	*user
	at map[string]*providertest.StandIn
	// settings are those of the farm, and of each fleet.
	settings map[string]string
}

func newRenter(t *testing.T, settings map[string]string, env ...string) renter {
	t.Helper()
	r := renter{at: map[string]*providertest.StandIn{}, settings: settings}
	for _, vendor := range vendors {
		r.at[vendor] = providertest.Start(t, vendor)
		env = append(env, r.at[vendor].Environ...)
	}
	r.user = bareUser(t, env...)
	r.applyBudget("50")
	return r
}

func (r renter) applyBudget(usd string) {
	r.Helper()
	text := r.settings["farm"] + "\nqueues: {default: {fleets: [runpod, lambda, vast], budget: {usd: " + usd + ", per: total}}}\nfleets:\n"
	for _, vendor := range vendors {
		text += fmt.Sprintf("  %s: {backend: %[1]s, endpoint: %q, idle: 1s, %s}\n", vendor, r.at[vendor].Endpoint, r.settings[vendor])
	}
	r.write("farm.yaml", text)
	r.ok("farm", "apply")
}

// submitAll queues a script at each provider, with $out for its output folder.
func (r renter) submitAll(script string, flags ...string) {
	r.Helper()
	for _, vendor := range vendors {
		own := []string{"--name", vendor, "--fleet", vendor, "--gpu", "1", "--output", vendor, "--env", "out=" + vendor, "--yes"}
		if vendor == farm.Vast {
			own = append(own, "--spot")
		}
		if vendor != farm.Lambda {
			own = append(own, "--image", "lab/trainer:1")
		}
		r.submit("mkdir -p $out; "+script, append(own, flags...)...)
	}
}

// machineWith waits for a provider's one machine to have a file in its user's home.
func (r renter) machineWith(vendor, file string) (m providertest.Machine) {
	r.Helper()
	r.eventually(vendor+"'s machine has "+file, func() bool {
		machines := r.at[vendor].Machines()
		if len(machines) != 1 {
			return false
		}
		m = machines[0]
		_, err := os.Stat(filepath.Join(m.Home, file))
		return err == nil
	})
	return m
}

// allGone waits until nothing is billed, and checks how many machines each provider ever made.
func (r renter) allGone(made int) {
	r.Helper()
	for _, vendor := range vendors {
		r.eventually(vendor+" bills for nothing", func() bool { return len(r.at[vendor].Machines()) == 0 })
		equal(r.user, "machines made at "+vendor, r.at[vendor].Made(), made)
	}
}

// lacksSecrets checks that no file under some folders has an account's key, or another secret.
func (r renter) lacksSecrets(secrets []string, dirs ...string) {
	r.Helper()
	for _, vendor := range vendors {
		secrets = append(secrets, r.at[vendor].Key)
	}
	read := 0
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() || filepath.Base(filepath.Dir(path)) == "bin" || entry.Name() == "croft" {
				return nil //nolint:nilerr // files come and go meanwhile
			}
			data, _ := os.ReadFile(path)
			if read++; slices.ContainsFunc(secrets, func(secret string) bool { return bytes.Contains(data, []byte(secret)) }) {
				r.Errorf("%s has a secret", path)
			}
			return nil
		})
	}
	if read == 0 {
		r.Fatalf("there are no files in %q", dirs)
	}
}

// untilOpened is a script that says it has started, and waits for a file in its home.
const untilOpened = `touch ~/started; until [ -e ~/open ]; do sleep 0.1; done; `

var withoutKeys = map[string]string{farm.RunPod: "allow_unattended: true", farm.Lambda: "allow_unattended: true"}

func TestRentedTasksResumeAfterAnInterruption(t *testing.T) {
	r := newRenter(t, withoutKeys)
	r.write("data.txt", "frozen\n")
	// The first attempt makes a checkpoint, and is cut off in the middle of the next.
	r.submitAll(`cd "$CROFT_CHECKPOINT_DIR"
		if [ ! -e step ]; then echo 100 >step; echo kept >weights; `+untilOpened+`exec 3>weights; echo 200 >step; touch ~/torn; sleep 600; fi
		cd - >/dev/null; cat data.txt "$CROFT_CHECKPOINT_DIR"/* >$out/result; env >$out/env; nvidia-smi -L`, "--checkpoint", "ckpt")
	r.eventually("the checkpoints have left their machines", func() bool {
		copies, _ := filepath.Glob(r.home + "/attachments/*/Trees/*/checkpoints/0.json")
		return len(copies) == len(vendors)
	})
	for _, vendor := range vendors {
		r.write(r.machineWith(vendor, "started").Home+"/open", "")
		m := r.machineWith(vendor, "torn")
		r.lacksSecrets(nil, m.Home, filepath.Join(strings.TrimSuffix(filepath.Dir(m.Home), "/home"), "disk"))
		r.at[vendor].Interrupt(m.Name)
	}
	for _, vendor := range vendors {
		if j := r.reaches(vendor, job.Succeeded); j.CostUSD == 0 {
			t.Errorf("job %s cost nothing", vendor)
		}
		r.ok("outputs", vendor)
		equal(r.user, vendor+"'s result", r.read(vendor+"/result"), "frozen\n100\nkept\n")
		r.has(r.read(vendor+"/env"), "CROFT_ATTEMPT=2", "CUDA_VISIBLE_DEVICES=GPU-")
		if vendor != farm.Lambda {
			r.has(r.read(vendor+"/env"), "IMAGE_NAME=lab/trainer:1")
		}
	}
	r.allGone(2)
	r.lacksSecrets(nil, r.home, r.dir)
}

func TestRentedTasksAreStoppedAndSavedWhenTheBudgetEnds(t *testing.T) {
	r := newRenter(t, withoutKeys)
	// The server dies while each provider holds back the reply to its order.
	made, replies := make(chan string, len(vendors)), make(chan struct{})
	for _, vendor := range vendors {
		r.at[vendor].AfterCreate(func(name string) { made <- name; <-replies })
		r.at[vendor].Plant("someone-else")
	}
	func() {
		defer close(replies)
		r.submitAll(`trap 'echo saved >$out/result; echo stopping; exit 1' TERM; `+untilOpened, "--retries", "2", "--grace", "5s")
		r.eventually("each has made a machine", func() bool { return len(made) == len(vendors) })
		r.killServer()
	}()
	for _, vendor := range vendors {
		r.reaches(vendor, job.Running)
		equal(r.user, "another's machine", r.at[vendor].Machines()[0].Name, "someone-else")
		r.at[vendor].Vanish("someone-else")
		r.machineWith(vendor, "started")
	}

	r.has(r.ok("report", "--since", "yesterday"), "still rented: 3 machines")

	r.applyBudget("0.01")
	for _, vendor := range vendors {
		r.failsWith(vendor, job.OverBudget)
		r.ok("outputs", vendor)
		equal(r.user, vendor+"'s result", r.read(vendor+"/result"), "saved\n")
		r.has(r.ok("logs", vendor), "stopping")
	}
	r.allGone(2) // with the one that was planted
	r.reportAgrees()
}

func TestRentedResultsOutliveASuspendedServer(t *testing.T) {
	minio := attachtest.Start(t)
	minio.Put(t, "data/rows.csv", []byte("rows\n"))
	r := newRenter(t, map[string]string{
		"farm": "attachments: " + minio.Address("farm"), farm.RunPod: "allow_unattended: true", farm.Lambda: "key_on_machine: true",
	}, minio.Environ()...)
	r.submitAll(`echo before; `+untilOpened+`cat data/rows.csv >$out/result; env >$out/env; echo after; [ $out != vast ] || exit 3`, "--input", "s3://test/data")
	var homes []string
	for _, vendor := range vendors {
		homes = append(homes, r.machineWith(vendor, "started").Home)
		r.reaches(vendor, job.Running)
	}
	const secretKey = "testing-only"
	r.has(strings.Join(minio.Environ(), " "), "AWS_SECRET_ACCESS_KEY="+secretKey)
	r.lacksSecrets([]string{secretKey}, homes...)

	server, err := proctree.Identify(r.status().Server.PID)
	r.must(err)
	r.must(server.Signal(syscall.SIGSTOP))
	wake := func() { _ = server.Signal(syscall.SIGCONT) }
	defer wake()
	for _, home := range homes {
		r.write(home+"/open", "")
	}
	r.allGone(1)
	wake()

	for _, vendor := range vendors {
		if vendor == farm.Vast {
			equal(r.user, "the exit status", *r.failsWith(vendor, job.Exit).ExitCode, 3)
		} else {
			r.reaches(vendor, job.Succeeded)
		}
		r.ok("outputs", vendor)
		equal(r.user, vendor+"'s result", r.read(vendor+"/result"), "rows\n")
		equal(r.user, vendor+"'s log", r.ok("logs", vendor), "before\nafter\n")
		equal(r.user, "orders to destroy at "+vendor+", other than the machine's own", r.at[vendor].Calls(providertest.Destroy), strings.Count(vendor, farm.Lambda))
	}
	r.allGone(1)
	r.lacksSecrets([]string{secretKey}, r.dir)
	r.lacksSecrets(nil, r.home)
	r.eventually("what the machines uploaded is cleared", func() bool { return len(minio.Keys(t, "farm/Croft/drops/")) == 0 })
}

func TestAnInterruptedTaskResumesOnThisMachine(t *testing.T) {
	vendor := providertest.Start(t, farm.Vast)
	u := bareUser(t, vendor.Environ...)
	u.write("farm.yaml", fmt.Sprintf(`{fleets: {here: {cards: L4, cpus: 2}, vast: {backend: vast, endpoint: %q}}, queues: {default: {fleets: [here, vast], spill_after: 0s}}}`, vendor.Endpoint))
	u.ok("farm", "apply")
	u.hold("first", "--gpu", "1")
	u.submit(`cat $CROFT_CHECKPOINT_DIR/step 2>/dev/null || { echo 100 >$CROFT_CHECKPOINT_DIR/step; sleep 600; }`, "--name", "moves", "--gpu", "1", "--spot", "--budget", "5", "--yes")
	u.eventually("its checkpoint has left the machine", func() bool {
		copies, _ := filepath.Glob(u.home + "/attachments/*/Trees/*/checkpoints/0.json")
		return len(copies) == 1
	})
	u.open("first")
	u.reaches("first", job.Succeeded)
	vendor.Interrupt(vendor.Machines()[0].Name)
	equal(u, "its fleet", *u.reaches("moves", job.Succeeded).Fleet, "here")
	u.has(u.ok("logs", "moves"), "100")
}

func TestAJobWhoseBudgetIsRaisedRunsThroughTheVendorsSSHD(t *testing.T) {
	vendor := providertest.Start(t, farm.Vast)
	vendor.SetSSHD(providertest.VendorsSSHD)
	u := bareUser(t, vendor.Environ...)
	u.write("farm.yaml", fmt.Sprintf(`fleets: {vast: {backend: vast, endpoint: %q, idle: 1s}}`, vendor.Endpoint))
	u.ok("farm", "apply")
	u.submit(`mkdir out; env >out/env; `+untilOpened, "--name", "poor", "--gpu", "1", "--image", "lab/trainer:1", "--budget", "0.01", "--output", "out")
	u.has(u.failsWith("poor", job.OverBudget).Message, "--budget USD")
	equal(u, "machines made", vendor.Made(), 0)

	u.ok("retry", "poor", "--budget", "2")
	u.reaches("poor", job.Running)
	u.has(u.ok("status"), "of its budget of $2.00, $", " left; spending $0.6")
	u.write(vendor.Machines()[0].Home+"/open", "")
	u.reaches("poor", job.Succeeded)
	u.ok("outputs", "poor")
	if env := u.read("out/env"); !strings.Contains(env, "IMAGE_NAME=lab/trainer:1") || strings.Contains(env, "API_KEY") || strings.Contains(env, "CROFT_BOOT") {
		t.Errorf("the job's variables are:\n%s", env)
	}
	u.eventually("nothing is billed", func() bool { return len(vendor.Machines()) == 0 })
	equal(u, "machines made", vendor.Made(), 1)
}

func TestASubmissionSaysThatTheKeyIsBad(t *testing.T) {
	vendor := providertest.StartHollow(t, farm.Vast)
	u := bareUser(t, "VAST_API_KEY=revoked")
	u.write("farm.yaml", fmt.Sprintf(`fleets: {vast: {backend: vast, endpoint: %q}}`, vendor.Endpoint))
	u.ok("farm", "apply")
	u.has(u.croft("submit", "--gpu", "1", "--budget", "1", "--output", "out", "--", "true").err, "does not accept the key in VAST_API_KEY", "croft shutdown")
}
