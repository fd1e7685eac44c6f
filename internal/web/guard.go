package web

import (
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/croft/croft/internal/api"
)

// commonPolicy allows no markup from strings, no framing, and no request that a page's own policy does not add.
const commonPolicy = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// protect sets the headers of every reply by TCP.
func protect(h http.Header) {
	h.Set("Content-Security-Policy", commonPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Frame-Options", "DENY")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// foreign says why a request is taken for another site's, or nothing if it is not.
func foreign(req *http.Request) string {
	// Anyone can point a name of their own at loopback, but cannot get this server's certificate for it.
	if local, _ := req.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); req.TLS == nil && local.IP.IsLoopback() && !namesLoopback(req.Host) {
		return "without TLS the dashboard answers only as localhost or 127.0.0.1"
	}
	return crossSite(req)
}

// crossSite goes by the headers that a browser sets and a page cannot. Following a link is allowed, since that only shows a page.
func crossSite(req *http.Request) string {
	origin := "http://" + req.Host
	if req.TLS != nil {
		origin = "https://" + req.Host
	}
	site, stated := req.Header.Get("Sec-Fetch-Site"), req.Header.Get("Origin")
	followsLink := req.Method == http.MethodGet && req.Header.Get("Sec-Fetch-Dest") == "document"
	if stated != "" && stated != origin || site != "" && site != "same-origin" && site != "none" && !followsLink {
		return "the dashboard takes no request from another site"
	}
	return ""
}

func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}

func problem(w http.ResponseWriter, status int, text string) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	reply(w, status, api.Problem{Error: text})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller has gone
}
