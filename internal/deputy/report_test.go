package deputy

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/unit"
)

var now = time.Unix(1_800_000_000, 0)

// hear takes a report as the server would from a deputy.
func hear(t *testing.T, text string) (backend.Report, error) {
	t.Helper()
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)
	report, err := receive[backend.Report](t.Context(), bytes.NewReader(frame), semaphore.NewWeighted(largestReply))
	if err != nil {
		return report, err
	}
	return vet(report, backend.Traits{}, now)
}

func TestAnHonestReportIsLeftAsItIs(t *testing.T) {
	usage := lease.Usage{
		Wall: unit.Duration(time.Hour), CPU: unit.Duration(time.Minute), PeakMemory: unit.GiB, GPU: &lease.GPUUsage{PeakMemory: unit.GiB, Utilization: new(80)},
		Metrics: map[string]float64{"loss": -1.5}, Series: &lease.Series{Step: unit.Duration(time.Second), CPUs: []unit.CPUs{1}, Memory: []unit.Bytes{2}},
	}
	want := backend.Report{Cursor: 9, Events: []lease.Event{
		{Ack: 1},
		{Start: &lease.Start{Task: 2, Attempt: 1, At: now.Add(-time.Hour)}},
		{Progress: &lease.Progress{Task: 2, Status: "époque 3"}},
		{Use: &lease.Use{Task: 2, Usage: usage}},
		{End: &lease.End{Task: 2, At: now, Usage: usage, Outcome: lease.Outcome{State: job.Failed, Cause: job.Timeout, Message: "two\nlines"}}},
		{Exit: &lease.Exit{At: now}},
	}}
	text, _ := json.Marshal(want)
	if got, err := hear(t, string(text)); err != nil || !reflect.DeepEqual(got, want) {
		after, _ := json.Marshal(got)
		t.Errorf("%s\nbecame %s, %v", text, after, err)
	}
}

func TestHugeRepliesAreNotDecoded(t *testing.T) {
	for _, events := range []int{mostEvents, mostValues + 1} {
		if _, err := hear(t, `{"Events": [`+strings.Repeat("{},", events)+"{}]}"); !errors.Is(err, errTooLarge) {
			t.Errorf("%d events gave %v", events+1, err)
		}
	}
	if _, err := receive[string](t.Context(), strings.NewReader("\xff\xff\xff\xff"), semaphore.NewWeighted(largestReply)); !errors.Is(err, errTooLarge) {
		t.Errorf("a frame of 4 GiB gave %v", err)
	}
}

func TestAnExitIsNotBackdatedWhileTheServerWatches(t *testing.T) {
	var c charge
	for _, want := range []time.Time{now.Add(-time.Hour), now} {
		exit := &lease.Exit{At: now.Add(-time.Hour)}
		if c.heard(&backend.Report{Events: []lease.Event{{Exit: exit}}}, true, now); !exit.At.Equal(want) {
			t.Errorf("it exited at %s, want %s", exit.At, want)
		}
	}
}

func TestOnlyAFirstKillIsCalledOffByItsAcknowledgement(t *testing.T) {
	c := &charge{expire: func() {}}
	for seq, armed := range []bool{false, true} {
		c.ordered([]lease.Order{{Seq: seq + 1, StopAll: true, Kill: true}}, time.Hour)
		if c.heard(&backend.Report{Events: []lease.Event{{Ack: seq + 1}}}, true, now); (c.eviction != nil) != armed {
			t.Errorf("after kill %d, eviction is pending: %t", seq+1, !armed)
		}
	}
}

// FuzzReport checks that whatever is let through can be stored, is small, and is safe to show.
func FuzzReport(f *testing.F) {
	long := strings.Repeat("x", 100_000)
	for _, event := range []string{
		`{"start": {"at": "2027-01-01T00:00:00+24:00"}, "end": {"at": "9999-12-31T23:59:59-23:00"}}`,
		`{"end": {"state": "failed", "cause": "\u001b[2J", "message": "\u001b]0;title\u0007", "wall_seconds": -5, "metrics": {"\u001b": 1}}}`,
		fmt.Sprintf(`{"end": {"state": %q, "stored": [%[1]q], "metric_note": %[1]q}, "saved": %[1]q}`, long),
		`{"use": {"series": {"step_seconds": 1, "cpus": [` + strings.Repeat("1,", 50_000) + `1]}}}`,
		fmt.Sprintf(`{"skip": {"message": %q}}, {"progress": {"status": %[1]q}}`, long),
	} {
		f.Add(`{"Events": [` + event + `], "Pending": "\u001b", "Death": {"Message": "\u001b", "Cause": "\u001b"}}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		report, err := hear(t, text)
		if err != nil {
			return
		}
		stored, err := json.Marshal(report)
		if err != nil || len(stored) > (len(report.Events)+1)*32<<10 || bytes.Contains(bytes.ReplaceAll(stored, []byte(`\\`), nil), []byte(`\u001b`)) {
			t.Fatalf("it is stored as %.2000s, %v", stored, err)
		}
		for _, e := range report.Events {
			if e.End != nil && (e.End.Wall < 0 || e.End.At.After(now)) {
				t.Fatalf("it ended at %s, after %s", e.End.At, e.End.Wall)
			}
		}
	})
}
