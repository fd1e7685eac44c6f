// Package web is the dashboard: its files, its logins, and the checks that keep other sites from using them.
//
// A browser sends a cookie to every port of a host, so the cookie opens only the dashboard's own files. Calls to the
// API carry a key instead, which the page keeps where only its own origin can read it.
package web

import (
	"net/http"
	"strings"
	"time"

	"github.com/croft/croft/internal/api"
)

const (
	// keyHeader carries a session's key.
	keyHeader = "Croft-Session"
	// bodyTime keeps someone who has not logged in from holding a connection by never ending a body.
	bodyTime = 10 * time.Second
)

// Dashboard stands in front of the API. Until someone is invited it holds nothing and runs nothing.
type Dashboard struct {
	sessions
	loopback
	api http.Handler
}

// Front puts the dashboard in front of a server's API, for requests that come by TCP.
func (d *Dashboard) Front(server *http.Server) {
	d.api, d.serve, d.now, server.Handler = server.Handler, server.Serve, time.Now, d
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if !api.Networked(req) {
		d.api.ServeHTTP(w, req)
		return
	}
	protect(w.Header())
	if req.ContentLength != 0 { // the API sets its own, for what reaches it
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTime)) // it is closed already
	}
	switch path := req.URL.Path; {
	case path == "/session":
		d.guarded(w, req, d.session)
	case req.Header.Get(keyHeader) != "":
		d.guarded(w, req, d.call)
	case req.Header.Get("Authorization") == "" && (path == "/" || path == "/login" || strings.HasPrefix(path, filesPath)):
		d.guarded(w, req, d.page)
	case req.Header.Get("Authorization") != "" && crossSite(req) != "":
		problem(w, http.StatusForbidden, crossSite(req))
	default: // the API asks for a token
		d.api.ServeHTTP(w, req)
	}
}

func (d *Dashboard) guarded(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
	if reason := foreign(req); reason != "" {
		problem(w, http.StatusForbidden, reason)
		return
	}
	next(w, req)
}

func (d *Dashboard) page(w http.ResponseWriter, req *http.Request) {
	cookie, err := req.Cookie(cookieName(req))
	if err != nil || req.URL.Path == "/login" || !d.opensFiles(cookie.Value) {
		serveLogin(w, req)
		return
	}
	serveFile(w, req)
}

// call passes on a session's call to the API, as whoever began the session.
func (d *Dashboard) call(w http.ResponseWriter, req *http.Request) {
	s, found := d.find(req.Header.Get(keyHeader))
	if !found {
		problem(w, http.StatusUnauthorized, sessionOver)
		return
	} else if !dashboardUses(req) {
		problem(w, http.StatusForbidden, "a session of the dashboard cannot do that; use a token")
		return
	}
	ctx, cancel := s.bound(req.Context())
	defer cancel()
	d.api.ServeHTTP(w, s.present(req.WithContext(ctx)))
}

// dashboardUses keeps a session from outliving itself by making a token or a code, and from running anything new.
func dashboardUses(req *http.Request) bool {
	path, ofAPI := strings.CutPrefix(req.URL.EscapedPath(), "/v1/")
	if parts := strings.Split(path, "/"); len(parts) > 1 && parts[0] == "jobs" {
		parts[1] = "ID"
		path = strings.Join(parts, "/")
	}
	switch req.Method + " " + path {
	case "GET whoami", "GET status", "GET search", "GET report", "GET offers", "GET cost", "GET cost/models",
		"GET jobs/ID", "GET jobs/ID/tasks", "GET jobs/ID/timeline", "POST jobs/ID/stream", "POST jobs/ID/cancel", "POST jobs/ID/retry":
		return ofAPI
	}
	return false
}
