package web

import (
	"context"
	"encoding/json"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/team"
)

const (
	origin    = "http://127.0.0.1:8600"
	goodToken = "good"
)

// front is a dashboard before an API that knows one token, with a clock that the test moves.
type front struct {
	*testing.T
	Dashboard
	clock time.Time
}

func newFront(t *testing.T) *front {
	f := &front{T: t, clock: time.Now()}
	f.Front(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer "+goodToken {
			problem(w, http.StatusUnauthorized, "no token")
			return
		}
		reply(w, http.StatusOK, team.Caller{Owner: 1000, Role: team.User})
	})})
	f.now = func() time.Time { return f.clock }
	return f
}

// ask makes a request such as "GET /", with headers as names and values in turn.
func (f *front) ask(line, body string, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	ctx := context.WithValue(f.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8600})
	req, w := httptest.NewRequestWithContext(ctx, method, origin+path, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			req.Host = headers[i+1]
		}
	}
	f.ServeHTTP(w, req)
	return w
}

func (f *front) answers(want int, line, body string, headers ...string) *httptest.ResponseRecorder {
	f.Helper()
	w := f.ask(line, body, headers...)
	if w.Code != want {
		f.Errorf("%s %s with %q: status %d, want %d: %.200s", line, body, headers, w.Code, want, w.Body)
	}
	return w
}

func (f *front) code() string {
	code, _ := f.Invite(team.Caller{Owner: 1000}, goodToken)
	return `{"code": "` + code + `"}`
}

func (f *front) loggedIn() (key, cookie string) {
	f.Helper()
	w := f.answers(http.StatusOK, "POST /session", f.code())
	var body struct{ Key string }
	set, err := http.ParseSetCookie(w.Header().Get("Set-Cookie"))
	if err != nil || json.Unmarshal(w.Body.Bytes(), &body) != nil || !set.HttpOnly || set.SameSite != http.SameSiteStrictMode {
		f.Fatalf("logging in gave %v and %s", w.Header(), w.Body)
	}
	return body.Key, set.Name + "=" + set.Value
}

func TestNothingAnswersWithoutALogin(t *testing.T) {
	f := newFront(t)
	f.loggedIn()
	for _, line := range []string{"GET /", "GET /login", "GET /ui/main.js", "GET /ui/", "GET /favicon.ico", "GET /v1/jobs", "GET /session", "DELETE /session", "POST /session"} {
		f.answers(http.StatusUnauthorized, line, "")
		f.answers(http.StatusUnauthorized, line, "", "Cookie", "croft8600=")
		f.answers(http.StatusUnauthorized, line, "", "Cookie", "croft8600=guess", keyHeader, "guess")
	}
	for _, body := range []string{`{}`, `[`, `{"code": "guess"}`, `{"token": "guess"}`, `{"key": "guess"}`, `{"token": "` + strings.Repeat("a", 1<<20) + `"}`} {
		if w := f.ask("POST /session", body); w.Code != http.StatusUnauthorized || w.Header().Get("Set-Cookie") != "" {
			t.Errorf("%.40s: status %d, with %v", body, w.Code, w.Header())
		}
	}
	if page := f.answers(http.StatusUnauthorized, "GET /", "", "Accept", "text/html"); !strings.Contains(page.Body.String(), "Log in to croft") {
		t.Errorf("a browser got %.200s", page.Body)
	}
}

func TestCookieOpensFilesAndKeyCallsOnlyWhatPagesNeed(t *testing.T) {
	f := newFront(t)
	key, cookie := f.loggedIn()
	_, secret, _ := strings.Cut(cookie, "=")
	policy := f.answers(http.StatusOK, "GET /", "", "Cookie", cookie).Header().Get("Content-Security-Policy")
	if !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the page's policy is %s", policy)
	}
	f.answers(http.StatusNotFound, "GET /ui/../web.go", "", "Cookie", cookie)
	f.answers(http.StatusUnauthorized, "GET /v1/status", "", "Cookie", cookie)
	f.answers(http.StatusUnauthorized, "GET /v1/status", "", keyHeader, secret)
	f.answers(http.StatusUnauthorized, "POST /session", `{"key": "`+secret+`"}`, "Cookie", cookie)
	f.answers(http.StatusOK, "POST /v1/jobs/7/cancel", "", keyHeader, key)
	for _, line := range []string{"POST /v1/jobs", "POST /v1/ui", "POST /v1/tokens", "POST /v1/shutdown", "GET /v1/jobs/7/spec", "POST /v1/jobs/7/terminal", "GET /v1/jobs/../tokens"} {
		f.answers(http.StatusForbidden, line, "", keyHeader, key)
	}
	f.answers(http.StatusOK, "DELETE /session", "", keyHeader, key)
	f.answers(http.StatusUnauthorized, "GET /v1/status", "", keyHeader, key)
	f.answers(http.StatusUnauthorized, "GET /", "", "Cookie", cookie)
}

func TestOtherSitesAreRefused(t *testing.T) {
	f := newFront(t)
	key, cookie := f.loggedIn()
	for _, header := range [][2]string{
		{"Origin", "http://127.0.0.1:8601"}, {"Origin", "https://127.0.0.1:8600"}, {"Origin", "null"},
		{"Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Site", "cross-site"}, {"Host", "evil.example:8600"}, {"Host", "127.0.0.1.evil.example:8600"},
	} {
		f.answers(http.StatusForbidden, "POST /v1/jobs/1/cancel", "", keyHeader, key, header[0], header[1])
		f.answers(http.StatusForbidden, "POST /session", f.code(), header[0], header[1])
		f.answers(http.StatusForbidden, "GET /ui/main.js", "", "Cookie", cookie, header[0], header[1])
	}
	f.answers(http.StatusForbidden, "POST /v1/jobs", "", "Authorization", "Bearer "+goodToken, "Origin", "https://evil.example")
	f.answers(http.StatusOK, "GET /", "", "Cookie", cookie, "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document")
	// A forwarded port has another number.
	f.answers(http.StatusOK, "POST /v1/jobs/1/cancel", "", keyHeader, key, "Host", "localhost:9000", "Origin", "http://localhost:9000", "Sec-Fetch-Site", "same-origin")
}

func TestCodesAndSessionsEnd(t *testing.T) {
	f := newFront(t)
	used, late := f.code(), f.code()
	f.answers(http.StatusOK, "POST /session", used)
	f.answers(http.StatusUnauthorized, "POST /session", used)
	f.clock = f.clock.Add(codeLife)
	f.answers(http.StatusUnauthorized, "POST /session", late)

	colleague := f.begin(team.Caller{Owner: 1001}, goodToken)
	oldest, _ := f.loggedIn()
	var newest string
	for range mostEach {
		newest, _ = f.loggedIn()
	}
	f.answers(http.StatusUnauthorized, "GET /v1/status", "", keyHeader, oldest)
	f.answers(http.StatusOK, "GET /v1/status", "", keyHeader, colleague.secret)
	call, cancel := colleague.bound(t.Context())
	defer cancel()
	f.finish(colleague.secret)
	<-call.Done()

	f.answers(http.StatusOK, "GET /v1/status", "", keyHeader, newest)
	f.clock = f.clock.Add(sessionLife)
	f.answers(http.StatusUnauthorized, "GET /v1/status", "", keyHeader, newest)
}

func TestFilesParseNoMarkupAndNameNoOtherHost(t *testing.T) {
	banned := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|eval\(|https?://`)
	scripts := 0
	err := fs.WalkDir(static, ".", func(path string, _ fs.DirEntry, err error) error {
		data, _ := static.ReadFile(path)
		if found := banned.FindString(strings.ReplaceAll(string(data), "http://www.w3.org/2000/svg", "")); found != "" {
			t.Errorf("%s has %s", path, found)
		}
		if strings.HasSuffix(path, ".js") {
			scripts++
		}
		return err
	})
	if err != nil || scripts == 0 {
		t.Fatalf("read %d scripts: %v", scripts, err)
	}
}
