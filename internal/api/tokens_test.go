package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/core/team"
)

func TestWhoMayMakeWhichToken(t *testing.T) {
	r := newRig(t, Limits{})
	alice, admin := onSocket(r.alice), r.as(r.bob, team.Admin)
	brief := bearing(answer[NewToken](r, alice, "POST /v1/tokens", `{"life_seconds": 3600}`).Secret)
	forUser := func(name, role string) string { return fmt.Sprintf(`{"user": %q, "role": %q}`, name, role) }
	for _, c := range []struct {
		who    login
		body   string
		status int
		words  string
	}{
		{alice, ``, 200, `"user":"` + r.alice.Name + `","role":"user"`},
		{alice, `{"role": "VIEWER", "forever": true}`, 200, `"expires_at":null`},
		{alice, `{"role": "admin"}`, 403, "stronger"},
		{alice, forUser(r.bob.Name, "viewer"), 403, "someone else"},
		{alice, forUser(fmt.Sprint(r.bob.Owner), "user"), 403, "someone else"},
		{alice, `{"role": "vewer"}`, 400, "did you mean"},
		{alice, `{"name": "a\nb"}`, 400, "one line"},
		{alice, `{"life_seconds": -1}`, 400, ""},
		{alice, `{"life_seconds": 1, "forever": true}`, 400, "either"},
		{brief, `{"forever": true}`, 403, "cannot last longer"},
		{brief, `{"life_seconds": 7200}`, 403, "cannot last longer"},
		{brief, `{"life_seconds": 60}`, 200, `"parent"`},
		{admin, forUser(r.alice.Name, "admin"), 200, `"created_by":"` + r.bob.Name},
		{admin, forUser("no-such-account", "user"), 400, "no account"},
		{admin, forUser(account.Name(ownAccount()), "user"), 403, "runs tasks as"},
	} {
		r.expect(c.status, c.words, c.who, "POST /v1/tokens", c.body)
	}
	if child := answer[NewToken](r, brief, "POST /v1/tokens", ""); time.Until(*child.Expires) > time.Hour {
		t.Errorf("a token outlives its maker, until %s", child.Expires)
	}
}

func TestServerThatRunsAllAsItselfHasOnlyViewers(t *testing.T) {
	r := newRig(t, Limits{})
	earlier := r.as(r.alice, team.User)
	r.Shared = false
	r.handler = r.guard(r.table())
	r.expect(401, "can only be a viewer", earlier, "POST /v1/jobs", r.submission("j"))
	r.expect(400, "can only be a viewer", serverItself(), "POST /v1/tokens", `{"user": "daemon"}`)
	viewer := answer[NewToken](r, serverItself(), "POST /v1/tokens", `{"user": "daemon", "role": "viewer"}`)
	r.expect(200, `"home":""`, bearing(viewer.Secret), "GET /v1/status", "")
	r.expect(403, "can only look", bearing(viewer.Secret), "GET /v1/status?thorough", "")
}

func TestTokensThatNoLongerHold(t *testing.T) {
	r := newRig(t, Limits{})
	renamed := r.alice
	renamed.Name = "predecessor"
	for words, t := range map[string]team.Token{
		"it expired at":           {Caller: r.alice, Expires: new(time.Now())},
		"no longer predecessor's": {Caller: renamed},
		"has no account":          {Caller: team.Caller{Owner: 1<<31 - 7, Name: "gone", Role: team.Admin}},
	} {
		r.expect(401, words, bearing(r.mint(t).Secret), "GET /v1/jobs", "")
	}
	r.alice.Role = team.Admin
	r.expect(200, `"role":"user","shared"`, bearing(r.mint(team.Token{Caller: r.alice, Group: "one-that-she-left"}).Secret), "GET /v1/whoami", "")
}

func TestRevoking(t *testing.T) {
	r := newRig(t, Limits{})
	alice, bob := onSocket(r.alice), onSocket(r.bob)
	laptop := answer[NewToken](r, alice, "POST /v1/tokens", `{"name": "laptop"}`)
	child := answer[NewToken](r, bearing(laptop.Secret), "POST /v1/tokens", "")
	grandchild := answer[NewToken](r, bearing(child.Secret), "POST /v1/tokens", "")
	other := answer[NewToken](r, bob, "POST /v1/tokens", `{"name": "laptop"}`)
	if !regexp.MustCompile(`^croft_[0-9a-f]{64}$`).MatchString(laptop.Secret) {
		t.Errorf("the token is %q", laptop.Secret)
	}
	kept := r.expect(200, laptop.ID, serverItself(), "GET /v1/tokens", "")
	for _, suffix := range []string{"", "-wal"} {
		data, err := os.ReadFile(r.path + suffix)
		r.must(err)
		kept += string(data)
	}
	if strings.Contains(kept, strings.TrimPrefix(laptop.Secret, "croft_")) || strings.Count(kept, laptop.ID) < 3 {
		t.Error("the secret is kept, or the token is not")
	}
	if seen := answer[TokenList](r, bob, "GET /v1/tokens", "").Tokens; len(seen) != 1 || seen[0].ID != other.ID || seen[0].Used != nil {
		t.Errorf("bob sees %+v", seen)
	}
	r.expect(404, "no token", bob, "DELETE /v1/tokens/"+laptop.ID, "")
	r.expect(404, "no token", r.as(r.alice, team.User), "DELETE /v1/tokens/"+r.mint(team.Token{Caller: team.Caller{Owner: r.alice.Owner, Role: team.Admin}}).ID, "")
	r.expect(400, "2 tokens are named", serverItself(), "DELETE /v1/tokens/laptop", "")
	r.expect(200, grandchild.ID, alice, "DELETE /v1/tokens/laptop", "")
	for _, gone := range []NewToken{laptop, child, grandchild} {
		r.expect(401, "revoked", bearing(gone.Secret), "GET /v1/jobs", "")
	}
	r.expect(200, `"last_used_at":"`, bearing(other.Secret), "GET /v1/whoami", "")
}

// A caller who stops reading must not keep a stream either.
func TestStreamsEndWithTheirToken(t *testing.T) {
	r := newRig(t, Limits{})
	id, ended := r.queue(r.alice, "train"), make(chan struct{})
	server := httptest.NewServer(r.guard(append(r.table(), writes("POST /flood", "", users, bytesMedia, func(w http.ResponseWriter, _ *http.Request) error {
		defer close(ended)
		for {
			if _, err := w.Write(make([]byte, 1<<16)); err != nil {
				return nil
			}
		}
	}))))
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	held := r.mint(team.Token{Caller: r.alice})
	open := func(method, path, body string) io.Reader {
		req, err := http.NewRequestWithContext(ctx, method, server.URL+path, strings.NewReader(body))
		r.must(err)
		reply, err := server.Client().Do(bearing(held.Secret)(req)) //nolint:bodyclose // cancel closes it
		if r.must(err); reply.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", path, reply.Status)
		}
		return reply.Body
	}
	followed := open("POST", "/v1/jobs/"+id+"/stream", `{"follow": true}`)
	open("POST", "/flood", "")
	if said, err := io.ReadAll(open("DELETE", "/v1/tokens/"+held.ID, "")); err != nil || !strings.Contains(string(said), held.ID) {
		t.Errorf("revoking one's own token gives %s, %v", said, err)
	}
	rest, _ := io.ReadAll(followed) // it may be cut anywhere
	select {
	case <-ended:
	case <-ctx.Done():
	}
	if ctx.Err() != nil || strings.Contains(string(rest), `"end"`) {
		t.Errorf("the streams went on: %v, %s", ctx.Err(), rest)
	}
}
