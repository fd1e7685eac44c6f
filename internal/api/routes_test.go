package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/ledger"
)

// These requests are all refused before they reach a controller.
func TestRequestsThatAreRefused(t *testing.T) {
	me := new(ledger.Owner(os.Geteuid()))
	for _, c := range []struct {
		caller       *ledger.Owner
		target, body string
		status       int
		words        string
	}{
		{nil, "GET /v1/jobs", "", http.StatusUnauthorized, "token"},
		{new(*me + 1), "POST /v1/shutdown", "", http.StatusForbidden, "only the user who runs it"},
		{me, "POST /v1/jobs", `{"spec": {"gpus": 1}}`, http.StatusBadRequest, "unknown field"},
		{me, "POST /v1/jobs", `{"spec": `, http.StatusBadRequest, "reading the request"},
		{me, "POST /v1/jobs", `{"spec": {"name": "x"}}`, http.StatusBadRequest, "not absolute"},
		{me, "PUT /v1/farm", `{}`, http.StatusBadRequest, "fleet"},
		{me, "GET /v1/jobs?limit=-1", "", http.StatusBadRequest, "whole number"},
		{me, "GET /v1/jobs?state=done", "", http.StatusBadRequest, "no state"},
	} {
		ctx := t.Context()
		if c.caller != nil {
			ctx = context.WithValue(ctx, peerKey{}, *c.caller)
		}
		method, path, _ := strings.Cut(c.target, " ")
		reply := httptest.NewRecorder()
		NewServer(Config{}).Handler.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(c.body)))
		if reply.Code != c.status || !strings.Contains(reply.Body.String(), c.words) {
			t.Errorf("%s %s: %d %s", c.target, c.body, reply.Code, reply.Body)
		}
	}
}
