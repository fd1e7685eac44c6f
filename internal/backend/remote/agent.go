package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/runner/spool"
)

const (
	// storeFolder is the attachment store in an agent's folder.
	storeFolder = "attachments"
	// keepFiles is how long content stays on a machine after the last job that used it, to spare the next the transfer.
	keepFiles = 7 * 24 * time.Hour
)

// agent is the far end of a connection.
type agent struct {
	dir    string
	served Served
	store  *attach.Store
	// turns keeps a call that its caller gave up from overlapping the next for the same allocation.
	turns     sync.Map
	attending sync.Mutex
}

type turn struct{ writing, watching sync.Mutex }

func newAgent(dir string, served Served) (*agent, error) {
	a := &agent{dir: dir, served: served}
	if err := os.MkdirAll(a.handles(), 0o700); err != nil {
		return nil, err
	}
	var err error
	a.store, err = attach.Open(filepath.Join(dir, storeFolder), nil)
	return a, err
}

func (a *agent) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(surveyCall, answering(a.survey))
	mux.Handle(admitCall, answering(a.admit))
	mux.Handle(previewCall, answering(a.preview))
	mux.Handle(foreseeCall, answering(a.foresee))
	mux.Handle(examineCall, answering(a.examine))
	mux.Handle(startCall, answering(a.start))
	mux.Handle(sendCall, answering(a.send))
	mux.Handle(watchCall, answering(a.watch))
	mux.Handle(releaseCall, answering(a.release))
	mux.Handle(removeCall, answering(a.remove))
	mux.Handle(attendCall, answering(a.attend))
	mux.Handle(entrustCall, answering(a.entrust))
	mux.Handle(terminalCall, answering(a.terminal))
	mux.HandleFunc(logCall, a.log)
	mux.Handle("/attach/", a.attended(attach.Serve(a.store)))
	return mux
}

func (a *agent) turn(key string) *turn {
	t, _ := a.turns.LoadOrStore(key, &turn{})
	return t.(*turn)
}

func (a *agent) handles() string { return filepath.Join(a.dir, "handles") }

func (a *agent) handleFile(ref backend.Ref) string {
	return filepath.Join(a.handles(), filepath.Base(ref.Key))
}

// resolve gives a Ref the handle that this machine made for it, since the server could not know what goes in one.
func (a *agent) resolve(ref *backend.Ref) (err error) {
	ref.Handle, err = os.ReadFile(a.handleFile(*ref))
	return err
}

// bind is resolve for an allocation that may be new. Its handle is on disk before anything starts.
func (a *agent) bind(ref *backend.Ref, fleet farm.Fleet) error {
	if err := a.resolve(ref); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ref.Handle = a.served.Handle(fleet, ref.Key)
	return writeWhole(a.handleFile(*ref), ref.Handle)
}

func (a *agent) survey(ctx context.Context, ask surveyRequest) (surveyReply, error) {
	survey, err := a.served.Survey(ctx, ask.Fleet, time.Now().Add(-ask.MaxAge))
	reply := surveyReply{Survey: survey}
	if !survey.CardsRead.IsZero() {
		reply.Age = time.Since(survey.CardsRead)
	}
	return reply, err
}

func (a *agent) admit(ctx context.Context, ask admitRequest) (nothing, error) {
	a.settle(ask.Fleet, &ask.Spec)
	return nothing{}, a.served.Admit(ctx, ask.Fleet, &ask.Spec)
}

func (a *agent) preview(ctx context.Context, launch backend.Launch) (string, error) {
	previewer, ok := a.served.(backend.Previewer)
	if !ok {
		return "", nil
	}
	a.settle(launch.Fleet, &launch.Spec)
	launch.Handle = a.served.Handle(launch.Fleet, launch.Key)
	return previewer.Preview(ctx, launch)
}

func (a *agent) examine(ctx context.Context, fleet farm.Fleet) ([]backend.Finding, error) {
	if examiner, ok := a.served.(backend.Examiner); ok {
		return examiner.Examine(ctx, fleet), nil
	}
	return nil, nil
}

// settle gives a job this machine's environment and, if it brings no files, a folder that exists here.
func (a *agent) settle(fleet farm.Fleet, spec *job.Spec) {
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "SSH_") {
			spec.Context.Inherited = append(spec.Context.Inherited, job.Text(entry))
		}
	}
	if !fleet.SeesFiles() && spec.Attachments == nil {
		spec.Context.Dir = job.Text(cmp.Or(workingFolder(), a.dir))
	}
}

// workingFolder is the home folder of a login, and the WORKDIR of an image.
func workingFolder() string {
	dir, _ := os.Getwd()
	return dir
}

func (a *agent) start(ctx context.Context, launch backend.Launch) (nothing, error) {
	t := a.turn(launch.Key)
	t.writing.Lock()
	defer t.writing.Unlock()
	if err := a.bind(&launch.Ref, launch.Fleet); err != nil {
		return nothing{}, err
	}
	a.settle(launch.Fleet, &launch.Spec)
	return nothing{}, a.served.Start(ctx, launch)
}

func (a *agent) send(ctx context.Context, ask sendRequest) (nothing, error) {
	t := a.turn(ask.Ref.Key)
	t.writing.Lock()
	defer t.writing.Unlock()
	if err := a.resolve(&ask.Ref); errors.Is(err, fs.ErrNotExist) {
		return nothing{}, nil // a watch reports that there is nothing to send to
	} else if err != nil {
		return nothing{}, err
	}
	return nothing{}, a.served.Send(ctx, ask.Ref, ask.Orders)
}

func (a *agent) watch(ctx context.Context, ask placeRequest) (watchReply, error) {
	t := a.turn(ask.Ref.Key)
	t.watching.Lock()
	defer t.watching.Unlock()
	// A start that is under way is let finish.
	t.writing.Lock()
	err := a.resolve(&ask.Ref)
	t.writing.Unlock()
	if errors.Is(err, fs.ErrNotExist) {
		death := &ledger.Death{Message: "the machine has no record of it", Amnesia: true}
		return watchReply{Report: backend.Report{Cursor: ask.From, Death: death}, Now: time.Now()}, nil
	} else if err != nil {
		return watchReply{}, err
	}
	a.acknowledge(ask.Ref, ask.From)
	brief, cancel := context.WithTimeout(ctx, quietWatch)
	defer cancel()
	var reply watchReply
	reply.Report, err = a.served.Watch(brief, ask.Ref, ask.From)
	if errors.Is(err, context.DeadlineExceeded) && brief.Err() != nil {
		reply, err = watchReply{Quiet: true}, nil
	}
	if info, err := os.Stat(a.served.Spool(ask.Ref).LogFile()); err == nil {
		reply.LogSize = info.Size()
	}
	reply.Now = time.Now()
	return reply, err
}

func (a *agent) log(w http.ResponseWriter, req *http.Request) {
	var ask placeRequest
	err := json.NewDecoder(req.Body).Decode(&ask)
	if err == nil {
		err = a.resolve(&ask.Ref)
	}
	var file *os.File
	if err == nil {
		file, err = os.Open(a.served.Spool(ask.Ref).LogFile())
	}
	if errors.Is(err, fs.ErrNotExist) {
		return
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer file.Close() //nolint:errcheck // only read
	if _, err := io.Copy(w, io.NewSectionReader(file, ask.From, ledger.LogEnd-ask.From)); err != nil {
		panic(http.ErrAbortHandler) // so that what was sent is not taken for all of it
	}
}

// release removes the log too, of which the server has a copy.
func (a *agent) release(ctx context.Context, ref backend.Ref) (nothing, error) {
	if err := a.discharge(ref); err != nil {
		return nothing{}, err
	}
	if err := a.resolve(&ref); errors.Is(err, fs.ErrNotExist) {
		return nothing{}, nil
	} else if err != nil {
		return nothing{}, err
	}
	if err := a.served.Release(ctx, ref); err != nil {
		return nothing{}, err
	}
	if err := spool.RemoveTree(string(a.served.Spool(ref))); err != nil {
		return nothing{}, err
	}
	a.turns.Delete(ref.Key)
	return nothing{}, os.Remove(a.handleFile(ref))
}

func (a *agent) remove(ctx context.Context, ask removeRequest) (nothing, error) {
	errs := []error{a.served.Remove(ctx, ask.Job, nil)}
	for _, key := range ask.Keys {
		errs = append(errs, a.store.Delete(ctx, key))
	}
	if len(ask.Keys) > 0 {
		_, _ = a.store.Collect(ctx, 0) // what is not freed now is at the next tidying
	}
	return nothing{}, errors.Join(errs...)
}

// tidy frees old files, unless an allocation has yet to be released and may need them.
func (a *agent) tidy(ctx context.Context) {
	open, err := os.ReadDir(a.handles())
	if err != nil || len(open) > 0 {
		return
	}
	trees, err := a.store.List(ctx, "")
	deleted := false
	for _, tree := range trees {
		if err == nil && time.Since(tree.Time) > keepFiles {
			err, deleted = a.store.Delete(ctx, tree.Key), true
		}
	}
	if err == nil && deleted {
		_, err = a.store.Collect(ctx, 0)
	}
	if err != nil && !errors.Is(err, attach.ErrBusy) {
		fmt.Fprintln(os.Stderr, "croft agent: freeing old files:", err)
	}
}

// writeWhole writes a private file that a crash leaves whole or absent.
func writeWhole(path string, data []byte) error {
	partial := path + ".partial"
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(partial, path)
}
