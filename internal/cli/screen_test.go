package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/unit"
)

func TestTextStaysText(t *testing.T) {
	for in, want := range map[string]string{"plain é 日本": "plain é 日本", "a\nb\x1b[2J": `a\nb\x1b[2J`, "\xff\u202e": `\xff\u202e`} {
		if got := printable(in); got != want {
			t.Errorf("%q is shown as %q", in, got)
		}
	}
	if got := shorten("日本語のテキスト", 6); got != "日本…" {
		t.Errorf("shortened to %q", got)
	}
}

func TestProgressLineHasABarAndAnEstimate(t *testing.T) {
	w := &watcher{job: api.Job{
		Outcome: api.Outcome{State: job.Running}, TimeLeft: new(unit.Duration(90 * time.Second)),
		Tasks: job.Counts{Total: 2000, Succeeded: 497, Failed: 3, Running: 2},
	}}
	if got, want := w.progressLine(), "█████░░░░░░░░░░░░░░░ 500/2,000 · about 1m 30s left · 2 running · 3 failed"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTasksDoNotCutIntoEachOthersLines(t *testing.T) {
	space := job.Space{Axes: []job.Axis{{Name: "k", Values: []job.Text{"a", "b", "c"}}}}
	p := newApp().newPrinter(api.Settings{Steps: []api.Step{{Space: space}}}, true, true)
	var got strings.Builder
	p.results, p.screen = &got, screen{}
	for _, out := range []api.Output{
		{Log: 1, Task: 0, Data: []byte("one, ")}, {Log: 2, Task: 1, Data: []byte("10%\r99%\nno end")},
		{Log: 1, Task: 0, Data: []byte("two\n")}, {Log: 2, Task: 2, Data: []byte("last")},
	} {
		out.Stream = lease.Stdout
		if err := p.print(out); err != nil {
			t.Fatal(err)
		}
	}
	if err := p.finish(); err != nil || got.String() != "[k=b] 99%\n[k=a] one, two\n[k=b] no end\n[k=c] last\n" {
		t.Errorf("printed %q, %v", got.String(), err)
	}
}
