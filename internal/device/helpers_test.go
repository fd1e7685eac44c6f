package device

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device/devicetest"
)

// patient is a timeout that only a tool that hangs can reach.
const patient = time.Minute

// answers maps a shell pattern for a tool's arguments to what the tool prints.
type answers map[string]string

// install puts a tool in dir that gives those answers with the given exit status, and refuses other arguments.
func install(t *testing.T, dir, name string, status int, replies answers) {
	t.Helper()
	var cases strings.Builder
	for pattern, text := range replies {
		file := filepath.Join(t.TempDir(), "answer")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&cases, "%s) cat '%s'; exit %d ;;\n", pattern, file, status)
	}
	devicetest.Install(t, dir, name, "#!/bin/sh\ncase \"$*\" in\n"+cases.String()+"esac\necho 'unknown option' >&2\nexit 2\n")
}

func probeWith(t *testing.T, name string, status int, replies answers) Reading {
	t.Helper()
	dir := t.TempDir()
	install(t, dir, name, status, replies)
	return Prober{Path: dir, Timeout: patient}.Probe(t.Context())
}

// summary puts a card on one line: its model, total, reserved and used MiB, load, units,
// slices and processes. A question mark is an unknown figure, and a star a display process.
func summary(c gpu.Status) string {
	load := "?"
	if c.Utilization != nil {
		load = fmt.Sprint(*c.Utilization)
	}
	line := fmt.Sprintf("%s %s-%s used %s %s%%", c.Model, mebibytes(&c.Memory), mebibytes(new(c.Memory-c.Usable)), mebibytes(c.Used), load)
	if c.Units > 0 {
		line += fmt.Sprintf(" %du", c.Units)
	}
	if c.Fault != "" {
		line += " FAULT"
	}
	if c.MIG {
		line += " MIG"
	}
	for _, s := range c.Slices {
		line += fmt.Sprintf(" [%s %s %du]", cmp.Or(s.Profile, "?"), mebibytes(&s.Memory), s.Units)
	}
	for _, p := range c.Processes {
		line += fmt.Sprintf(" %d=%s", p.PID, mebibytes(p.Memory))
		if p.Display {
			line += "*"
		}
	}
	return line
}

func mebibytes(size *unit.Bytes) string {
	if size == nil {
		return "?"
	}
	return fmt.Sprint(int64(*size / unit.MiB))
}

func wantCards(t *testing.T, r Reading, want ...string) {
	t.Helper()
	var got []string
	for _, c := range r.Cards {
		got = append(got, summary(c))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got cards\n\t%s\nwant\n\t%s\nwarnings: %q", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"), r.Warnings)
	}
	wantSound(t, r.Cards)
}

// wantSound checks what holds for the cards of any reading.
func wantSound(t *testing.T, cards []gpu.Status) {
	t.Helper()
	seen := map[string]bool{}
	for _, c := range cards {
		if c.UUID == "" || seen[c.UUID] || c.Selector == "" || strings.Contains(c.Selector, ",") || c.Model == "" || c.Usable < 0 || c.Usable > c.Memory {
			t.Errorf("unsound card %+v", c.Card)
		}
		seen[c.UUID] = true
	}
}

func wantSelectors(t *testing.T, r Reading, want ...string) {
	t.Helper()
	var got []string
	for _, c := range r.Cards {
		got = append(got, c.Selector)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got selectors %q, want %q", got, want)
	}
}

// wantWarnings checks that there is one warning for each of parts, which contains it.
func wantWarnings(t *testing.T, r Reading, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(r.Warnings, parts, strings.Contains) {
		t.Errorf("got warnings %q, want %q", r.Warnings, parts)
	}
}

func wantFailed(t *testing.T, r Reading, vendors ...gpu.Vendor) {
	t.Helper()
	if !slices.Equal(r.Failed, vendors) || r.NoTools {
		t.Errorf("got failed %v and no tools %v, want failed %v; warnings: %q", r.Failed, r.NoTools, vendors, r.Warnings)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
