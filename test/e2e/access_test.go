package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/team"
)

// requester makes one request of the API, with no body.
type requester func(method, path string) (status int, reply string)

func (u *user) trusting(certificate string) *x509.CertPool {
	u.Helper()
	roots := x509.NewCertPool()
	equal(u, "the certificate is read", roots.AppendCertsFromPEM([]byte(u.read(certificate))), true)
	return roots
}

func (l *lab) byToken(secret string) requester {
	u, url := l.root, l.root.status().Server.URL
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: u.trusting(filepath.Join(u.home, "tls", "cert.pem"))}}
	u.Cleanup(transport.CloseIdleConnections)
	return func(method, path string) (int, string) {
		req, err := http.NewRequestWithContext(u.Context(), method, url+path, nil)
		if u.must(err); secret != "" {
			req.Header.Set("Authorization", "Bearer "+secret)
		}
		reply, err := transport.RoundTrip(req)
		u.must(err)
		defer reply.Body.Close() //nolint:errcheck // only read
		text, err := io.ReadAll(reply.Body)
		u.must(err)
		return reply.StatusCode, string(text)
	}
}

// bySocket runs curl as the user, with headers that claim otherwise.
func (l *lab) bySocket(u *user, secret string) requester {
	return func(method, path string) (int, string) {
		r := u.sh("curl -qsS --noproxy '*' -w '%{http_code}' -H 'Authorization: Bearer " + secret + "' --unix-socket " + l.socket + " -X " + method + " http://croft" + path)
		equal(u, "curl's complaint", r.err, "")
		status, err := strconv.Atoi(r.out[len(r.out)-3:])
		u.must(err)
		return status, r.out[:len(r.out)-3]
	}
}

func (u *user) makeToken(flags ...string) string {
	u.Helper()
	return strings.TrimSpace(u.ok(append([]string{"token", "create"}, flags...)...))
}

// The routes come from the running server's own document, so that none is missed.
func TestNoRouteGivesAwayAColleaguesJob(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("CI") == "" {
		t.Skip("this needs curl")
	}
	const private = "PRIVATE"
	l := openLab(t)
	u := l.root
	u.write("farm.yaml", `{fleets: {here: {cards: "A100-40GB:1", cpus: 4}}, queues: {default: {fleets: [here], conda_channels: ["https://me:PRIVATE@127.0.0.1:1/c"]}}}`)
	u.ok("farm", "apply")
	l.alice.exits(3, "", "run", "--name", "ended", "--env", "K="+private, "--each", "p="+private, "--", "sh", "-c", "echo PRIVATE; exit 3")
	l.alice.submit("echo PRIVATE; "+gate("held"), "--name", "held", "--gpu", "1")
	l.alice.reaches("held", job.Running)
	l.alice.submit("echo PRIVATE", "--name", "waits", "--gpu", "1")
	hers := l.alice.makeToken()

	_, text := l.byToken(hers)("GET", "/v1/openapi.json")
	doc, err := openapi3.NewLoader().LoadFromData([]byte(text))
	u.must(err)
	u.must(doc.Validate(t.Context()))
	for _, c := range []struct {
		name, role string
		ask        requester
	}{
		{"a stranger", "", l.byToken("")},
		{"her own viewer", "viewer", l.byToken(l.alice.makeToken("--role", "viewer"))},
		{"bob's token", "user", l.byToken(l.bob.makeToken())},
		{"bob on the socket", "user", l.bySocket(l.bob, hers)},
		{"alice", "owner", l.byToken(hers)},
	} {
		shown := walkRoutes(t, doc, c.name, c.role, c.ask)
		if at := strings.Index(shown, private); at >= 0 != (c.role == "owner") || strings.Contains(shown, "me:"+private) {
			t.Errorf("%s sees: %.400s", c.name, shown[max(0, at-200):])
		}
	}
	for name, state := range map[string]job.State{"ended": job.Failed, "held": job.Running, "waits": job.Queued} {
		equal(u, name, l.alice.show(name).State, state)
	}

	for _, bob := range []*user{l.bob, l.laptop(l.bob.as.Name, "user")} {
		for _, command := range [][]string{{"logs", "2"}, {"cancel", "2"}, {"retry", "1"}, {"show", "1", "--task", "0"}, {"submit", "--like", "1", "--", "true"}} {
			bob.exits(2, "belongs to "+l.alice.as.Name, command...)
		}
		bob.exits(2, "administrator", "shutdown")
		bob.exits(2, "someone else", "token", "create", "--user", l.alice.as.Name)
		seen := bob.ok("ls") + bob.ok("show", "1") + bob.ok("show", "3") + bob.ok("why", "3") + bob.ok("status") + bob.ok("farm", "show")
		u.has(seen, "OWNER", "owner      "+l.alice.as.Name, "held by job 2", l.alice.as.Name+"'s job 2 (held)")
		equal(u, "what bob sees is private", strings.Contains(seen, private), false)
		equal(u, "his jobs", bob.ok("ls", "--mine", "-q"), "")
		equal(u, "her jobs", bob.ok("ls", "--user", l.alice.as.Name, "-aq"), "1\n2\n3\n")
	}
	_, metrics := l.bySocket(l.bob, "")("GET", "/metrics")
	u.has(metrics, `croft_user_gpus{user="`+l.alice.as.Name+`"} 1`)
	equal(u, "the farm shows a password", strings.Contains(u.ok("farm", "show", "--json"), private), false)
	equal(u, "her own list names her", strings.Contains(l.alice.ok("ls"), "OWNER"), false)
	u.has(u.ok("logs", "ended"), private)
}

// refusalOf is the status that a route must give a role, or 0 if it admits it.
func refusalOf(needs, role string) int {
	switch {
	case needs == "anyone":
	case role == "":
		return http.StatusUnauthorized
	case needs == "admin", role == "viewer" && needs != "viewer", role == "user" && (needs == "keeper" || needs == "owner"):
		return http.StatusForbidden
	}
	return 0
}

// walkRoutes calls every route, for each of three jobs, and returns all the replies. The jobs' owner only reads.
func walkRoutes(t *testing.T, doc *openapi3.T, who, role string, ask requester) (shown string) {
	t.Helper()
	for _, pattern := range slices.Sorted(maps.Keys(doc.Paths.Map())) {
		ids := []string{"1"}
		if strings.Contains(pattern, "{job}") {
			ids = []string{"1", "2", "3"}
		}
		for method, op := range doc.Paths.Value(pattern).Operations() {
			refusal := refusalOf(op.Extensions["x-access"].(string), role)
			if refusal == 0 && role == "owner" && method != http.MethodGet {
				continue
			}
			for _, id := range ids {
				path := regexp.MustCompile(`\{.*?\}`).ReplaceAllString(pattern, id)
				status, reply := ask(method, path)
				if refusal != 0 && status != refusal || refusal == 0 && (status == 401 || status == 403 || status >= 500) {
					t.Errorf("%s, %s %s: %d %.300s", who, method, path, status, reply)
				}
				shown += reply
				checkDescribed(t, op, status, reply)
			}
		}
	}
	return shown
}

// checkDescribed holds a JSON reply against the OpenAPI document.
func checkDescribed(t *testing.T, op *openapi3.Operation, status int, reply string) {
	t.Helper()
	response := op.Responses.Status(status)
	if response == nil {
		response = op.Responses.Default()
	}
	if media := response.Value.Content["application/json"]; media != nil {
		var value any
		err := json.Unmarshal([]byte(reply), &value)
		if err == nil {
			err = media.Schema.Value.VisitJSON(value)
		}
		if err != nil {
			t.Errorf("%s, %d: %.500v", op.OperationID, status, err)
		}
	}
}

func TestTokensFollowTheirAccountsAndOutliveTheServer(t *testing.T) {
	l := openLab(t)
	u := l.root
	with := func(secret string) *user { return l.laptop("root", "viewer").withEnv("CROFT_TOKEN=" + secret) }
	l.join(l.bob, l.admins)
	kept, revoked, his := with(l.alice.makeToken()), l.alice.makeToken("--name", "lost"), l.bob.makeToken("--role", "admin")
	l.alice.submit("echo begun; "+gate("a"), "--name", "a")
	l.alice.reaches("a", job.Running)

	follower := with(revoked).start("logs", "-f", "a")
	u.eventually("the token is in use", func() bool {
		return slices.ContainsFunc(decode[[]team.Token](l.alice, "token", "ls"), func(t team.Token) bool { return t.Label == "lost" && t.Used != nil })
	})
	u.has(l.alice.ok("token", "revoke", revoked), "lost")
	u.has(follower.finish().err, "revoked")

	u.ok("shutdown")
	<-l.stopped
	l.serve()
	with(revoked).exits(2, "revoked", "ls")
	admin := with(his)
	u.has(kept.ok("logs", "a")+admin.ok("logs", "a"), "begun\nbegun\n")
	l.alice.open("a")
	kept.ok("wait", "a")

	l.admin("usermod", "--groups", "", l.bob.as.Name)
	l.admin("usermod", "--expiredate", "1970-01-02", l.alice.as.Name)
	u.eventually("bob's token is a user's", func() bool { return strings.Contains(admin.croft("logs", "1").err, "belongs to") })
	u.eventually("alice's token has ended with her account", func() bool { return strings.Contains(kept.croft("ls").err, "has expired") })
}

func TestClientsOverTheRateLimitLoseNothing(t *testing.T) {
	const clients = 12
	l := bareLab(t)
	l.flags = []string{"--listen", "localhost:0", "--rate-limit", "5"}
	l.serve()
	l.farm("")
	u := l.root
	u.ok("farm", "drain", "here")
	spec := job.Spec{Name: "j", Context: job.Context{Dir: "/"}, Steps: []job.Step{{Name: "run", Action: job.Action{Script: "true"}, Stop: job.Stop{Signal: "TERM"}}}}
	endpoint := api.Endpoint{Name: u.status().Server.URL, Token: l.alice.makeToken()}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			client := api.NewClientOf(func() (api.Endpoint, error) { return endpoint, nil })
			defer client.Close()
			j, err := client.Submit(ctx, spec, false)
			if err == nil {
				_, err = client.Job(ctx, j.ID)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	equal(u, "the jobs", len(decode[[]api.Job](u, "ls", "--all")), clients)
	_, metrics := l.bySocket(u, "")("GET", "/metrics")
	u.has(metrics, `code="429"`)
}
