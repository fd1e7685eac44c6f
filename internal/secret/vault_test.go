package secret

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/store"
)

const alice, bob ledger.Owner = 1000, 1001

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

// newVault has alice's TOKEN.
func newVault(t *testing.T, env map[string]string) Vault {
	t.Helper()
	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"), false)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	v := NewVault(db, func(name string) string { return env[name] })
	_, err = v.Set(alice, "TOKEN", "alice's own value\xff")
	must(t, err)
	return v
}

func asking(name string) *job.Context {
	return &job.Context{Variables: []job.Variable{{Name: "V", Masked: true, Secret: name}}}
}

// launched is the value that a job would get, or why it would get none.
func launched(t *testing.T, v Vault, owner ledger.Owner, name string) string {
	t.Helper()
	ctx := asking(name)
	must(t, v.Fill(owner, ctx))
	return string(ctx.Variables[0].Value) + ctx.Lacks
}

func TestAValueOpensOnlyForItsOwnerAndName(t *testing.T) {
	v := newVault(t, nil)
	says(t, launched(t, v, alice, "TOKEN"), "alice's own value\xff")
	says(t, launched(t, v, bob, "TOKEN"), "has been removed")
	rows, err := v.db.Secrets(alice)
	must(t, err)
	moved, renamed := rows[0], rows[0]
	moved.Owner, renamed.Name = bob, "OTHER"
	must(t, v.db.SaveSecret(moved))
	must(t, v.db.SaveSecret(renamed))
	says(t, launched(t, v, bob, "TOKEN"), "is damaged")
	says(t, launched(t, v, alice, "OTHER"), "is damaged")
}

func TestALostKeyIsNotReplacedSilently(t *testing.T) {
	v := newVault(t, nil)
	original, err := os.ReadFile(v.keyPath())
	must(t, err)
	must(t, os.Remove(v.keyPath()))
	says(t, launched(t, v, alice, "TOKEN"), "is missing")
	if _, err := v.Set(bob, "NEW", "x"); err == nil {
		t.Error("a second key was made")
	}
	for text, want := range map[string]string{"short": "is not a key", strings.Repeat("k", 40): "another key", strings.TrimSpace(string(original)): "alice's own"} {
		must(t, os.WriteFile(v.keyPath(), []byte(text), 0o600))
		says(t, launched(t, v, alice, "TOKEN"), want)
	}
	must(t, os.Chmod(v.keyPath(), 0o644))
	entries, err := v.List(alice)
	must(t, err)
	says(t, entries[0].Fault, "chmod 600")
}

func TestTheKeyMayBeKeptElsewhere(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, credential), []byte(strings.Repeat("k", 32)), 0o400))
	for _, env := range []map[string]string{{"CREDENTIALS_DIRECTORY": dir}, {"CROFT_SECRET_KEY_FILE": filepath.Join(dir, "made")}} {
		v := newVault(t, env)
		says(t, launched(t, v, alice, "TOKEN"), "alice's own")
		if _, err := os.Stat(filepath.Join(v.db.Dir(), keyFile)); err == nil {
			t.Errorf("with %v there is a key in the home", env)
		}
	}
}

func TestAdmitDropsTheSubmittersCopies(t *testing.T) {
	v, ctx := newVault(t, nil), asking("TOKEN")
	ctx.Inherited = []job.Text{"V=older", "COPY=alice's own value\xff", "PATH=/bin"}
	must(t, v.Admit(alice, ctx))
	if !slices.Equal(ctx.Inherited, []job.Text{"PATH=/bin"}) || ctx.Variables[0].Value != "" {
		t.Errorf("to be stored: %+v", ctx)
	}
}
