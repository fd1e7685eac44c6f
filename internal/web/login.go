package web

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"

	"github.com/croft/croft/internal/core/team"
)

const (
	largestLogin = 4 << 10
	sessionOver  = "the session has ended; run `croft ui` to log in again"
	needsLogin   = "this needs a login; run `croft ui`"
)

// credentials is the body that logs in. It has one of these. A key renews its session's cookie, which
// a browser holds back when it comes by a link from elsewhere.
type credentials struct {
	Code  string `json:"code"`
	Token string `json:"token"`
	Key   string `json:"key"`
}

func (d *Dashboard) session(w http.ResponseWriter, req *http.Request) {
	if req.Method == http.MethodPost {
		d.logIn(w, req)
		return
	}
	key := req.Header.Get(keyHeader)
	if _, found := d.find(key); !found || req.Method != http.MethodDelete {
		problem(w, http.StatusUnauthorized, needsLogin)
		return
	}
	d.finish(key)
	setCookie(w, req, "", -1)
	reply(w, http.StatusOK, struct{}{})
}

func (d *Dashboard) logIn(w http.ResponseWriter, req *http.Request) {
	var given credentials
	if json.NewDecoder(http.MaxBytesReader(w, req.Body, largestLogin)).Decode(&given) != nil {
		given = credentials{}
	}
	s, found, refusal := pass{token: given.Token}, given.Token != "", needsLogin
	if given.Key != "" {
		s, found = d.find(given.Key)
		refusal = sessionOver
	} else if given.Code != "" {
		s, found = d.redeem(given.Code)
		refusal = "that link has been used, or has expired; run `croft ui` for another"
	}
	if !found {
		problem(w, http.StatusUnauthorized, refusal)
		return
	}
	caller, known := d.identify(w, req, s)
	if !known {
		return
	} else if given.Key == "" {
		s = d.begin(caller, s.token)
	}
	setCookie(w, req, s.cookie, int(s.expires.Sub(d.now()).Seconds()))
	reply(w, http.StatusOK, struct {
		Key string `json:"key"`
	}{s.secret})
}

// identify asks the API who holds a pass, and passes on its reply if it will not say.
func (d *Dashboard) identify(w http.ResponseWriter, req *http.Request, p pass) (caller team.Caller, known bool) {
	ask := p.present(req)
	ask.Method, ask.URL, ask.Body, ask.ContentLength = http.MethodGet, &url.URL{Path: "/v1/whoami"}, http.NoBody, 0
	answer := &recorder{header: http.Header{}, status: http.StatusOK}
	if d.api.ServeHTTP(answer, ask); answer.status == http.StatusOK && json.Unmarshal(answer.Bytes(), &caller) == nil {
		return caller, true
	}
	maps.Copy(w.Header(), answer.header)
	w.WriteHeader(answer.status)
	_, _ = answer.WriteTo(w) // the caller has gone
	return caller, false
}

type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }

// cookieName has the port in it, so that two servers on one host do not replace each other's.
func cookieName(req *http.Request) string { return "croft" + (&url.URL{Host: req.Host}).Port() }

func setCookie(w http.ResponseWriter, req *http.Request, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(req), Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: req.TLS != nil, SameSite: http.SameSiteStrictMode,
	})
}
