package rented

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/attach/attachtest"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/backendtest"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/provider/providertest"
	"github.com/croft/croft/internal/provider/vendors"
	"github.com/croft/croft/internal/runner"
	"github.com/croft/croft/internal/workspace"
)

// TestMain makes this program an agent, a steward or a runner when it is started as one.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == runner.Command:
		os.Exit(runner.Main(os.Args[2:]))
	case len(os.Args) == 4 && os.Args[1] == remote.Command:
		serve := remote.ServeHost
		if os.Args[2] == remote.Steward {
			serve = remote.ServeSteward
		}
		if err := serve(os.Args[3]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

const name = "croft-test-1"

// hire is one machine from RunPod's stand-in, and the roster that lists it.
type hire struct {
	*testing.T
	*Backend
	vendor *providertest.StandIn
	// dir is croft's home. Its name tries the quoting.
	dir string

	mu     sync.Mutex
	worker rent.Worker
}

func (h *hire) Workers(string) []rent.Worker {
	if w, _ := h.Worker(name); w.Gone == nil {
		return []rent.Worker{w}
	}
	return nil
}

func (h *hire) Worker(wanted string) (rent.Worker, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.worker, wanted == name
}

func (h *hire) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *hire) eventually(what string, holds func() bool) {
	h.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatalf("gave up waiting until %s", what)
		}
	}
}

func newHire(t *testing.T) *hire {
	t.Helper()
	return newHireWith(t, providertest.CroftsSSHD)
}

func newHireWith(t *testing.T, sshd providertest.SSHD) *hire {
	t.Helper()
	h := &hire{T: t, vendor: providertest.Start(t, farm.RunPod), dir: filepath.Join(t.TempDir(), `it's %d "${home}"`)}
	h.vendor.SetSSHD(sshd)
	h.reopen()
	t.Cleanup(func() { h.Close() })
	order := rent.Order{Name: name, Deadline: time.Now().Add(time.Hour)}
	p, err := vendors.New(h.dir, h.vendor.Getenv).Open(h.vendor.Fleet())
	h.must(err)
	quotes, err := p.Quote(t.Context(), price.Query{})
	h.must(err)
	order.Quote = quotes[0]
	order.PublicKey, order.HostKey, err = h.Keys(name)
	h.must(err)
	_, err = p.Create(t.Context(), order)
	h.must(err)
	h.eventually("it lets croft in", func() bool {
		machines, err := p.List(t.Context(), name)
		h.must(err)
		h.worker = rent.Worker{Name: name, Login: machines[0].Login, Container: true, Deadline: order.Deadline, Idle: time.Hour}
		if sshd != providertest.CroftsSSHD {
			h.worker.Spare = machines[0].Spare
		}
		return h.SetDeadline(t.Context(), h.worker, order.Deadline) == nil
	})
	return h
}

// reopen stands for a restart of the server.
func (h *hire) reopen() backend.Backend {
	if h.Backend != nil {
		h.Close()
	}
	h.Backend = NewBackend(home.Home{Dir: h.dir}, h)
	return h.Backend
}

func (h *hire) gone(cause job.Cause) {
	h.mu.Lock()
	h.worker.Gone = &rent.Gone{Cause: cause, Why: "it went"}
	h.mu.Unlock()
	h.must(h.Forget(name))
}

func TestRentedBackend(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, func(t *testing.T) backendtest.Subject {
		t.Helper()
		h := newHire(t)
		fleet := h.vendor.Fleet()
		fleet.Shared = true
		return backendtest.Subject{Fleet: fleet, Worker: name, Open: h.reopen, Crash: func(ref backend.Ref) {
			shell, err := h.shell(t.Context(), h.Workers("")[0])
			h.must(err)
			h.must(remote.Run(t.Context(), shell, `kill -9 "$(readlink `+remote.ShellPath(remote.DefaultWorkdir)+`/*/spool/*`+ref.Key+`/claim | cut -d: -f1)"`))
		}}
	})
}

// launchOf is an allocation for two tasks of a script, whose files are in a store.
func (h *hire) launchOf(script, store string, environ []string) backend.Launch {
	dir := h.TempDir()
	plan, err := workspace.Survey(h.Context(), workspace.Submission{
		Transfer: job.Transfer{Travels: true}, Dir: dir, Home: workspace.Home(h.dir), Store: store, Environ: environ,
	})
	h.must(err)
	spec := job.Spec{Context: job.Context{Dir: job.Text(dir)}, Steps: []job.Step{{
		Action: job.Action{Script: job.Text(script)}, Stop: job.Stop{Signal: "TERM", Grace: unit.Duration(time.Minute)},
		Space: job.Space{Axes: []job.Axis{{Name: "i", Range: job.Range{Step: 1, Count: 2}}}},
	}}}
	spec.Attachments, err = plan.Freeze(h.Context(), nil)
	h.must(err)
	for _, entry := range environ {
		spec.Context.Inherited = append(spec.Context.Inherited, job.Text(entry))
	}
	launch := backend.Launch{
		Fleet: h.vendor.Fleet(), Spec: spec, Expected: 1, Placement: place.Placement{Node: name, CPUs: unit.CPU},
		Orders: []lease.Order{{Seq: 1, Grants: lease.Grants{{Count: 2, Attempt: 1}}}},
	}
	launch.Key, launch.Handle = h.Backend.Name(launch.Fleet, name)
	return launch
}

func (h *hire) started() {
	h.eventually("the task has started", func() bool {
		_, err := os.Stat(h.vendor.Machines()[0].Home + "/started")
		return err == nil
	})
}

// watchAll follows an allocation to its exit or its death.
func (h *hire) watchAll(ref backend.Ref) (ends []lease.End, death *ledger.Death) {
	for cursor := int64(0); ; {
		report, err := h.Watch(h.Context(), ref, cursor)
		h.must(err)
		for _, e := range report.Events {
			if e.End != nil {
				ends = append(ends, *e.End)
			}
		}
		if cursor = report.Cursor; report.Death != nil || slices.ContainsFunc(report.Events, func(e lease.Event) bool { return e.Exit != nil }) {
			return ends, report.Death
		}
	}
}

// stored reads a tree that has one file.
func (h *hire) stored(launch backend.Launch, key string, environ []string) string {
	store, err := attach.Open(launch.Spec.Attachments.Store, environ)
	h.must(err)
	tree, err := store.Tree(h.Context(), launch.Spec.Attachments.Key+key)
	h.must(err)
	dir := h.TempDir()
	h.must(store.Get(h.Context(), dir, tree, nil))
	data, err := os.ReadFile(filepath.Join(dir, tree.Files[0].Path))
	h.must(err)
	return string(data)
}

// uploads waits until the bucket has some events of a kind.
func (h *hire) uploads(ref backend.Ref, count int, wanted func(lease.Event) bool) {
	h.eventually("the machine has uploaded its journal", func() bool {
		report, err := h.mirror(ref).Salvage(h.Context(), 0, ledger.Death{})
		h.must(err)
		return len(slices.DeleteFunc(report.Events, func(e lease.Event) bool { return !wanted(e) })) >= count
	})
}

func TestCheckpointsLeaveWithTheServerAway(t *testing.T) {
	t.Parallel()
	h, minio := newHire(t), attachtest.Start(t)
	launch := h.launchOf(`cd $CROFT_CHECKPOINT_DIR; echo 1 >step; touch ~/started; until [ -e ~/open ]; do sleep 0.1; done; echo 2 >step; sleep 600`, minio.Address("farm"), minio.Environ())
	h.must(h.Start(t.Context(), launch))
	h.started()
	h.Close()
	saved := func(e lease.Event) bool { return e.Saved != "" }
	h.uploads(launch.Ref, 1, saved)
	h.must(os.WriteFile(h.vendor.Machines()[0].Home+"/open", nil, 0o600))
	h.uploads(launch.Ref, 2, saved)
	h.vendor.Interrupt(name)
	if last, ok := h.LastSign(t.Context(), h.Workers("")[0]); ok {
		t.Errorf("a machine that was at work is taken to have ended itself at %s", last)
	}

	h.reopen()
	h.gone(job.Preempted)
	if _, death := h.watchAll(launch.Ref); death == nil || !death.Requeue || h.stored(launch, "/checkpoints/0", minio.Environ()) != "2\n" {
		t.Fatalf("death %+v, with checkpoint %q", death, h.stored(launch, "/checkpoints/0", minio.Environ()))
	}

	// An upload that is damaged is not waited for.
	store, err := attach.Open(launch.Spec.Attachments.Store, minio.Environ())
	h.must(err)
	h.must(store.Delete(t.Context(), launch.Spec.Attachments.Key))
	_, err = store.Collect(t.Context(), time.Minute)
	h.must(err)
	for _, key := range minio.Keys(t, "farm/Croft/drops/") {
		if strings.Contains(key, "/Data/") {
			minio.Put(t, key, []byte("x\n"))
		}
	}
	if _, death := h.watchAll(launch.Ref); death == nil || !strings.Contains(death.Message, "cannot be used") {
		t.Fatalf("death %+v", death)
	}
}

func TestTheDeadlineHoldsWithTheServerAway(t *testing.T) {
	t.Parallel()
	h, minio := newHire(t), attachtest.Start(t)
	launch := h.launchOf(`trap 'echo 7 >$CROFT_CHECKPOINT_DIR/step; echo partial >result; echo stopping; exit 0' TERM; touch ~/started; while :; do sleep 0.1; done 2>/dev/null`,
		minio.Address("farm"), minio.Environ())
	h.worker.Idle = 0
	// The machine is old, so that a deadline which is moved close is already within its reserve.
	h.must(os.Chtimes(string(h.keyring(name)), time.Time{}, time.Now().Add(-time.Hour)))
	h.must(h.Start(t.Context(), launch))
	h.started()
	w := h.Workers("")[0]
	h.Close()
	h.must(h.SetDeadline(t.Context(), w, time.Now().Add(110*time.Second)))
	h.uploads(launch.Ref, 1, func(e lease.Event) bool { return e.Exit != nil })
	exited := time.Now()
	h.eventually("the machine has ended itself", func() bool { return len(h.vendor.Machines()) == 0 })
	if last, ok := h.LastSign(t.Context(), w); !ok || last.After(time.Now()) || last.Before(exited.Add(-time.Minute)) {
		t.Errorf("its last sign of life is at %s, and its runner had exited by %s", last, exited)
	}

	h.reopen()
	h.gone(job.Lost)
	ends, death := h.watchAll(launch.Ref)
	if len(ends) != 1 || ends[0].Cause != job.OverBudget || death != nil {
		t.Fatalf("ends %+v, death %+v; want the first task alone stopped for its budget", ends, death)
	}
	var log strings.Builder
	h.must(h.Release(t.Context(), launch.Ref))
	h.must(h.Logs(t.Context(), launch.Ref, backend.LogRange{To: ledger.LogEnd}, func(out lease.Output) error { log.Write(out.Data); return nil }))
	if got := log.String() + h.stored(launch, "/checkpoints/0", minio.Environ()) + h.stored(launch, "/outputs/0/0-1", minio.Environ()); got != "stopping\n7\npartial\n" {
		t.Errorf("its log, checkpoint and output are %q", got)
	}
}

func TestATaskThatIsLentLaterBringsItsCheckpoint(t *testing.T) {
	t.Parallel()
	h := newHire(t)
	launch := h.launchOf(`touch ~/started; [ $i = 0 ] || [ "$(cat $CROFT_CHECKPOINT_DIR/step)" = 5 ]`, t.TempDir(), nil)
	launch.Orders[0].Grants[0].Count = 1
	h.must(h.Start(t.Context(), launch))
	h.started()

	// The second task's first attempt was on another machine.
	elsewhere, err := workspace.Open(t.Context(), launch.Spec.Attachments, nil, t.TempDir(), nil, nil)
	h.must(err)
	dir := t.TempDir()
	h.must(os.WriteFile(dir+"/step", []byte("5"), 0o600))
	_, err = elsewhere.Keep(t.Context(), 1, dir, false).Last(t.Context(), time.Time{}, nil)
	h.must(err)
	h.must(h.Send(t.Context(), launch.Ref, []lease.Order{{Seq: 2, Grants: lease.Grants{{First: 1, Count: 1, Attempt: 2}}, Finish: true}}))
	if ends, _ := h.watchAll(launch.Ref); len(ends) != 2 || ends[1].State != job.Succeeded {
		t.Fatalf("the tasks ended as %+v", ends)
	}
}

func TestAMachineThatGoesEndsItsAllocations(t *testing.T) {
	t.Parallel()
	h := newHire(t)
	sent, unsent := h.launchOf(`touch ~/started; sleep 600`, t.TempDir(), nil), h.launchOf("true", t.TempDir(), nil)
	unsent.Spec.Steps[0].Container = &job.Container{Image: "another"}
	if err := h.Start(t.Context(), unsent); err == nil || !strings.Contains(err.Error(), "not made from the image another") {
		t.Errorf("starting another image's job in a container: %v", err)
	}
	h.must(h.Start(t.Context(), sent))
	h.started()

	// Whoever answers at its address without its key is not it.
	w := h.Workers("")[0]
	_, _, err := h.Keys("other")
	h.must(err)
	h.must(os.Rename(string(h.keyring("other"))+"/known_hosts", string(h.keyring(name))+"/known_hosts"))
	if err := h.SetDeadline(t.Context(), w, w.Deadline); err == nil || !strings.Contains(err.Error(), "does not have the host key") {
		t.Errorf("logging in to a machine with another host key: %v", err)
	}

	h.vendor.Interrupt(name)
	h.gone(job.Preempted)
	for launch, amnesia := range map[*backend.Launch]bool{&sent: true, &unsent: false} {
		want := ledger.Death{Message: "it went", Cause: job.Preempted, Requeue: true, Amnesia: amnesia}
		if ends, death := h.watchAll(launch.Ref); len(ends) > 0 || death == nil || *death != want {
			t.Errorf("ends %+v, death %+v; want %+v", ends, death, want)
		}
	}
	if _, err := os.Stat(string(h.keyring(name))); err == nil {
		t.Error("its keys are kept")
	}
}

func TestAPodThatRanNoBootScriptIsReachedByItsOwnSSHD(t *testing.T) {
	t.Parallel()
	h := newHireWith(t, providertest.VendorsSSHDAlone)
	launch := h.launchOf("true", t.TempDir(), nil)
	launch.Orders[0].Finish = true
	h.must(h.Start(t.Context(), launch))
	if ends, _ := h.watchAll(launch.Ref); len(ends) != 2 || ends[1].State != job.Succeeded {
		t.Fatalf("the tasks ended as %+v", ends)
	}
	h.eventually("it is said that the pod cannot end itself", func() bool {
		survey, err := h.Survey(t.Context(), launch.Fleet, time.Now())
		return err == nil && strings.Contains(strings.Join(survey.Warnings, ""), "cannot end itself")
	})

	// The stand-in makes a new host key at each boot.
	h.vendor.Restart(name)
	h.eventually("another host key is turned away", func() bool {
		err := h.SetDeadline(t.Context(), h.Workers("")[0], time.Now().Add(time.Hour))
		if err == nil {
			t.Fatal("another host key was accepted")
		}
		return strings.Contains(err.Error(), "its host key has changed")
	})
}

func TestTheSignatureForUploadsIsRenewed(t *testing.T) {
	t.Parallel()
	h, minio := newHire(t), attachtest.Start(t)
	launch := h.launchOf(`touch ~/started; sleep 600`, minio.Address("farm"), minio.Environ())
	h.must(h.Start(t.Context(), launch))
	h.started()
	expiry := func() time.Time {
		_, err := h.Watch(t.Context(), launch.Ref, 0)
		h.must(err)
		var charge struct{ Grant attach.Grant }
		data, err := os.ReadFile(filepath.Join(h.vendor.Machines()[0].Home, strings.TrimPrefix(remote.DefaultWorkdir, "~"), name, "charges", launch.Key))
		h.must(errors.Join(err, json.Unmarshal(data, &charge)))
		return charge.Grant.Expires
	}
	first := expiry()
	if again := expiry(); first.IsZero() || !again.Equal(first) {
		t.Fatalf("a new signature ran until %s, and then until %s", first, again)
	}
	time.Sleep(time.Second) // signatures are dated to the second
	h.must(os.Chtimes(filepath.Join(string(h.mirror(launch.Ref)), "sent"), time.Time{}, time.Now().Add(-time.Hour)))
	h.eventually("an old signature is replaced", func() bool { return expiry().After(first) })
}

func TestAGuestsTroubleIsNotQuotedToEveryone(t *testing.T) {
	for tenant, quoted := range map[int]bool{os.Geteuid(): true, os.Geteuid() + 1: false} {
		h := &hire{T: t, dir: t.TempDir(), worker: rent.Worker{Name: name, Tenant: new(ledger.Owner(tenant))}}
		h.reopen()
		h.machine(h.worker).trouble.Store(new("may not be able to upload its results: open /private"))
		said := strings.Join(h.surveyMachine(t.Context(), farm.Fleet{}, h.worker, time.Time{}).Warnings, "\n")
		if h.Close(); !strings.Contains(said, "upload its results") || strings.Contains(said, "/private") != quoted {
			t.Errorf("for tenant %d it warns: %s", tenant, said)
		}
	}
}
