package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/store"
	"github.com/croft/croft/internal/token"
)

// idle is a stand-in for a backend that runs nothing. Its fleet is drained, so that jobs stay queued.
type idle struct{ backend.Backend }

func (idle) Traits() backend.Traits                             { return backend.Traits{} }
func (idle) Admit(context.Context, farm.Fleet, *job.Spec) error { return nil }

func (idle) Survey(context.Context, farm.Fleet, time.Time) (backend.Survey, error) {
	return backend.Survey{Workers: []backend.Worker{{Name: "w", CPUs: 4000, Unreachable: "it is off"}}, Fixed: true}, nil
}

// rig is a shared server with a real store and loop. Its people are accounts that every system has.
type rig struct {
	*testing.T
	routes
	handler    http.Handler
	path       string
	alice, bob team.Caller
}

func newRig(t *testing.T, limits Limits) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{T: t, path: filepath.Join(t.TempDir(), "croft.db")}
	db, err := store.Open(t.Context(), r.path, false)
	r.must(err)
	c, err := control.Start(db, map[string]backend.Backend{farm.Local: idle{}}, slog.New(slog.DiscardHandler))
	r.must(err)
	t.Cleanup(func() { r.must(errors.Join(c.Stop(), db.Close())) })
	_, err = c.Drain(t.Context(), Drain{Name: farm.Local})
	r.must(err)
	r.routes = routes{Config{Controller: c, Self: Server{Version: "1", Home: "/home"}, Shared: true, Tokens: token.NewRing(db)}, newLimiter(limits), &traffic{}}
	r.handler, r.alice, r.bob = r.guard(r.table()), r.person("daemon"), r.person("nobody")
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) person(name string) team.Caller {
	r.Helper()
	a, err := account.Find(r.Context(), name)
	if err != nil || a.Owner == ownAccount() {
		r.Skipf("this needs an account %s that does not run the test: %v", name, err)
	}
	return team.Caller{Owner: a.Owner, Name: a.Name, Role: team.User}
}

// login puts a credential on a request.
type login func(*http.Request) *http.Request

func anonymous(req *http.Request) *http.Request { return req }

func onSocket(c team.Caller) login {
	return func(req *http.Request) *http.Request {
		return req.WithContext(context.WithValue(req.Context(), peerKey{}, c.Owner))
	}
}

func serverItself() login { return onSocket(team.Caller{Owner: ownAccount()}) }

func bearing(secret string) login {
	return func(req *http.Request) *http.Request {
		req.Header.Set("Authorization", "Bearer "+secret)
		return req
	}
}

func (r *rig) mint(t team.Token) NewToken {
	r.Helper()
	t.Created = time.Now()
	made, secret, err := r.Tokens.Add(t)
	r.must(err)
	return NewToken{made, secret}
}

func (r *rig) as(c team.Caller, role team.Role) login {
	r.Helper()
	c.Role = role
	return bearing(r.mint(team.Token{Caller: c}).Secret)
}

func (r *rig) send(who login, target string, body io.Reader) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(target, " ")
	reply := httptest.NewRecorder()
	r.handler.ServeHTTP(reply, who(httptest.NewRequestWithContext(r.Context(), method, path, body)))
	return reply
}

// expect checks a reply's status and some of its words, and returns it.
func (r *rig) expect(status int, words string, who login, target, body string) string {
	r.Helper()
	reply := r.send(who, target, strings.NewReader(body))
	if reply.Code != status || !strings.Contains(reply.Body.String(), words) {
		r.Fatalf("%s %.200s: %d %.2000s; want %d and %q", target, body, reply.Code, reply.Body, status, words)
	}
	return reply.Body.String()
}

func answer[T any](r *rig, who login, target, body string) (value T) {
	r.Helper()
	r.must(json.Unmarshal([]byte(r.expect(http.StatusOK, "", who, target, body)), &value))
	return value
}

func jsonText[T any](r *rig, value T) string {
	r.Helper()
	text, err := json.Marshal(value)
	r.must(err)
	return string(text)
}

func (r *rig) submission(name string, after ...string) string {
	step := job.Step{Name: "run", Action: job.Action{Script: "echo PRIVATE"}, Stop: job.Stop{Signal: "TERM"}}
	return jsonText(r, Submit{Spec: job.Spec{Name: name, After: after, Steps: []job.Step{step}, Context: job.Context{Dir: "/PRIVATE"}}})
}

func (r *rig) queue(c team.Caller, name string) string {
	r.Helper()
	return answer[Job](r, onSocket(c), "POST /v1/jobs", r.submission(name)).ID
}
