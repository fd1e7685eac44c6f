package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/croft/croft/internal/api"
)

// The calls of one round.
const (
	submitCall = iota
	jobCall
	listCall
	calls
)

var callNames = [calls]string{"submit", "poll a job", "list jobs"}

type times []time.Duration

func (t times) quantile(q float64) time.Duration {
	if len(t) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(t))[int(math.Ceil(q*float64(len(t))))-1]
}

// tally is what some clients saw.
type tally struct {
	mu    sync.Mutex
	times [calls]times
	// accepted has the names of the jobs whose submission was acknowledged.
	accepted  []string
	failures  []error
	throttled int
	took      time.Duration
}

// waited is the time spent in calls, which leaves out a lone client's pauses.
func (t *tally) waited() (total time.Duration) {
	for _, d := range slices.Concat(t.times[:]...) {
		total += d
	}
	return total
}

// client has a connection and a token of its own. Unlike croft's, it repeats no call that fails.
type client struct {
	*tally
	http         http.Client
	base, bearer string
}

// load has each client submit a job, poll it and list jobs, without a pause, for as long as again allows.
func load(s *server, label string, clients int, again func() bool) (*tally, error) {
	t := &tally{}
	all := make([]*client, clients)
	for i := range all {
		token, err := s.token(fmt.Sprint(label, i))
		if err != nil {
			return nil, err
		}
		all[i] = &client{tally: t, http: http.Client{Transport: &http.Transport{}, Timeout: time.Minute}, base: s.url + "/v1/", bearer: "Bearer " + token}
	}
	began := time.Now()
	var group sync.WaitGroup
	for i, c := range all {
		group.Go(func() {
			for round := 0; again(); round++ {
				if err := c.round(s.submission(fmt.Sprintf("%s-%d-%d", label, i, round))); err != nil {
					t.note(func() { t.failures = append(t.failures, err) })
				}
			}
		})
	}
	group.Wait()
	t.took = time.Since(began)
	return t, nil
}

func (t *tally) note(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

func (c *client) round(submit api.Submit) error {
	body, err := json.Marshal(submit)
	if err != nil {
		return err
	}
	reply, err := c.call(submitCall, http.MethodPost, "jobs", body)
	if err != nil {
		return err
	}
	c.note(func() { c.accepted = append(c.accepted, submit.Spec.Name) })
	var submitted, polled api.Job
	if err := json.Unmarshal(reply, &submitted); err != nil {
		return err
	}
	if reply, err = c.call(jobCall, http.MethodGet, "jobs/"+submitted.ID, nil); err != nil {
		return err
	}
	if err := json.Unmarshal(reply, &polled); err != nil || polled.Name != submit.Spec.Name {
		return fmt.Errorf("job %s was submitted as %s, and polled as %s", submitted.ID, submit.Spec.Name, reply)
	}
	_, err = c.call(listCall, http.MethodGet, "jobs?limit=20", nil)
	return err
}

// call counts in its time any wait that the server asks for.
func (c *client) call(kind int, method, path string, body []byte) ([]byte, error) {
	for began := time.Now(); ; {
		req, err := http.NewRequest(method, c.base+path, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", c.bearer)
		reply, err := c.http.Do(req)
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(reply.Body)
		_ = reply.Body.Close() // only read
		switch {
		case err != nil:
			return nil, err
		case reply.StatusCode == http.StatusOK:
			took := time.Since(began)
			c.note(func() { c.times[kind] = append(c.times[kind], took) })
			return data, nil
		case reply.StatusCode != http.StatusTooManyRequests:
			return nil, fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, data)
		}
		c.note(func() { c.throttled++ })
		seconds, _ := strconv.Atoi(reply.Header.Get("Retry-After"))
		time.Sleep(time.Duration(max(1, seconds)) * time.Second)
	}
}
