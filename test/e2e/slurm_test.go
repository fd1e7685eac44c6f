package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/device/devicetest"
	"github.com/croft/croft/internal/published"
	"github.com/croft/croft/test/engines"
)

// slurmCluster is a real one, which the tests share.
type slurmCluster struct{ engines.Engine }

// login is someone on its login node, with no farm yet.
func (c slurmCluster) login(t *testing.T, env ...string) *user {
	t.Helper()
	return bareUser(t, append([]string{"SLURM_CONF=" + c.Get("SLURM_CONF")}, env...)...)
}

// user has a farm of the cluster, which is reached directly.
func (c slurmCluster) user(t *testing.T, settings string, env ...string) *user {
	t.Helper()
	return newUser(t, "backend: slurm, "+settings, append(env, "SLURM_CONF="+c.Get("SLURM_CONF"))...)
}

// userThroughSSH has a farm of the cluster behind a login node, which does not see the user's files.
func (c slurmCluster) userThroughSSH(t *testing.T) (*user, sshHost) {
	t.Helper()
	h := startSSHHost(t, "TEST_SSH_SETENV=SLURM_CONF="+c.Get("SLURM_CONF"))
	return newUser(t, fmt.Sprintf("backend: slurm, host: testhost, ssh_config: %s, workdir: %s", h.config, h.workdir)), h
}

// jobsIn counts the Slurm jobs, in some states, whose files are in a folder.
func (c slurmCluster) jobsIn(t *testing.T, dir, states string) int {
	t.Helper()
	return strings.Count(output(t, c.Environ, "squeue", "-h", "-t", states, "-O", "StdOut:500"), dir+"/")
}

func TestSlurm(t *testing.T) {
	t.Parallel()
	c := slurmCluster{engines.Up(t, "slurm", "TEST_SLURM_CPUS=16")}
	for name, test := range map[string]func(*testing.T){
		"Profile": c.profile, "Sweep": c.sweep, "Trouble": c.trouble, "Pending": c.pending, "Refusals": c.refusals,
		"Cards": c.cards, "Requeue": c.requeue, "OfflineImage": c.offlineImage, "Plan": c.planned, "TwoAccounts": c.twoAccounts,
	} {
		t.Run(name, test)
	}
}

func (c slurmCluster) profile(t *testing.T) {
	config, err := os.ReadFile(filepath.Join(published.Dir(t, "nextflow"), "ml-bench.config"))
	u := c.login(t)
	u.must(err)
	u.write("ml-bench.config", string(config))
	run := []string{"run", "--config", "ml-bench.config", "--profile", "slurm", "--label", "gpu_training", "--repeat", "1"}
	const ask = `echo "got $(squeue -h -j "$SLURM_JOB_ID" -o '%P %C %m %l') card $CUDA_VISIBLE_DEVICES."`
	if out := u.ok(append(run, "--", "sh", "-c", ask)...); !strings.Contains(out, "got gpu 2 4G 6:00:00 card ") || strings.Contains(out, "card .") {
		t.Errorf("the task said %q", out)
	}
	u.has(u.ok(append(run, "--dry-run", "--", "true")...), "#SBATCH --partition=gpu\n", "#SBATCH --gres=gpu:1\n", "#SBATCH --time=06:00:00\n")
	equal(u, "Slurm jobs", c.jobsIn(t, u.home, "all"), 1)
}

func (c slurmCluster) sweep(t *testing.T) {
	u := c.user(t, "max_workers: 3")
	u.ok("run", "--each", "i=1..200", "--time", "1m", "--", "sh", "-c", "echo $i >>ran")
	equal(u, "tasks", len(strings.Fields(u.read("ran"))), 200)
	if n := c.jobsIn(t, u.home, "all"); n < 1 || n > 6 {
		t.Errorf("the sweep took %d Slurm jobs", n)
	}
	u.exits(3, "", "run", "--name", "own", "--", "sh", "-c", "exit 3")
	u.failsWith("own", job.Exit)
	u.failsWith(u.submit("sleep 600", "--time", "1s"), job.Timeout)
	u.eventually("Slurm's queue is empty", func() bool { return c.jobsIn(t, u.home, "PD,R,CG") == 0 })
}

func (c slurmCluster) trouble(t *testing.T) {
	u, h := c.userThroughSSH(t)
	u.survivesTrouble(h.line, func() string {
		return strings.Repeat("a Slurm job ", c.jobsIn(t, h.workdir, "PD,R,CG")) + allocationsIn(h.workdir)
	})
}

func (c slurmCluster) pending(t *testing.T) {
	u := c.user(t, "options: [--begin=now+1hour]")
	id := u.submit("touch ran")
	u.waitsFor(id, "it was asked to begin later")
	u.killServer()
	u.ok("cancel", id)
	u.reaches(id, job.Cancelled)
	u.eventually("Slurm's queue is empty", func() bool { return c.jobsIn(t, u.home, "PD,R,CG") == 0 })
	equal(u, "Slurm jobs", c.jobsIn(t, u.home, "all"), 1)
}

func (c slurmCluster) refusals(t *testing.T) {
	u := c.user(t, "options: [--constraint=unheard]")
	u.exits(2, "gpu:a100:2, gpu:t4:2", "submit", "--gpu", "H100", "--", "true")
	u.exits(2, "--cpus 16", "submit", "--cpus", "17", "--", "true")
	u.has(u.failsWith(u.submit("true"), job.Setup).Message, "Invalid feature specification")
	u.has(u.croft("doctor").out, "Invalid feature specification")
	u.write("farm.yaml", "fleets:\n  here:\n    backend: slurm\n    options: [--wrap=id]\n")
	u.exits(2, "farm.yaml:4", "farm", "apply")
}

// The cards that Slurm names are read through a stand-in for nvidia-smi.
func (c slurmCluster) cards(t *testing.T) {
	smi := devicetest.NewNVIDIA(t)
	smi.Set(card("a"), card("b"))
	u := c.user(t, "partition: gpu", "PATH="+smi.Dir+":"+os.Getenv("PATH"), "CUDA_VISIBLE_DEVICES=5")
	equal(u, "the cards", u.ok("run", "--name", "both", "--gpu", "A100:2", "--", "sh", "-c", "sleep 4; echo $CUDA_VISIBLE_DEVICES"), "0,1\n")
	if usage := u.show("both").Usage.GPU; usage == nil || *usage.Utilization != 60 {
		t.Errorf("their use is %+v", usage)
	}
	equal(u, "without any", u.givenCard(), "")
}

func (c slurmCluster) requeue(t *testing.T) {
	u := c.user(t, "requeue: 2")
	const script = `echo x >>"$CROFT_CHECKPOINT_DIR/steps"; [ $(wc -l <"$CROFT_CHECKPOINT_DIR/steps") -ge $0 ] || sleep 600`
	for steps, state := range map[string]job.State{"3": job.Succeeded, "4": job.Failed} {
		id := strings.TrimSpace(u.ok("submit", "--time", "2s", "--checkpoint", "saved"+steps, "--", "sh", "-c", script, steps))
		u.reaches(id, state)
		equal(u, "attempts", u.read("saved"+steps+"/steps"), "x\nx\nx\n")
	}
}

func (c slurmCluster) offlineImage(t *testing.T) {
	for _, name := range []string{"apptainer", "podman"} {
		t.Run(name, func(t *testing.T) {
			engine := startEngine(t, name)
			image := engine.serveImage(t) + "/served"
			u := c.user(t, "offline: true", engine.env...)
			args := []string{"run", "--engine", name, "--image", image, "--gpu", "T4", "--", "sh", "-c", `echo "$FROM_IMAGE ${#CUDA_VISIBLE_DEVICES}"`}
			equal(u, "the output", u.ok(args...), "served 1\n")
			kept, _ := filepath.Glob(filepath.Join(u.home, "cache/*/images/*"))
			equal(u, "images kept for the nodes", len(kept), 1)
			if engine.hasDaemon() {
				output(t, engine.env, name, "rmi", image)
			}
			equal(u, "the output from the kept image", u.ok(args...), "served 1\n")
		})
	}
}
