package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/kubernetes/cluster"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/sleep"
)

const (
	// podFile, a link in the mirror, names the one pod that is given the work. A Job that is suspended and resumed makes another.
	podFile = "pod"
	// partingTime is how long a server that is stopping goes on tidying up.
	partingTime = 3 * time.Second
	// releaseTime is how long the deletion of a Job is tried before it is left to the next server.
	releaseTime  = 10 * time.Minute
	releasePause = 2 * time.Second
)

// allocation is one Job. Until its mirror is marked as sent, nothing of it has run or can run without this server.
type allocation struct {
	backend *Backend
	ref     backend.Ref
	mirror  remote.Mirror
	home    string
	address cluster.Address
	client  *cluster.Client
	pods    *cluster.Follower[pod]
	jobs    *cluster.Follower[batchJob]
	// ordered wakes a Watch for new orders.
	ordered chan struct{}
	watcher

	mu sync.Mutex
	// launch is what has yet to be handed to the pod, with the latest orders. It is replaced, never changed.
	launch *backend.Launch
	// interrupt ends a handing over that is under way.
	interrupt context.CancelFunc
	creation  creation
	pod       string
	link      *remote.Link
}

// creation is what came of making the Job. It is zero until the cluster has answered.
type creation struct {
	done bool
	// wait is why a quota has no room for the Job, and refusal why it can never be made.
	wait    string
	refusal *ledger.Death
	at      time.Time
}

func withdrawn(orders []lease.Order) bool {
	return slices.ContainsFunc(orders, func(o lease.Order) bool { return o.Revoke && o.Finish })
}

func (a *allocation) state() (*backend.Launch, creation) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.launch, a.creation
}

func (a *allocation) start(ctx context.Context, launch backend.Launch) error {
	a.mu.Lock()
	a.launch = &launch
	done := a.creation.done
	a.mu.Unlock()
	if done || a.mirror.Sent() || withdrawn(launch.Orders) {
		return nil
	}
	return a.create(ctx, launch)
}

// create makes the Job unless it is there, as it is when an earlier reply was lost.
func (a *allocation) create(ctx context.Context, launch backend.Launch) error {
	result := creation{at: time.Now()}
	body, err := manifest(a.home, a.address.Namespace, launch)
	if err != nil {
		result.refusal = unfit(err.Error())
	} else if found, err := cluster.Get[batchJob](ctx, a.client, jobs, jobName(a.ref.Key)); found != nil {
		result.done = true
	} else {
		if err == nil {
			err = createJob(ctx, a.client, body, url.Values{})
		}
		switch answer, _ := errors.AsType[*cluster.Error](err); {
		case err == nil || answer != nil && answer.Reason == "AlreadyExists":
			result.done = true
		case overQuota(err):
			result.wait = "the namespace has no room for its Job: " + err.Error()
		case cluster.Is(err, http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusUnprocessableEntity):
			result.refusal = unfit(fmt.Sprintf("the cluster refuses its Job: %v; `croft doctor` tests the fleet", err))
		default:
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.creation = result
	return nil
}

func overQuota(err error) bool {
	return cluster.Is(err, http.StatusForbidden) && strings.Contains(err.Error(), "quota")
}

// unfit is the death of an allocation in which nothing ran, and nothing would in the next.
func unfit(why string) *ledger.Death {
	return &ledger.Death{Message: why, Cause: job.Setup, Final: true}
}

// createJob has the cluster refuse a misspelt field of a pod template, which it would otherwise drop.
func createJob(ctx context.Context, c *cluster.Client, body json.RawMessage, query url.Values) error {
	query.Set("fieldValidation", "Strict")
	_, err := cluster.Call[struct{}](ctx, c, cluster.Request{Method: http.MethodPost, Resource: jobs, Query: query, Body: body})
	return err
}

func deleteJob(ctx context.Context, c *cluster.Client, key string) error {
	r := cluster.Request{Method: http.MethodDelete, Resource: jobs, Object: jobName(key), Query: url.Values{"propagationPolicy": {"Background"}}}
	if _, err := cluster.Call[struct{}](ctx, c, r); !cluster.Is(err, http.StatusNotFound) {
		return err
	}
	return nil
}

func (a *allocation) send(ctx context.Context, orders []lease.Order) error {
	a.mu.Lock()
	waiting, link := a.launch != nil, a.link
	if waiting {
		a.launch = new(*a.launch)
		if a.launch.Orders = slices.Clone(orders); withdrawn(orders) && a.interrupt != nil && !a.mirror.Sent() {
			a.interrupt()
		}
	}
	a.mu.Unlock()
	if !waiting && link != nil {
		return link.Send(ctx, a.ref, orders)
	}
	select {
	case a.ordered <- struct{}{}:
	default:
	}
	return nil
}

func (a *allocation) connection() (pod string, link *remote.Link) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pod, a.link
}

func (a *allocation) recallPod() error {
	if !a.mirror.Sent() {
		return nil
	}
	name, err := os.Readlink(filepath.Join(string(a.mirror), podFile))
	if err == nil {
		a.pod, a.link = name, a.linkTo(name)
	}
	return err
}

// choosePod records the pod that is about to be given the work.
func (a *allocation) choosePod(name string) error {
	was, old := a.connection()
	if was == name {
		return nil
	}
	path := filepath.Join(string(a.mirror), podFile)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := errors.Join(os.MkdirAll(string(a.mirror), 0o700), os.Symlink(name, path)); err != nil {
		return err
	}
	if old != nil {
		old.Close()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pod, a.link = name, a.linkTo(name)
	return nil
}

// errNoExec is in the error of a shell that was never started.
var errNoExec = errors.New("exec failed")

func (a *allocation) linkTo(pod string) *remote.Link {
	return remote.NewLink(remote.Config{
		Name: "pod " + pod, Mirrors: a.backend.mirrors(),
		Install: remote.Install{Kind: farm.Local, Workdir: workdir, Folder: agentFolder, Runners: filepath.Join(a.backend.home.Dir, "runners")},
		Dial: func(ctx context.Context) (remote.Shell, error) {
			shell, err := a.client.Exec(ctx, pod, containerName, "sh")
			if err != nil {
				return nil, fmt.Errorf("%w: %w", errNoExec, err)
			}
			return shell, nil
		},
	})
}

// release goes on briefly once the server is stopping, since a pod that is left holds its cards.
func (a *allocation) release(ctx context.Context) error {
	once := func(f func(context.Context) error) error {
		brief, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(partingTime, cancel) })()
		return f(brief)
	}
	if _, link := a.connection(); link != nil {
		// With its spool gone the pod ends at once when told to, and by itself if it is not.
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
		_ = link.Release(brief, a.ref) // a pod that has died has nothing to free
		cancel()
	}
	_, made := a.state()
	for giveUp := time.Now().Add(releaseTime); ; {
		err := once(func(ctx context.Context) error { return deleteJob(ctx, a.client, a.ref.Key) })
		if err == nil || made.refusal != nil {
			return a.mirror.Seal()
		}
		if cluster.Is(err, http.StatusForbidden) || time.Now().After(giveUp) || sleep.For(ctx, releasePause) != nil {
			return fmt.Errorf("deleting Job %s: %w", jobName(a.ref.Key), err)
		}
	}
}
