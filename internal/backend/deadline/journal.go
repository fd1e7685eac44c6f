package deadline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/durable"
	"github.com/croft/croft/internal/runner/spool"
)

// entry is a line of the journal: all that one look at the service has settled. Its JSON only gains fields.
type entry struct {
	// Request is written before it is first sent, so that it is sent again the same.
	Request *request  `json:"request,omitempty"`
	JobID   string    `json:"job_id,omitempty"`
	Created time.Time `json:"created,omitzero"`

	Events []lease.Event `json:"events,omitempty"`
	// Actions has the session actions that have become attempts, with whether each is over.
	Actions map[string]bool     `json:"actions,omitempty"`
	Streams map[string]position `json:"streams,omitempty"`
	Death   *ledger.Death       `json:"death,omitempty"`
	// Log is the size of the log.
	Log int64 `json:"log,omitempty"`
}

// position is how far a session's log has been copied: up to a millisecond, and so many of its lines.
type position struct {
	At   int64 `json:"at"`
	Seen int   `json:"seen"`
	// Over says that the session has nothing more to tell.
	Over bool `json:"over,omitempty"`
}

// journal is all that is known of an allocation. Changes hold at once, and reach the disk together at commit.
type journal struct {
	// entry is the sum of them all, and unsaved that of those since the last commit.
	entry
	unsaved entry
	folder  folder
	size    int64
	log     *spool.Log

	// lent has the next attempt of each task that has not ended, and running says which are in one.
	lent    map[int]int
	running map[int]bool
	// unsuccessful are the tasks that have ended without success.
	unsuccessful map[int]bool
}

func newEntry() entry { return entry{Actions: map[string]bool{}, Streams: map[string]position{}} }

func readJournal(f folder, grants lease.Grants) (*journal, error) {
	j := &journal{entry: newEntry(), unsaved: newEntry(), folder: f, lent: map[int]int{}, running: map[int]bool{}, unsuccessful: map[int]bool{}}
	for _, g := range grants {
		for task := g.First; task < g.First+g.Count; task++ {
			j.lent[task] = g.Attempt
		}
	}
	data, err := os.ReadFile(f.path(journalFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range bytes.Lines(data) {
		var e entry
		err := json.Unmarshal(line, &e)
		if last := j.size+int64(len(line)) == int64(len(data)); last && (err != nil || line[len(line)-1] != '\n') {
			break // a crash cut it short, before anything came of it
		} else if err != nil {
			return nil, fmt.Errorf("%s is damaged at byte %d: %w", f.path(journalFile), j.size, err)
		}
		j.apply(e)
		j.size += int64(len(line))
	}
	return j, nil
}

func (e *entry) add(more entry) {
	if more.Request != nil {
		e.Request = more.Request
	}
	if more.JobID != "" {
		e.JobID, e.Created = more.JobID, more.Created
	}
	if more.Death != nil {
		e.Death = more.Death
	}
	e.Events, e.Log = append(e.Events, more.Events...), max(e.Log, more.Log)
	maps.Copy(e.Actions, more.Actions)
	maps.Copy(e.Streams, more.Streams)
}

func (j *journal) apply(e entry) {
	j.add(e)
	ended := func(task int, state job.State) {
		if delete(j.lent, task); state != job.Succeeded {
			j.unsuccessful[task] = true
		}
	}
	for _, event := range e.Events {
		switch {
		case event.Start != nil:
			j.running[event.Start.Task] = true
		case event.Skip != nil:
			ended(event.Skip.Task, event.Skip.State)
		case event.End != nil && event.End.Again:
			delete(j.running, event.End.Task)
			j.lent[event.End.Task]++
		case event.End != nil:
			delete(j.running, event.End.Task)
			ended(event.End.Task, event.End.State)
		}
	}
}

func (j *journal) note(e entry) {
	j.apply(e)
	j.unsaved.add(e)
}

func (j *journal) record(events ...lease.Event) { j.note(entry{Events: events}) }

// print adds to the output of a running task.
func (j *journal) print(task int, stream lease.Stream, text []byte) (err error) {
	if j.log == nil {
		if j.log, err = spool.Dir(j.folder).ResumeLog(j.Log); err != nil {
			return err
		}
	}
	if err := j.log.Append(task, j.lent[task], stream, text); err != nil {
		return err
	}
	j.note(entry{Log: j.log.Size()})
	return nil
}

// commit may be tried again after it fails.
func (j *journal) commit() error {
	if j.log != nil {
		if err := j.log.Sync(); err != nil {
			return err
		}
		_ = j.log.Close() // all of it is on disk
		j.log = nil
	}
	line, err := json.Marshal(j.unsaved)
	if err != nil || string(line) == "{}" {
		return err
	}
	if err := writeAt(j.folder.path(journalFile), append(line, '\n'), j.size); err != nil {
		return err
	}
	if j.size == 0 {
		if err := durable.Folder(string(j.folder)); err != nil {
			return err
		}
	}
	j.size, j.unsaved = j.size+int64(len(line))+1, newEntry()
	return nil
}

func (j *journal) closed() bool {
	return j.Death != nil || len(j.Events) > 0 && j.Events[len(j.Events)-1].Exit != nil
}
