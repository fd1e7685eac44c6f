package home

import (
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/refuse"
)

func TestPathFollowsTheEnvironment(t *testing.T) {
	for _, c := range [][3]string{{"/own", "/state", "/own"}, {"", "/state", "/state/croft"}, {"", "relative", "/user/.local/state/croft"}} {
		t.Setenv("HOME", "/user")
		t.Setenv("CROFT_HOME", c[0])
		t.Setenv("XDG_STATE_HOME", c[1])
		if got, err := Path(); got != c[2] || err != nil {
			t.Errorf("%q: got %q, %v", c, got, err)
		}
	}
}

func TestNetworkHomeBelongsToOneHost(t *testing.T) {
	h := Home{Dir: t.TempDir(), Network: true}
	claim := func(host string, takeOver bool) {
		t.Helper()
		if err := h.ClaimHost(host, takeOver); err != nil {
			t.Fatal(err)
		}
	}
	claim("login1", false)
	claim("login1", false)
	if err := h.ClaimHost("login2", false); !refuse.Is(err) || !strings.Contains(err.Error(), "served by the host login1") {
		t.Fatalf("a second host got %v", err)
	}
	claim("login2", true)
	if err := h.ReleaseHost(); err != nil {
		t.Fatal(err)
	}
	claim("login3", false)
	h.Network = false
	claim("renamed-laptop", false)
}

func TestLockHasOneHolder(t *testing.T) {
	h := Home{Dir: t.TempDir()}
	first, _ := h.TryLock(Serving)
	if second, err := h.TryLock(Serving); first == nil || second != nil || err != nil {
		t.Fatalf("locks: %v, %v, %v", first, second, err)
	}
	first.Release()
	if third, err := h.TryLock(Serving); third == nil {
		t.Fatalf("after release: %v", err)
	}
}
