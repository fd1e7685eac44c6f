package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/runner/proctree"
)

// boxed is a user whose jobs run in an engine's containers.
type boxed struct {
	*user
	engine   *containerEngine
	registry string
}

// TestContainers is one suite for every engine.
func TestContainers(t *testing.T) {
	suite := map[string]func(boxed){
		"Surroundings": surroundings, "Setup": setupInside, "OddPaths": oddPaths, "Ends": endsInside, "Memory": memoryInside,
		"CPU": cpuInside, "Cards": cardsInside, "Cancel": cancelInside, "Crashes": crashesInside, "Killed": killedInside,
		"Images": images, "Snapshot": snapshotInside, "OtherUser": otherUser, "Shell": shellInside,
		"Secret": func(b boxed) { b.keepsASecret(b.flags("--setup", "export READY=1")...) },
	}
	for _, name := range []string{"docker", "podman", "apptainer"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := startEngine(t, name)
			registry := engine.serveImage(t)
			for title, test := range suite {
				t.Run(title, func(t *testing.T) {
					b := boxed{bareUser(t, engine.env...), engine, registry}
					if title != "OtherUser" {
						b.write("farm.yaml", `fleets: {here: {cards: "A100-40GB:2", cpus: 8, sharing: mig}}`)
						b.ok("farm", "apply")
					}
					test(b)
					b.eventually("no container is left", func() bool { return len(b.containers()) == 0 })
				})
			}
		})
	}
}

func (b boxed) flags(more ...string) []string {
	return append([]string{"--image", b.engine.image, "--engine", b.engine.name}, more...)
}

func (b boxed) command(script string, flags ...string) []string {
	return slices.Concat([]string{"run"}, b.flags(flags...), []string{"--", "sh", "-c", script})
}

func (b boxed) run(script string, flags ...string) string {
	b.Helper()
	return b.ok(b.command(script, flags...)...)
}

// helpers are the processes on the machine that have this user's folder at /.croft.
func (b boxed) helpers() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/mountinfo")
	for _, path := range paths {
		mounts, _ := os.ReadFile(path)
		for line := range strings.Lines(string(mounts)) {
			if strings.Contains(line, filepath.Join(filepath.Base(filepath.Dir(filepath.Dir(b.home))), filepath.Base(filepath.Dir(b.home)), "home/spool")) && strings.Contains(line, " /.croft ") {
				pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// containers are the processes in this user's containers, and the names of those that the engine lists, running or not.
func (b boxed) containers() []string {
	var found []string
	for _, pid := range b.helpers() {
		found = append(found, strconv.Itoa(pid))
	}
	if !b.engine.hasDaemon() {
		return found
	}
	// Podman's list fails if another test's container goes meanwhile.
	var names string
	b.eventually("the engine lists its containers", func() bool {
		cmd := exec.Command(b.engine.name, "ps", "--all", "--format", "{{.Names}}")
		cmd.Env = b.engine.env
		out, err := cmd.Output()
		names = string(out)
		return err == nil
	})
	spools, _ := os.ReadDir(filepath.Join(b.home, "spool"))
	for _, spool := range spools {
		if _, key, _ := strings.Cut(spool.Name(), "-"); strings.Contains(names, "croft-"+key) {
			found = append(found, "croft-"+key)
		}
	}
	return found
}

// holdInside starts a job that prints, so that its spool stays, and runs until it is opened.
func (b boxed) holdInside(name, before string, flags ...string) {
	b.Helper()
	b.submit("echo up; "+before+gate(name), b.flags(append(flags, "--name", name)...)...)
	b.eventually(name+" starts", func() bool { return b.read(name+".pid") != "" })
	b.reaches(name, job.Running)
	if want := map[bool]string{true: "croft-"}[b.engine.hasDaemon()]; len(b.helpers()) == 0 || !strings.Contains(fmt.Sprint(b.containers()), want) {
		b.Fatalf("the running container is not seen: %q", b.containers())
	}
}

func (b boxed) runner(id int) proctree.Identity {
	b.Helper()
	claims, _ := filepath.Glob(filepath.Join(b.home, "spool", strconv.Itoa(id)+"-*", "claim"))
	equal(b.user, "claims", len(claims), 1)
	who, err := os.Readlink(claims[0])
	b.must(err)
	runner, err := proctree.ParseIdentity(who)
	b.must(err)
	return runner
}

func surroundings(b boxed) {
	b.env = append(b.env, "UNNAMED=leak", "TOKEN=hunter2-token", "https_proxy=http://127.0.0.1:1")
	const script = `echo "$PATH $FROM_IMAGE $(tool) ${UNNAMED-none} ${https_proxy-none} $A $k $CROFT_TASK $TOKEN $PWD"
		touch "$HOME/x" made "$CROFT_CHECKPOINT_DIR/saved"
		[ "$(df -Pk /dev/shm | awk 'END { print $2 }')" -ge 1048576 ] && [ ! -e /bin/bash ] && echo err >&2`
	r := b.exits(0, "err", b.command(script, "--env", "A=a 'b' $c", "--env", "TOKEN", "--each", "k=v")...)
	b.has(r.out, "/opt/tools:/bin yes tool none none a 'b' $c v 0 ", " "+b.dir+"\n")
	if strings.Contains(r.out, "hunter2") {
		b.Fatalf("a forwarded value is not masked: %s", r.out)
	}
	equal(b.user, "containers once the job is over", fmt.Sprint(b.containers()), "[]")
	for _, made := range []string{b.path("made"), filepath.Join(b.home, "checkpoints/1/0/saved")} {
		_, err := os.Stat(made)
		b.must(err)
	}

	b.holdInside("secret", `[ "$TOKEN" ] || exit; `, "--env", "TOKEN")
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), "hunter2-token") {
			b.Errorf("a value is on a command line: %q", line)
		}
	}
	b.open("secret")
	b.reaches("secret", job.Succeeded)
}

func setupInside(b boxed) {
	const setup = `echo once >>setups; export FROM_SETUP=yes; echo kept >"$HOME/installed"; sleep 1000 & export SERVER=$!`
	const task = `kill -0 $SERVER && echo $FROM_SETUP $(cat "$HOME/installed") $(ps | grep -c 'sleep 200[0]'); setsid sleep $((1000 * 2)) &`
	b.run(task, "--setup", setup, "--each", "k=1..3", "--max-parallel", "1")
	for task := range 3 {
		equal(b.user, "what a task sees", b.ok("logs", "1", "--task", strconv.Itoa(task)), "yes kept 0\n")
	}
	equal(b.user, "setups", b.read("setups"), "once\n")
	b.croft(b.command("true", "--setup", "exit 4", "--name", "bad")...)
	b.has(b.failsWith("bad", job.Setup).Message, "status 4")
}

func oddPaths(b boxed) {
	for _, name := range []string{`a b`, `c:d,e="f" $(touch g) 'é'`} {
		u := *b.user
		u.dir = b.path(name)
		b.must(os.Mkdir(u.dir, 0o755))
		saved := b.path("saved " + name)
		boxed{&u, b.engine, ""}.run(`pwd >here; echo $k >"$CROFT_CHECKPOINT_DIR/k"`, "--each", "k=1,2", "--checkpoint", saved+"/run-{{k}}")
		equal(b.user, "the folder", u.read("here"), u.dir+"\n")
		equal(b.user, "the checkpoint", u.read(saved+"/run-2/k"), "2\n")
		if _, err := os.Stat(u.path("g")); err == nil {
			b.Error("a path was run as a command")
		}
	}
}

func endsInside(b boxed) {
	b.exits(137, "status 137", b.command("exit 137", "--memory", "512MB", "--name", "status")...)
	b.failsWith("status", job.Exit)
	b.exits(128+int(syscall.SIGSEGV), "SIGSEGV", b.command("kill -SEGV $$")...)
	b.exits(127, `command not found: "bash" in image`, slices.Concat([]string{"run"}, b.flags("--", "bash"))...)
	r := b.croft(b.command(`trap 'sleep 0.3; echo saved; exit' USR1; while :; do sleep 0.05; done`, "--time", "2s", "--signal", "USR1", "--grace", "1m", "--name", "slow")...)
	b.failsWith("slow", job.Timeout)
	equal(b.user, "what it did in its grace", r.out, "saved\n")
}

func memoryInside(b boxed) {
	const hold = `dd if=/dev/zero bs=%dM count=1 2>/dev/null | sleep 1`
	b.run(fmt.Sprintf(hold, 100), "--memory", "300MB", "--name", "fits")
	if peak := b.show("fits").TaskList[0].Attempts[0].Usage.PeakMemory; peak < 95*unit.MiB || peak > 120*unit.MiB {
		b.Errorf("holding 100 MiB gave a peak of %s", peak)
	}
	// The shell exits 0 though its child was killed.
	b.croft(b.command(fmt.Sprintf(hold, 600)+"; true", "--memory", "300MB", "--name", "hog")...)
	b.failsWith("hog", job.OutOfMemory)
	b.run(fmt.Sprintf(hold, 600))
}

func cpuInside(b boxed) {
	b.run(`timeout 3 sh -c 'while :; do :; done'; true`, "--cpus", "0.2", "--name", "spin")
	use := b.show("spin").TaskList[0].Attempts[0].Usage
	if use.CPU.Std() < 50*time.Millisecond || use.CPU > use.Wall*3/10 {
		b.Errorf("spinning on a fifth of a CPU took %s of it in %s", use.CPU, use.Wall)
	}
	b.run("true", "--cpus", "8") // more than the engine has
}

func cardsInside(b boxed) {
	const show = `echo "$CUDA_VISIBLE_DEVICES $NVIDIA_VISIBLE_DEVICES"`
	equal(b.user, "a task with no card sees", b.run(show), " void\n")
	for _, ask := range [][]string{{"--gpu", "2"}, {"--gpu-mem", "4GB"}} {
		cards := strings.TrimSpace(b.ok(slices.Concat([]string{"run"}, ask, []string{"--", "printenv", "CUDA_VISIBLE_DEVICES"})...))
		equal(b.user, "the cards inside", b.run(show, ask...), cards+" "+cards+"\n")
	}
}

func cancelInside(b boxed) {
	b.holdInside("polite", "trap 'echo bye >bye; exit' TERM; ")
	b.holdInside("stubborn", "trap '' TERM; ", "--grace", "1s")
	b.ok("cancel", "polite", "stubborn")
	b.reaches("polite", job.Cancelled)
	b.reaches("stubborn", job.Cancelled)
	equal(b.user, "containers once the jobs are over", fmt.Sprint(b.containers()), "[]")
	equal(b.user, "its last words", b.read("bye"), "bye\n")

	b.submit("true", "--image", b.registry+"/endless", "--engine", b.engine.name, "--name", "fetching")
	b.eventually("the image is asked for", func() bool { return b.read(filepath.Join(b.engine.dir, "fetching")) != "" })
	b.ok("cancel", "fetching")
	b.reaches("fetching", job.Cancelled)
}

func crashesInside(b boxed) {
	b.holdInside("server", "")
	b.killServer()
	b.open("server")
	b.eventually("the container goes with no server", func() bool { return len(b.containers()) == 0 })
	b.reaches("server", job.Succeeded)

	b.holdInside("runner", "", "--retries", "0")
	b.kill(b.runner(2))
	b.failsWith("runner", job.Lost)
	equal(b.user, "containers after the runner's death", fmt.Sprint(b.containers()), "[]")

	b.holdInside("both", "", "--retries", "0")
	b.killServer()
	b.kill(b.runner(3))
	b.eventually("the container goes with no one to remove it", func() bool { return len(b.containers()) == 0 })
	b.failsWith("both", job.Lost)
	if left, _ := filepath.Glob(filepath.Join(b.home, "spool/*/container")); len(left) > 0 {
		b.Errorf("files are left: %q", left)
	}
}

func killedInside(b boxed) {
	for cause, sig := range map[job.Cause]syscall.Signal{job.Lost: syscall.SIGKILL, job.Preempted: syscall.SIGTERM} {
		b.holdInside(string(cause), "", "--retries", "0")
		for _, pid := range b.helpers() {
			if _, name := proctree.Describe(pid); name == "croft" || name == "ld.so" {
				helper, err := proctree.Identify(pid)
				b.must(err)
				b.must(helper.Signal(sig))
			}
		}
		b.has(b.failsWith(string(cause), cause).Message, "container was")
	}
}

func snapshotInside(b boxed) {
	b.must(exec.Command("git", "init", "-q", b.dir).Run())
	b.must(os.Mkdir(b.path("data"), 0o755))
	b.write(".gitignore", "data\n")
	b.write("data/big", "in place\n")
	b.write("code", "frozen\n")
	b.run(`[ "$PWD" != "$LIVE" ] && mkdir -p out && cat code data/big >out/both`, "--snapshot", "--output", "out", "--env", "LIVE="+b.dir)
	equal(b.user, "what came back", b.read("out/both"), "frozen\nin place\n")
}

func images(b boxed) {
	try := func(name, image string, flags ...string) result {
		return b.croft(slices.Concat([]string{"run", "--name", name, "--image", image}, flags, []string{"--", "sh", "-c", "echo ran $FROM_IMAGE"})...)
	}
	engine := []string{"--engine", b.engine.name}
	try("absent", b.registry+"/absent", engine...)
	b.has(b.failsWith("absent", job.Setup).Message, b.engine.name+" could not start a container from image", "/absent")
	if r := try("any", b.engine.image); r.out != "ran yes\n" {
		b.Errorf("with no engine named: %+v", r)
	}
	if r := try("served", b.registry+"/served", append(engine, "--memory", "200MB")...); r.out != "ran served\n" {
		b.Errorf("from a registry: %+v", r)
	}
	if b.engine.hasDaemon() {
		absent := "unix://" + b.path("absent.sock")
		b.env = append(b.env, "DOCKER_HOST="+absent, "CONTAINER_HOST="+absent)
		try("down", b.engine.image, engine...)
		b.has(b.failsWith("down", job.Setup).Message, b.engine.name+" is installed but cannot be used", "absent.sock")
		return
	}
	try("file", "absent.sif")
	b.has(b.failsWith("file", job.Setup).Message, b.path("absent.sif")+" cannot be had")
	b.must(os.Symlink(filepath.Join(b.engine.dir, "rootfs"), b.path("tree")))
	b.must(os.Symlink(filepath.Join(b.engine.dir, "bin/apptainer"), b.path("singularity")))
	b.env = append(b.env, "PATH="+b.dir+":"+os.Getenv("PATH"))
	if r := try("folder", "tree", "--engine", "singularity"); r.out != "ran\n" {
		b.Errorf("from a folder: %+v", r)
	}
}

// otherUser runs croft as nobody, whom the image does not know.
func otherUser(b boxed) {
	const id = 65534
	base := filepath.Dir(b.home)
	for _, path := range []string{base, b.dir} {
		b.must(os.Chown(path, id, id))
	}
	b.must(os.Chmod(filepath.Dir(base), 0o755))
	b.must(os.Chmod(b.engine.dir, 0o755))
	if b.engine.hasDaemon() {
		b.must(os.Chown(filepath.Join(b.engine.dir, b.engine.name+".sock"), id, id))
	} else {
		// A SIF file would need /dev/fuse, which not every machine opens to users.
		b.engine = &containerEngine{name: b.engine.name, image: filepath.Join(b.engine.dir, "rootfs"), env: b.engine.env}
	}
	as := func(args ...string) string {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env = b.dir, slices.Concat(b.env, []string{"HOME=" + base, "APPTAINER_CONFIGDIR=" + base + "/config", "APPTAINER_CACHEDIR=" + base + "/cache"})
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}
		var said strings.Builder
		cmd.Stderr = &said
		out, err := cmd.Output()
		if err != nil {
			b.Errorf("croft %q: %v\n%s", args, err, &said)
		}
		return string(out)
	}
	defer func() {
		as("shutdown")
		b.home = filepath.Join(base, "root")
		b.env = append(b.env, "CROFT_HOME="+b.home)
	}()
	equal(b.user, "the user", as(b.command(`touch made "$HOME/x" && whoami >/dev/null && echo $(id -u) $(id -g) $USER`)...), "65534 65534 nobody\n")
	var stat syscall.Stat_t
	b.must(syscall.Stat(b.path("made"), &stat))
	equal(b.user, "the owner of what it made", stat.Uid, id)
}

func TestEngineNotInstalled(t *testing.T) {
	u := newUser(t, `cards: "A100-40GB:2", cpus: 8`)
	u.env = append(u.env, "PATH="+u.dir, "TOKEN=hunter2")
	for name, words := range map[string]string{"podman": "podman is not installed", "": "install one of docker, podman, apptainer, singularity"} {
		args := []string{"run", "--name", "j" + name, "--image", "localhost/none"}
		if name != "" {
			args = append(args, "--engine", name)
		}
		u.exits(1, words, append(args, "--", "true")...)
		u.failsWith("j"+name, job.Setup)
	}
	preview := u.ok("run", "--dry-run", "--image", "app:v1", "--gpu", "1", "--cpus", "2", "--memory", "1GB", "--env", "TOKEN", "--", "true")
	u.has(preview, "docker run --rm --name 'croft-<allocation>' --user ", " --gpus 'device=<card-1>' ", " --memory 1g --memory-swap 1g --cpus 2 ", " app:v1 ")
	if strings.Contains(preview, "hunter2") {
		t.Errorf("a value is on the command line: %s", preview)
	}
	u.exits(2, "starts with -", "run", "--image=--privileged", "--", "true")
}
