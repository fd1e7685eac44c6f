package spool

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/runner/proctree"
)

// Version is the format of a spool. A runner refuses a newer one.
const Version = 1

// largestSpec allows for the largest definition file, escaped.
const largestSpec = 256 << 20

// Spec is all that a runner is told before its first order.
type Spec struct {
	Version int      `json:"version"`
	Job     job.ID   `json:"job"`
	Step    job.Step `json:"step"`
	// FirstTask is the job's number for the step's first task, and Tasks counts the whole job's.
	FirstTask int         `json:"first_task"`
	Tasks     int         `json:"tasks"`
	Context   job.Context `json:"context"`
	// Checkpoint is the job's own choice of folder. Without one, each task gets a folder in Checkpoints.
	Checkpoint  job.Format `json:"checkpoint,omitempty"`
	Checkpoints string     `json:"checkpoints"`

	Placement place.Placement `json:"placement"`
	// Set and Unset are the variables that hand over its cards.
	Set   []string `json:"set"`
	Unset []string `json:"unset"`
	// Readings is the file in which this machine's runners share GPU readings.
	Readings string `json:"readings"`
	// PortSeed spreads neighbouring allocations over different ports.
	PortSeed int64         `json:"port_seed"`
	Site     proctree.Site `json:"site"`
	Mark     proctree.Mark `json:"mark"`

	// StepIndex is the step's place in its job. Upstream has the places of all
	// the steps that it depends on, directly or not, in the job's order.
	StepIndex   int              `json:"step_index,omitempty"`
	Upstream    []int            `json:"upstream,omitempty"`
	PathRules   job.PathRules    `json:"path_rules,omitempty"`
	Attachments *job.Attachments `json:"attachments,omitempty"`
	Unmonitored bool             `json:"unmonitored,omitempty"`
	// Scratch is the allocation's own folder, which is made when needed and goes when it ends.
	Scratch string `json:"scratch,omitempty"`
	// Cache is the owner's folder for what outlasts a job, such as conda environments.
	Cache string `json:"cache,omitempty"`

	// Prelude is run on the host before a container or any environment, and what it exports is inherited.
	Prelude *job.Environment `json:"prelude,omitempty"`
	// Prepared says that its conda environments were built in Cache by another machine.
	Prepared bool `json:"prepared,omitempty"`
	// Requeues is the last attempt that may resume from its checkpoint after a time limit.
	Requeues int `json:"requeues,omitempty"`
	// Rental is set on a machine that ends at a deadline.
	Rental *Rental `json:"rental,omitempty"`
	// SecretsKey opens the secrets file, and is of no use once that has been deleted.
	SecretsKey []byte `json:"secrets_key,omitempty"`
}

// Inbox is the server's end of a spool.
type Inbox struct {
	dir  Dir
	size int64
	seq  int
}

// OpenInbox finds the end of an inbox. A record that a crash cut short will be written over.
func (d Dir) OpenInbox() (*Inbox, error) {
	in := &Inbox{dir: d}
	err := scan(d.path(inboxFile), 0, fileEnd, largestSpec, func(payload []byte, next int64) error {
		if in.size > 0 {
			var order lease.Order
			if err := json.Unmarshal(payload, &order); err != nil {
				return err
			}
			in.seq = order.Seq
		}
		in.size = next
		return nil
	})
	if err != nil && !errors.Is(err, ErrDamaged) {
		return nil, err
	}
	return in, nil
}

// Write adds the orders that the inbox lacks. An empty inbox gets spec first, and without one is an error.
func (in *Inbox) Write(spec *Spec, orders []lease.Order) (err error) {
	var records []byte
	if in.size == 0 {
		if spec == nil {
			return fmt.Errorf("%s has no inbox", in.dir)
		}
		if spec, err = in.dir.putSecretsAside(spec); err != nil {
			return err
		}
		if records, err = appendJSON(records, spec); err != nil {
			return err
		}
	}
	seq := in.seq
	for _, order := range orders {
		if order.Seq <= seq {
			continue
		}
		if records, err = appendJSON(records, order); err != nil {
			return err
		}
		seq = order.Seq
	}
	if len(records) == 0 {
		return nil
	}
	return in.append(records, seq)
}

func (in *Inbox) append(records []byte, seq int) error {
	file, err := os.OpenFile(in.dir.path(inboxFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// A failed write is not undone, since the runner may have read its first
	// orders. The next write starts with the same bytes at the same place.
	_, err = file.WriteAt(records, in.size)
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	in.size, in.seq = in.size+int64(len(records)), seq
	return nil
}

// Orders is the runner's end of an inbox.
type Orders struct {
	dir Dir
	at  int64
}

// ReadSpec reads the start of an inbox. It is for the runner that has claimed the spool, since secrets can be read only once.
func (d Dir) ReadSpec() (Spec, *Orders, error) {
	var spec Spec
	orders := &Orders{dir: d}
	err := scan(d.path(inboxFile), 0, fileEnd, largestSpec, func(payload []byte, next int64) error {
		orders.at = next
		if err := json.Unmarshal(payload, &spec); err != nil {
			return err
		}
		return errStop
	})
	switch {
	case spec.Version > Version:
		err = fmt.Errorf("%s has format %d, and this croft knows only up to %d; upgrade croft", d, spec.Version, Version)
	case err == nil && orders.at == 0:
		err = fmt.Errorf("%s has no inbox", d)
	case err == nil && spec.SecretsKey != nil:
		err = d.takeSecrets(&spec)
	}
	return spec, orders, err
}

// Next returns the orders that have arrived since the last call.
func (o *Orders) Next() ([]lease.Order, error) {
	var orders []lease.Order
	err := scan(o.dir.path(inboxFile), o.at, fileEnd, largestSpec, func(payload []byte, next int64) error {
		var order lease.Order
		if err := json.Unmarshal(payload, &order); err != nil {
			return err
		}
		orders, o.at = append(orders, order), next
		return nil
	})
	return orders, err
}
