package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/croft/croft/internal/sleep"
)

const (
	// watchTime is how long a watch is trusted before the objects are listed again.
	watchTime  = 5 * time.Minute
	firstPause = 250 * time.Millisecond
	lastPause  = 10 * time.Second
	// keepDeleted is how long an object's last state is kept after it has gone.
	keepDeleted = 5 * time.Minute
)

// Object is what can be followed.
type Object interface{ Key() string }

// Seen is an object as it was last seen.
type Seen[T Object] struct {
	Object T
	// Deleted is when it went, and is zero while it exists.
	Deleted time.Time
}

// Follower keeps a copy of the objects that a selector picks, by a list and a watch. The copy may lag.
type Follower[T Object] struct {
	mu      sync.Mutex
	objects map[string]Seen[T]
	err     error
	// listed is closed once the first list has been tried, and changed at every change, when it is replaced.
	listed, changed chan struct{}
}

// Follow starts a follower, which runs in a group until the context ends.
func Follow[T Object](ctx context.Context, group *sync.WaitGroup, c *Client, resource Resource, selector string) *Follower[T] {
	f := &Follower[T]{objects: map[string]Seen[T]{}, changed: make(chan struct{})}
	f.listed = f.changed
	group.Go(func() {
		for pause := firstPause; ; pause = min(2*pause, lastPause) {
			began := time.Now()
			if err := f.follow(ctx, c, resource, selector); err != nil {
				f.change(func() { f.err = err })
			} else if time.Since(began) > lastPause {
				pause = firstPause
			}
			if sleep.For(ctx, pause) != nil {
				return
			}
		}
	})
	return f
}

// Select returns the objects that pick wants, and a channel that closes at the next change. Its error says why the copy is stale.
func (f *Follower[T]) Select(ctx context.Context, pick func(T) bool) (found []Seen[T], changed <-chan struct{}, err error) {
	select {
	case <-f.listed:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, seen := range f.objects {
		if pick(seen.Object) {
			found = append(found, seen)
		}
	}
	return found, f.changed, f.err
}

func (f *Follower[T]) change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
	close(f.changed)
	f.changed = make(chan struct{})
}

// follow lists the objects, and watches them for as long as it can. A watch that breaks is no error: the next list tells.
func (f *Follower[T]) follow(ctx context.Context, c *Client, resource Resource, selector string) error {
	r := Request{Resource: resource, Query: url.Values{"labelSelector": {selector}}}
	list, err := Call[struct {
		Metadata struct{ ResourceVersion string }
		Items    []T
	}](ctx, c, r)
	if err != nil {
		return err
	}
	f.change(func() { f.replace(list.Items) })

	l, err := c.ready(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, watchTime+callTime)
	defer cancel()
	r.Query.Set("watch", "true")
	r.Query.Set("resourceVersion", list.Metadata.ResourceVersion)
	r.Query.Set("timeoutSeconds", strconv.Itoa(int(watchTime.Seconds())))
	body, err := c.open(ctx, l, r)
	if err != nil {
		return err
	}
	defer body.Close() //nolint:errcheck // only read
	for events, more := json.NewDecoder(body), true; more; {
		more = f.next(events)
	}
	return nil
}

// next takes in one event, and reports whether the watch goes on.
func (f *Follower[T]) next(events *json.Decoder) bool {
	var event struct {
		Type   string
		Object T
	}
	if events.Decode(&event) != nil || event.Type == "ERROR" {
		return false
	}
	seen := Seen[T]{Object: event.Object}
	if event.Type == "DELETED" {
		seen.Deleted = time.Now()
	}
	f.change(func() { f.objects[seen.Object.Key()] = seen })
	return true
}

func (f *Follower[T]) replace(objects []T) {
	now := time.Now()
	maps.DeleteFunc(f.objects, func(_ string, seen Seen[T]) bool {
		return !seen.Deleted.IsZero() && now.Sub(seen.Deleted) > keepDeleted
	})
	for key, seen := range f.objects {
		if seen.Deleted.IsZero() {
			f.objects[key] = Seen[T]{seen.Object, now}
		}
	}
	for _, object := range objects {
		f.objects[object.Key()] = Seen[T]{Object: object}
	}
	f.err = nil
}
