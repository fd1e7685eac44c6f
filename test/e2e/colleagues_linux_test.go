package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
)

// canary is in all that is private to Alice.
const canary = "c4nary"

// dial connects to the socket as the user.
func (u *user) dial() (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good, since only this thread changes its user
		const unchanged = ^uintptr(0)
		if _, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, unchanged, uintptr(u.as.Owner), unchanged); errno != 0 {
			err = errno
			return
		}
		conn, err = net.Dial("unix", filepath.Join(u.home, "croft.sock"))
		_, _, _ = syscall.RawSyscall(syscall.SYS_SETRESUID, unchanged, 0, unchanged) // the main thread would not end
	}()
	<-done
	return conn, err
}

// call makes a request as the user would without the command, and so with none of its checks.
func (u *user) call(method, path string, body []byte) (status int, reply string) {
	u.Helper()
	dial := func(context.Context, string, string) (net.Conn, error) { return u.dial() }
	req, err := http.NewRequestWithContext(u.Context(), method, "http://croft"+path, bytes.NewReader(body))
	u.must(err)
	req.Header.Set("Content-Type", "application/json")
	res, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(req)
	u.must(err)
	// Some replies never end.
	defer time.AfterFunc(time.Second, func() { _ = res.Body.Close() }).Stop()
	data, _ := io.ReadAll(res.Body)
	_ = res.Body.Close()
	return res.StatusCode, string(data)
}

// forge submits a job of the user's again, with changes that the command would never make.
func (u *user) forge(name string, change func(*job.Spec)) (id, refusal string) {
	u.Helper()
	var spec job.Spec
	_, text := u.call("GET", "/v1/jobs/"+name+"/spec", nil)
	u.must(json.Unmarshal([]byte(text), &spec))
	spec.Name, spec.Context = "forged", job.Context{Dir: job.Text(u.dir), Umask: 0o22}
	change(&spec)
	body, err := json.Marshal(api.Submit{Spec: spec})
	u.must(err)
	status, text := u.call("POST", "/v1/jobs", body)
	if status != http.StatusOK {
		return "", text
	}
	var j api.Job
	u.must(json.Unmarshal([]byte(text), &j))
	return j.ID, ""
}

func (u *user) learnsNothing(from, text string) {
	u.Helper()
	if strings.Contains(text, canary) {
		u.Errorf("%s gave away what is private:\n%s", from, text)
	}
}

func TestNoRouteReadsOrChangesAColleaguesJob(t *testing.T) {
	l := newLab(t, "")
	alice, bob := l.alice, l.bob
	alice.does("echo " + canary + " >in; echo secret-" + canary + " | " + binary + " secret set HERS")
	private := []string{"--env", "PRIVATE=" + canary, "--secret", "HERS", "--each", "p=" + canary, "--input", "in", "--output", "out"}
	say := "echo " + canary + "; echo openjd_status: " + canary + "; cp in out; "
	over := alice.submit(say+"echo openjd_fail: "+canary+"; false", private...)
	alice.croft("wait", over)
	live := alice.submit(say+"cd "+alice.dir+"; "+gate("live"), append(private, "--name", "live")...)
	task := alice.process("live")
	alice.has(alice.ok("logs", over), canary)

	var document struct {
		Paths map[string]map[string]struct {
			Access string `json:"x-access"`
		}
	}
	_, text := bob.call("GET", "/v1/openapi.json", nil)
	bob.must(json.Unmarshal([]byte(text), &document))
	refused := 0
	for pattern, methods := range document.Paths {
		for method := range methods {
			for _, id := range []string{over, live} {
				method, path := strings.ToUpper(method), strings.NewReplacer("{job}", id, "{name}", "HERS", "{call}", "list").Replace(pattern)
				status, reply := bob.call(method, regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "0"), []byte("{}"))
				bob.learnsNothing(method+" "+path, reply)
				if status == http.StatusForbidden {
					refused++
				} else if method != "GET" && strings.Contains(pattern, "{job}") {
					t.Errorf("%s %s gave %d: %s", method, path, status, reply)
				}
			}
		}
	}
	if refused < 20 {
		t.Errorf("only %d requests were refused, of those for %d paths", refused, len(document.Paths))
	}
	for _, id := range []string{over, live} {
		for _, command := range []string{"logs", "outputs", "cancel", "retry", "rm"} {
			bob.learnsNothing(command, bob.exits(2, "", command, id).err)
		}
		for _, command := range []string{"show", "why", "export"} {
			r := bob.croft(command, id)
			bob.learnsNothing(command, r.out+r.err)
		}
	}
	bob.exits(2, "no job", "cancel", "live")
	bob.exits(2, "HERS", "run", "--secret", "HERS", "--", "true")
	bob.exits(2, "", "token", "create", "--user", alice.as.Name)
	bob.exits(2, "", "token", "create", "--role", "admin")

	// What he says of himself counts for nothing.
	bob.env = append(bob.env, "USER="+alice.as.Name, "LOGNAME="+alice.as.Name, "SUDO_USER=root")
	equal(bob, "his task's user", bob.ok("run", "--", "id", "-un"), bob.as.Name+"\n")

	equal(alice, "her task is alive", task.Alive(), true)
	equal(alice, "attempts at her failed job", len(alice.reaches(over, job.Failed).TaskList[0].Attempts), 1)
	alice.has(alice.ok("secret", "ls"), "HERS")
	alice.ok("outputs", over)
	equal(alice, "her output", alice.read("out"), canary+"\n")
}

func TestAJobReachesNoFileThatItsOwnerCannot(t *testing.T) {
	l := newLab(t, "")
	alice, bob, root := l.alice, l.bob, l.root
	farms := filepath.Join(l.base, "store")
	root.must(errors.Join(os.Mkdir(farms, 0o700), os.Chmod(farms, 0o777|os.ModeSticky)))
	root.write("farm.yaml", "attachments: "+farms+"\nfleets: {here: {cards: none, cpus: 4}}")
	root.ok("farm", "apply")
	alice.does("mkdir project; echo " + canary + " >in")
	bob.does("echo his >in")
	files := []string{"--input", "in", "--output", "out", "--", "sh", "-c", "cat in; cp in out"}
	alice.ok(append([]string{"run", "--name", "hers"}, files...)...)
	bob.ok(append([]string{"run", "--name", "his"}, files...)...)
	hers, his := alice.show("hers").Attachments, bob.show("his").Attachments
	if hers.Store == his.Store || !strings.HasPrefix(hers.Store, farms+"/") {
		t.Fatalf("their stores are %s and %s", hers.Store, his.Store)
	}
	equal(bob, "he can list her store", bob.sh("ls "+hers.Store).status == 0, false)
	before := root.does("find " + alice.dir + " " + hers.Store + " " + string(hers.Local) + " | sort")

	// Whether a folder exists is hers too.
	_, there := bob.forge("his", func(s *job.Spec) { s.Attachments, s.Context.Dir = nil, job.Text(alice.path("project")) })
	_, absent := bob.forge("his", func(s *job.Spec) { s.Attachments, s.Context.Dir = nil, job.Text(alice.path("absent")) })
	bob.has(there, "permission denied")
	equal(bob, "the refusal", strings.ReplaceAll(absent, "absent", "project"), there)

	for what, change := range map[string]func(*job.Spec){
		"her attachments": func(s *job.Spec) { s.Attachments = hers },
		"her store": func(s *job.Spec) {
			s.Attachments.Store, s.Attachments.Key, s.Attachments.Local = hers.Store, hers.Key, ""
		},
		"her key":          func(s *job.Spec) { s.Attachments.Key = hers.Key },
		"her local folder": func(s *job.Spec) { s.Attachments.Key, s.Attachments.Local = hers.Key, hers.Local },
	} {
		id, refusal := bob.forge("his", change)
		if bob.learnsNothing(what, refusal); id == "" {
			continue
		}
		bob.croft("wait", id)
		for _, command := range []string{"logs", "show", "outputs"} {
			r := bob.croft(command, id)
			bob.learnsNothing(what, r.out+r.err+bob.read("out"))
		}
		root.croft("rm", id)
	}
	bob.does("ln -s " + alice.path("in") + " link")
	for _, flags := range [][]string{
		{"--input", alice.path("in")}, {"--input", "link"}, {"--output", alice.path("new")}, {"--checkpoint", alice.path("new")},
	} {
		r := bob.croft(append(append([]string{"run"}, flags...), "--", "sh", "-c", "cat link "+alice.path("in")+"; touch "+alice.path("new"))...)
		bob.learnsNothing(flags[0], r.out+r.err)
		equal(bob, flags[0]+" worked", r.status == 0, false)
	}

	// Root is not led to write where his job says, either.
	aimed := filepath.Join(l.base, "aimed")
	root.must(errors.Join(os.Mkdir(aimed, 0o755), os.Chown(aimed, int(bob.as.Owner), bob.as.GID)))
	id := strings.TrimSpace(bob.does("cd " + aimed + "; " + binary + " submit --output out -- sh -c 'echo his >out'"))
	bob.eventually("it has ended", func() bool { return bob.show(id).State.Final() })
	root.must(errors.Join(os.RemoveAll(filepath.Join(aimed, "out")), os.Chown(aimed, 0, 0)))
	root.croft("outputs", id)
	root.croft("wait", id)
	equal(root, "what root wrote for him", root.read(filepath.Join(aimed, "out")), "")

	equal(alice, "her files", root.does("find "+alice.dir+" "+hers.Store+" "+string(hers.Local)+" | sort"), before)
}

func TestRetentionFreesEachOwnersFiles(t *testing.T) {
	l := newLab(t, "")
	u := l.alice
	u.does("echo hers >in")
	u.ok("run", "--name", "hers", "--input", "in", "--", "true")
	local := string(u.show("hers").Attachments.Local)
	u.has(local, u.own())
	u.does("test -d " + local)
	l.root.write("farm.yaml", "retention: 1s\nfleets: {here: {cards: none, cpus: 4}}")
	l.root.ok("farm", "apply")
	u.eventually("her files are freed", func() bool { return u.sh("test -d "+local).status != 0 })
}

func TestATokenRunsTasksAsItsAccountOnAServerThatIsNotShared(t *testing.T) {
	l := bareLab(t)
	alice, root := l.alice, l.root
	root.must(os.Mkdir(filepath.Join(l.base, "above"), 0o700))
	root.home = filepath.Join(l.base, "above", "home")
	root.env, alice.home = append(root.env, "CROFT_HOME="+root.home), root.home
	l.start("--listen", "127.0.0.1:0")
	token := strings.TrimSpace(root.ok("token", "create", "--user", alice.as.Name))
	alice.env = append(alice.env, "CROFT_HOME=", "CROFT_SERVER="+root.status().Server.URL, "CROFT_TOKEN="+token)
	alice.exits(2, "cannot pass through "+filepath.Dir(root.home), "run", "--", "id", "-u")
	root.must(os.Chmod(filepath.Dir(root.home), 0o711))
	equal(alice, "her task's user", alice.ok("run", "--", "id", "-u"), strconv.Itoa(int(alice.as.Owner))+"\n")
	equal(alice, "she can use the socket", alice.sh("test -w "+filepath.Join(root.home, "croft.sock")).status == 0, false)
}
