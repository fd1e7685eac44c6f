package hub

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func serve(t *testing.T, handle http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func client(t *testing.T, env map[string]string) *Client {
	t.Helper()
	env["HF_HOME"] = t.TempDir()
	return New(func(key string) string { return env[key] })
}

func TestTheTokenGoesOnlyToTheHub(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("%s got the token", r.URL)
		}
		if r.URL.Path == "/blob" {
			fmt.Fprint(w, "{}")
		} else {
			http.NotFound(w, r)
		}
	})
	hub := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/a/b/resolve/main/config.json":
			http.Redirect(w, r, other+"/blob", http.StatusFound)
		case r.URL.Path == "/api/datasets/a/private":
			fmt.Fprint(w, `{"cardData": {"dataset_info": {"splits": [{"name": "train", "num_examples": 7}]}}}`)
		}
	})
	c := client(t, map[string]string{"HF_ENDPOINT": hub + "/", "CROFT_DATASETS_SERVER": other, "HF_TOKEN": "secret"})
	if data, err := c.Config(t.Context(), "a/b"); err != nil || string(data) != "{}" {
		t.Errorf("%q, %v", data, err)
	}
	if split, err := c.Dataset(t.Context(), "a/private", "", "train"); err != nil || split.Rows != 7 {
		t.Errorf("%+v, %v", split, err)
	}
	if _, err := client(t, map[string]string{"HF_ENDPOINT": hub}).Config(t.Context(), "a/b"); err == nil || !strings.Contains(err.Error(), "HF_TOKEN") {
		t.Errorf("without a token: %v", err)
	}
}

func TestDataset(t *testing.T) {
	c := client(t, map[string]string{"HF_ENDPOINT": serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/rows" {
			fmt.Fprintf(w, `{"rows": [{"row": %s}]}`, r.FormValue("offset"))
			return
		}
		fmt.Fprint(w, `{"size": {"splits": [{"config": "en", "split": "train", "num_rows": 5}, {"config": "default", "split": "train", "num_rows": 3000}]}}`)
	})})
	for subset, want := range map[string]string{"": "3000 [450 1450 2450]", "en": "5 [0]", "fr": "0 []"} {
		split, err := c.Dataset(t.Context(), "a/b", subset, "train")
		if got := fmt.Sprintf("%d %s", split.Rows, split.Sample); got != want || (err != nil) != (subset == "fr") {
			t.Errorf("subset %q: %s, %v", subset, got, err)
		}
	}
}

func TestRequestsThatAreNotMade(t *testing.T) {
	var requests atomic.Int32
	hub := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		<-r.Context().Done()
	})
	if _, err := client(t, map[string]string{"HF_ENDPOINT": hub, "HF_HUB_OFFLINE": "1"}).Config(t.Context(), "a/b"); err == nil {
		t.Error("offline, yet answered")
	}
	c := client(t, map[string]string{"HF_ENDPOINT": hub})
	c.http.Timeout = 50 * time.Millisecond
	for _, name := range []string{"../b", "/a/b", "a/b?x", "a/b/c", ""} {
		if _, err := c.Config(t.Context(), name); err == nil || requests.Load() != 0 {
			t.Errorf("%q was asked for", name)
		}
	}
	for range 3 {
		if _, err := c.Config(t.Context(), "a/b"); err == nil || !strings.Contains(err.Error(), "did not answer") || requests.Load() > 1 {
			t.Errorf("a silent Hub: %v, after %d requests", err, requests.Load())
		}
	}
}

func TestCacheFollowsMain(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"refs/main": "new\n", "snapshots/a-old/config.json": "", "snapshots/new/config.json": ""} {
		path := filepath.Join(dir, "models--a--b", name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	c := client(t, map[string]string{"HF_HUB_CACHE": dir, "HF_HUB_OFFLINE": "1"})
	if got := c.CachedConfig("a/b"); !strings.HasSuffix(got, "snapshots/new/config.json") || c.CachedConfig("a/c") != "" {
		t.Errorf("found %q", got)
	}
}
