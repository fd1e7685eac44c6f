package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/attach/attachtest"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/runner/conda/condatest"
)

// openLab is a lab whose server also listens with TLS, at a port that it keeps over restarts.
func openLab(t *testing.T, serverEnv ...string) *lab {
	t.Helper()
	l := bareLab(t)
	l.flags = []string{"--tls-self-signed", "--listen", "127.0.0.1:0"}
	l.serve(serverEnv...)
	l.flags[2] = l.root.status().Server.Listen
	l.farm("")
	return l
}

func (l *lab) farm(more string) {
	l.root.Helper()
	l.root.write("farm.yaml", "fleets: {here: {cards: none, cpus: 4}}\n"+more)
	l.root.ok("farm", "apply")
}

// laptop is a client with an account's token. It works as bob, in a project that no task of alice's can reach.
func (l *lab) laptop(account, role string) *user {
	l.root.Helper()
	u, folder := *l.bob, filepath.Join(l.bob.dir, newName("laptop"))
	u.sh("mkdir -p " + folder + "/project")
	u.dir = filepath.Join(folder, "project")
	u.write("../ca.pem", u.read(filepath.Join(l.root.home, "tls", "cert.pem")))
	u.env = slices.Concat(u.env, []string{
		"CROFT_HOME=", "HOME=" + folder, "CROFT_SERVER=https://" + l.flags[2], "CROFT_CA_FILE=" + u.path("../ca.pem"),
		"CROFT_TOKEN=" + strings.TrimSpace(l.root.ok("token", "create", "--user", account, "--role", role)),
	})
	return &u
}

func (u *user) withEnv(env ...string) *user {
	other := *u
	other.env = slices.Concat(u.env, env)
	return &other
}

func stored(store string) int {
	objects, _ := os.ReadDir(filepath.Join(store, "Data"))
	return len(objects)
}

func TestAJobTravelsToAServerThatCannotSeeItsFolder(t *testing.T) {
	l := openLab(t)
	u := l.laptop(l.alice.as.Name, "user").withEnv("UNNAMED=stays", "NAMED=goes")
	u.sh(`mkdir ../data results; echo weights >../data/w; echo old >results/r; echo 'cat ../data/w; echo "$(id -un) $UNNAMED $NAMED $CROFT_TOKEN"' >train.sh`)
	r := u.exits(0, "brought back 2 files", "run", "--name", "first", "--env", "NAMED=goes", "--input", "../data", "--output", "results", "--", "sh", "-c",
		fmt.Sprintf("sh train.sh; ls %s 2>/dev/null; echo new >results/r; echo note >note; echo far >../far; mkdir .git; echo hook >.git/config", u.dir))
	equal(u, "the task's output", r.out, "weights\n"+l.alice.as.Name+"  goes \n")
	equal(u, "the outputs", u.read("results/r")+u.read("note")+u.read("../far")+u.read(".git/config"), "new\nnote\n")
	u.has(r.err, "wrote 2 files outside its project")
	u.exits(2, "never stored", "run", "--env", "CROFT_TOKEN", "--", "true")

	// An edit since submission is kept, and wait delivers.
	id := u.submit(`[ "$CROFT_ATTEMPT" = 2 ] && echo again >results/r`, "--output", "results")
	u.exits(1, "failed", "wait", id)
	u.sh("echo mine >results/r")
	u.ok("retry", id)
	u.exits(0, "is left as it is", "wait", id)
	equal(u, "both copies", u.read("results/r")+u.read("results/r.job"+id), "mine\nagain\n")

	// Whoever did not submit it from here gets a folder of its own.
	admin := l.laptop("root", "admin")
	for _, other := range []*user{admin, l.root, l.alice} {
		other.exits(0, "not submitted from here", "outputs", "1")
		equal(u, "their copy", other.read("job-1/project/results/r")+other.read("job-1/far"), "new\nfar\n")
	}
	equal(u, "the submitter's file", u.read("results/r"), "mine\n")
	l.bob.exits(2, "only its owner", "outputs", "1")
	l.bob.exits(2, "nothing was removed", "rm", "1")
	l.bob.ok("wait", "1")

	u.ok("export", "first", "../bundle")
	admin.ok("export", "1", "bundle")
	equal(u, "the exported input", admin.read("bundle/files/data/w"), "weights\n")
	store := filepath.Join(l.alice.own(), "attachments", filepath.Base(l.alice.own()))
	equal(u, "files are stored", stored(store) > 0, true)
	u.ok("rm", "first")
	admin.ok("rm", id)
	equal(u, "files left", stored(store), 0)
}

func TestEveryCommandWorksForAClient(t *testing.T) {
	l := openLab(t)
	channel := filepath.Join(l.base, "channel")
	l.root.must(os.CopyFS(channel, os.DirFS(condatest.Channel(t))))
	l.farm(fmt.Sprintf("queues: {default: {fleets: [here], conda_channels: [%q]}}", "file://"+channel))
	socketUser := l.alice.withEnv("CROFT_HOME=", "CROFT_SYSTEM_SOCKET="+l.socket)
	for name, u := range map[string]*user{"network": l.laptop(l.alice.as.Name, "user"), "socket": socketUser} {
		u.sh(`mkdir -p work/b work/in; cd work; echo frame >in/f; printf 'gpu,usd_per_hour\nL4,0\n' >list.csv; echo 'run: echo file' >job.yaml; echo "defaults: {retries: 1}" >croft.yaml`)
		u = u.withEnv()
		u.dir = u.path("work")
		u.write("b/template.yaml", `{specificationVersion: jobtemplate-2023-09, name: b, parameterDefinitions: [
{name: In, type: PATH, objectType: DIRECTORY, dataFlow: IN}, {name: Out, type: PATH, objectType: DIRECTORY, dataFlow: OUT}],
steps: [{name: s, script: {actions: {onRun: {command: cp, args: ["{{Param.In}}/f", "{{Param.Out}}"]}}}}]}`)
		u.write("bare.yaml", `{specificationVersion: jobtemplate-2023-09, name: bare, steps: [{name: s, script: {actions: {onRun: {command: echo, args: [bare]}}}}]}`)
		u.ok("run", "b", "-p", "In=in", "-p", "Out=out")
		equal(u, name+": a bundle's output", u.read("out/f"), "frame\n")
		equal(u, name+": a template with no files", u.ok("run", "bare.yaml"), "bare\n")
		equal(u, name+": conda", u.ok("run", "--conda", "hello<2", "--", "hello"), "hello 1.0\n")
		u.ok("run", "--name", name, "--snapshot", "--output", "o", "--each", "n=1..2", "--repeat", "2", "--", "sh", "-c", "mkdir -p o; echo $n >o/$n; echo said $n")
		equal(u, name+": a sweep's outputs", u.read("o/1")+u.read("o/2"), "1\n2\n")
		for command, words := range map[string]string{
			"ls": name, "show %": "succeeded", "compare % %": name, "logs %": "said 2", "why %": "succeeded", "outputs % --list": "o/2",
			"check job.yaml": "", "export job.yaml exported": "exported", "plan --like %": "here", "run --dry-run --input in job.yaml": "to freeze",
			"offers add list.csv": "added", "offers --gpu L4": "L4", "status": "here", "farm show": "here", "config show": "", "doctor": "with the role user", "rebalance": "",
		} {
			u.has(u.ok(strings.Fields(strings.ReplaceAll(command, "%", name))...), words)
		}
		u.ok("cancel", u.submit("sleep 100"))
		u.write("farm.yaml", "fleets: {mine: {}}")
		for _, command := range []string{"farm apply", "farm drain here", "shutdown", "rebalance --apply"} {
			u.exits(2, "administrator", strings.Fields(command)...)
		}
	}
	l.root.write("farm.yaml", `fleets: {here: {cards: "L4:1", cpus: 4}}`)
	l.root.ok("farm", "apply")
	for _, u := range []*user{l.laptop(l.alice.as.Name, "user").withEnv(noHub), l.alice.withEnv(noHub)} {
		u.soup(10, 1)
		u.has(u.ok("cost", "-g", "L4:1"), "L4")
		u.ok("run", "--fit", "soup.yaml", "--", "sh", "-c", `echo tuned >"$CROFT_CHECKPOINT_DIR/model"`)
		equal(u, "what the trainer wrote", u.read("tuned/model"), "tuned\n")
	}
	admin := l.laptop("root", "admin")
	admin.write("farm.yaml", "fleets: {aws: {backend: deadline, region: us-west-2, endpoint: 'http://127.0.0.1:1'}}\nqueues: {default: {fleets: [aws], budget: {usd: 1, per: month}}}")
	admin.exits(2, "only on the server's machine", "farm", "apply")
	admin.has(admin.ok("doctor"), "is sound")
	admin.ok("farm", "drain", "here")
	admin.ok("shutdown")
	<-l.stopped
	admin.exits(1, "does not answer", "ls")
	l.alice.exits(1, "does not answer", "ls")
	l.serve()
}

func TestAClientRidesOutARestartUntilItsTokenIsRevoked(t *testing.T) {
	l := openLab(t)
	u := l.laptop(l.alice.as.Name, "user")
	run := u.start("run", "--", "sh", "-c", "echo before; "+gate(l.alice.path("held"))+"; echo after | tee out")
	l.alice.process("held")
	l.root.killServer()
	l.serve()
	l.alice.open("held")
	r := run.finish()
	equal(u, "what it saw and brought back: "+r.err, fmt.Sprint(r.status, r.out, u.read("out")), "0before\nafter\nafter\n")

	token := strings.TrimPrefix(u.env[len(u.env)-1], "CROFT_TOKEN=")
	u.write("../token", token+"\n")
	u.withEnv("CROFT_TOKEN=", "CROFT_TOKEN_FILE=../token").ok("ls")
	u.write("../token", "\xff\xfe"+strings.Join(strings.Split(token+"\r\n", ""), "\x00")+"\x00") // as PowerShell writes
	u.write("../ca.pem", "\ufeff"+u.read("../ca.pem"))
	u.withEnv("CROFT_TOKEN=", "CROFT_TOKEN_FILE=../token").ok("ls")
	u.withEnv("CROFT_CA_FILE=..").exits(2, "name the file", "ls")
	u.withEnv("CROFT_TOKEN=").exits(2, "needs a token", "ls")
	u.withEnv("CROFT_CA_FILE=").exits(1, "not trusted", "ls")
	u.withEnv("CROFT_CA_FILE=../token").exits(2, "no certificate", "ls")
	l.root.ok("token", "revoke", token)
	u.exits(2, "refused the token", "ls")
}

func TestASharedServersUsersKeepTheirFilesApart(t *testing.T) {
	l := openLab(t)
	store := filepath.Join(l.base, "store")
	l.root.sh("mkdir -m 1777 " + store)
	l.farm("attachments: " + store)
	l.alice.sh("mkdir p; echo in >p/in")
	l.alice.ok("run", "--input", "p", "--output", "p/out", "--", "cp", "p/in", "p/out")
	equal(l.alice, "her output", l.alice.read("p/out"), "in\n")
	l.alice.sh("rm p/out")
	l.root.ok("outputs", "1")
	equal(l.root, "root's copy, and hers", l.root.read("job-1/p/out")+l.alice.read("p/out"), "in\n")
	hers := filepath.Join(store, "user-"+filepath.Base(l.alice.own()))
	equal(l.alice, "files in her part of the store", stored(hers), 1)

	remote := l.laptop(l.alice.as.Name, "user")
	remote.ok("run", "--", "sh", "-c", "echo x >x")
	l.farm("attachments: " + store + "\nretention: 1s")
	l.alice.eventually("retention frees both jobs", func() bool { return stored(hers) == 0 })
	l.alice.exits(1, "expired", "outputs", "1")
	remote.exits(1, "expired", "outputs", "2")
}

func TestAClientNeedsNoCredentialsForTheFarmsBucket(t *testing.T) {
	minio := attachtest.Start(t)
	l := openLab(t, minio.Environ()...)
	l.farm("attachments: " + minio.Address("farm"))
	u := l.laptop("root", "user")
	u.sh("head -c 3000000 /dev/urandom >big")
	u.ok("run", "--output", "copy", "--", "cp", "big", "copy")
	equal(u, "the copy is whole", len(u.read("copy")) == 3000000 && u.read("copy") == u.read("big"), true)
}

func TestARemoteJobGoesOnToAnotherFleet(t *testing.T) {
	host := startSSHHost(t)
	l := openLab(t)
	l.root.write("farm.yaml", fmt.Sprintf(`fleets: {far: {backend: ssh, hosts: [testhost], ssh_config: %s, workdir: %s, cards: none, cpus: 2}}`, host.config, host.workdir))
	l.root.ok("farm", "apply")
	u := l.laptop("root", "user")
	u.write("in", "onward\n")
	u.has(u.ok("run", "--name", "onward", "--", "sh", "-c", "cp in out; pwd"), host.workdir)
	equal(u, "the output", u.read("out"), "onward\n")
	equal(u, "its fleet", *u.reaches("onward", job.Succeeded).Fleet, "far")
	u.exits(2, "only on the server's machine", "farm", "login", "far")
}
