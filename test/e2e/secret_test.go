package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
)

const (
	// pemSecret has several lines, each of which has secretMark.
	pemSecret  = "-----BEGIN tQ7xK9 KEY-----\nfirst/tQ7xK9+'line'\nsecond$tQ7xK9\n"
	secretMark = "tQ7xK9"
)

// setSecret gives the value on standard input.
func (u *user) setSecret(name, value string) {
	u.Helper()
	cmd := exec.CommandContext(u.Context(), binary, "secret", "set", name)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.SysProcAttr = u.dir, u.env, strings.NewReader(value), u.as.attributes()
	if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "warning") {
		u.Fatalf("secret set: %v: %s", err, out)
	}
}

// nowhereIn fails if a file in some folders has a text.
func (u *user) nowhereIn(text string, dirs ...string) {
	u.Helper()
	read := 0
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && filepath.Base(filepath.Dir(path)) != "bin" {
				data, _ := os.ReadFile(path) // files come and go meanwhile
				if read++; bytes.Contains(data, []byte(text)) {
					u.Errorf("%s has the secret", path)
				}
			}
			return nil
		})
	}
	if read == 0 {
		u.Fatalf("there are no files in %q", dirs)
	}
}

// keepsASecret runs a job that has a secret wherever the farm and some flags put it.
func (u *user) keepsASecret(flags ...string) {
	u.Helper()
	u.setSecret("KEY", pemSecret)
	run := slices.Concat([]string{"run", "--name", "keeper", "--secret", "PEM=KEY"}, flags)
	script := []string{"--", "sh", "-c", `printf %s "$PEM" | sha256sum; echo "$PEM"; echo $PEM; echo "openjd_status: $PEM"`}
	out := u.ok(slices.Concat(run, script)...)
	u.has(out, fmt.Sprintf("%x", sha256.Sum256([]byte(pemSecret))), "********")
	out += u.ok(slices.Concat(run, []string{"--dry-run"}, script)...) + u.ok("show", "keeper", "--json")
	if strings.Contains(out, secretMark) {
		u.Errorf("the secret was shown:\n%s", out)
	}
	u.nowhereIn(secretMark, u.home)
}

func TestSecretsAreNeitherShownNorStored(t *testing.T) {
	const token = "hf_" + secretMark + "0123456789"
	u := newUser(t, "")
	u.keepsASecret("--setup", "export READY=1")

	u.env = append(u.env, "TOKEN="+token)
	u.ok("secret", "set", "--from-env", "TOKEN")
	u.hold("holder", "--secret", "TOKEN")
	u.nowhereIn(secretMark, u.home)
	left, _ := filepath.Glob(filepath.Join(u.home, "spool/*/secrets"))
	equal(u, "sealed files once the task runs", len(left), 0)
	u.open("holder")

	const split = `printf %.7s "$TOKEN"; sleep 0.1; echo "${TOKEN#???????}"; echo "croft_metric: $TOKEN=1"; echo "openjd_fail: $TOKEN"; exit 1`
	r := u.exits(1, "********", "run", "--name", "split", "--secret", "TOKEN", "--", "sh", "-c", split)
	equal(u, "the first line", strings.Split(r.out, "\n")[0], "********")
	u.exits(1, "setup failed", "run", "--secret", "TOKEN", "--setup", "false", "--", "true")
	if said := r.out + r.err + u.ok("show", "split") + u.ok("ls", "--json") + u.ok("secret", "ls") + u.ok("secret", "ls", "--json"); strings.Contains(said, secretMark) {
		t.Errorf("the secret was shown:\n%s", said)
	}
	u.nowhereIn(secretMark, u.home)
}

func TestSecretsAreLookedUpAtLaunch(t *testing.T) {
	u := newUser(t, "")
	u.setSecret("A", "first\n")
	u.write("croft.yaml", "defaults: {secret: [A]}")
	u.write("job.yaml", "name: j\nsecret: {B: A}\nrun: test \"$A $B\" = 'second second'")
	u.exits(1, "", "run", "job.yaml")
	u.exits(0, "shell's history", "secret", "set", "A=second")
	u.ok("retry", "j")
	u.reaches("j", job.Succeeded)

	u.hold("before")
	u.submit("true", "--name", "late", "--after", "before")
	u.ok("secret", "rm", "A")
	u.open("before")
	u.failsWith("late", job.Setup)
	u.has(u.ok("show", "late"), "its secret A has been removed")
	u.exits(2, `you have no secret "A"`, "retry", "late")
	equal(u, "secrets", len(decode[[]api.Secret](u, "secret", "ls")), 0)
}

func TestSecretRefusals(t *testing.T) {
	u := newUser(t, "")
	u.exits(0, "warning", "secret", "set", "HF_TOKEN", "value")
	u.write("nul", "a\x00"+secretMark)
	for words, args := range map[string][]string{
		`did you mean "HF_TOKEN"`: {"submit", "--secret", "HF_TOKN", "--", "true"},
		"give that name here":     {"submit", "--secret", "A=sk-" + secretMark, "--", "true"},
		"a secret's name has":     {"secret", "set", "sk-" + secretMark},
		"too many arguments":      {"secret", "set", "A", "b", secretMark},
		"starts with -":           {"secret", "set", "A", "-" + secretMark},
		"in two ways":             {"secret", "set", "A=" + secretMark, "--from-file", "nul"},
		"NUL byte":                {"secret", "set", "A", "--from-file", "nul"},
		"128 KiB":                 {"secret", "set", "A", "--from-file", "/dev/zero"},
		"no command shows":        {"secret", "get", "HF_TOKEN"},
		"is empty":                {"secret", "set", "A"},
		"is not set":              {"secret", "set", "A", "--from-env", secretMark},
		`no secret "A"`:           {"secret", "rm", "A"},
	} {
		if r := u.exits(2, words, args...); strings.Contains(r.err, secretMark) {
			t.Errorf("%q repeats the value: %s", args, r.err)
		}
	}
	u.must(os.Remove(filepath.Join(u.home, "secret.key")))
	u.exits(1, "secret.key, is missing", "submit", "--secret", "HF_TOKEN", "--", "true")
	u.has(u.ok("secret", "ls"), "is missing")
}
