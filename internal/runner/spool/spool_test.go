package spool

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/lease"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func journalBytes(t testing.TB, events ...lease.Event) []byte {
	t.Helper()
	dir := Dir(t.TempDir())
	journal, err := dir.CreateJournal()
	must(t, err)
	for _, event := range events {
		must(t, journal.Append(event))
	}
	must(t, journal.Close())
	data, err := os.ReadFile(dir.path(journalFile))
	must(t, err)
	return data
}

func TestJournalCutOrDamagedAnywhereGivesOnlyTrueEvents(t *testing.T) {
	events := []lease.Event{{Ack: 1}, {Ack: 22}, {Ack: 333}}
	whole, dir := journalBytes(t, events...), Dir(t.TempDir())
	for at := range whole {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 0x10
		for name, data := range map[string][]byte{"cut": whole[:at], "flipped": flipped} {
			must(t, os.WriteFile(dir.path(journalFile), data, 0o600))
			got, next, err := dir.ReadJournal(0, 10)
			if name == "cut" && err != nil || err != nil && !errors.Is(err, ErrDamaged) || len(got) == len(events) {
				t.Fatalf("%s at %d: %v, %v", name, at, got, err)
			}
			must(t, os.WriteFile(dir.path(journalFile), whole, 0o600))
			rest, _, err := dir.ReadJournal(next, 10)
			if must(t, err); !reflect.DeepEqual(append(got, rest...), events) {
				t.Fatalf("%s at %d: %v then %v", name, at, got, rest)
			}
		}
	}
}

func TestInboxSurvivesACrashInAnyWrite(t *testing.T) {
	spec, orders := &Spec{Version: Version, Job: 7}, []lease.Order{{Seq: 1, Revoke: true}, {Seq: 2, Finish: true}}
	dir := Dir(t.TempDir())
	write := func() {
		inbox, err := dir.OpenInbox()
		must(t, err)
		must(t, inbox.Write(spec, orders))
		must(t, inbox.Write(nil, orders))
	}
	write()
	whole, err := os.ReadFile(dir.path(inboxFile))
	must(t, err)
	for at := range whole {
		must(t, os.Truncate(dir.path(inboxFile), int64(at)))
		write()
		got, reader, err := dir.ReadSpec()
		must(t, err)
		gotOrders, err := reader.Next()
		if must(t, err); got.Job != 7 || !reflect.DeepEqual(gotOrders, orders) {
			t.Fatalf("cut at %d: job %s, orders %v", at, got.Job, gotOrders)
		}
	}
}

func TestNewerSpoolIsRefused(t *testing.T) {
	dir := Dir(t.TempDir())
	inbox, err := dir.OpenInbox()
	must(t, err)
	must(t, inbox.Write(&Spec{Version: Version + 1}, nil))
	if _, _, err := dir.ReadSpec(); err == nil || !strings.Contains(err.Error(), "upgrade croft") {
		t.Errorf("got %v", err)
	}
}

func TestSpoolIsClaimedOnce(t *testing.T) {
	dir := Dir(t.TempDir())
	first, _ := dir.Claim("a")
	second, err := dir.Claim("b")
	if who, _ := dir.Claimant(); !first || second || err != nil || who != "a" {
		t.Errorf("claims: %v, %v, %v; held by %q", first, second, err, who)
	}
}

func TestLogCanBeReadFromNearItsEnd(t *testing.T) {
	dir := Dir(t.TempDir())
	log := dir.NewLog()
	var all []byte
	for i := range 40 {
		piece := bytes.Repeat([]byte{byte(i)}, 1+i*i*71)
		must(t, log.Append(3, 2, lease.Stderr, piece))
		all = append(all, piece...)
	}
	for _, last := range []int64{0, 1, 100_000, 1 << 40} {
		var got []byte
		must(t, dir.ReadLog(0, log.Size(), last, func(out lease.Output) error {
			if got = append(got, out.Data...); out.Task != 3 || out.Attempt != 2 || out.Stream != lease.Stderr {
				t.Fatalf("a piece is labelled %d, %d, %d", out.Task, out.Attempt, out.Stream)
			}
			return nil
		}))
		least, most := int(last), int(last)+2*MaxOutput
		if last == 0 || last > log.Size() {
			least, most = len(all), len(all)
		}
		if !bytes.HasSuffix(all, got) || len(got) < least || len(got) > most {
			t.Errorf("the last %d bytes: got %d", last, len(got))
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(journalBytes(f, lease.Event{Ack: 1}, lease.Event{End: &lease.End{Task: 2}}))
	f.Add(make([]byte, 64))
	f.Fuzz(func(t *testing.T, data []byte) {
		var again []byte
		err := scanRecords(bytes.NewReader(data), 0, int64(len(data)), largestEvent, func(payload []byte, next int64) error {
			record := append(make([]byte, headerSize), payload...)
			seal(record)
			if again = append(again, record...); int64(len(again)) != next {
				t.Fatalf("a record ends at %d, not %d", len(again), next)
			}
			return nil
		})
		if !bytes.HasPrefix(data, again) || err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatalf("read %q, %v", again, err)
		}
	})
}
