package ledger

import (
	"testing"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/place"
	"github.com/croft/croft/internal/core/unit"
)

func TestUseOfAnAllocation(t *testing.T) {
	const hour = time.Hour
	at := epoch.Add
	start := lease.Event{Start: &lease.Start{Attempt: 1, At: at(2 * hour)}}
	end := func(wall time.Duration, busy int) lease.Event {
		usage := lease.Usage{Wall: unit.Duration(wall), GPU: &lease.GPUUsage{Utilization: &busy}}
		return lease.Event{End: &lease.End{At: at(4 * hour), Outcome: lease.Outcome{State: job.Succeeded}, Usage: usage}}
	}
	sign := lease.Event{Use: &lease.Use{Usage: lease.Usage{Wall: unit.Duration(hour)}}}
	for name, c := range map[string]struct {
		distance Distance
		limit    time.Duration
		events   []lease.Event
		death    *Death
		// The server hears of all that after 10 hours.
		from, to time.Duration
		cards    float64
		readings Readings
	}{
		"a share, from its opening":            {Near, 0, []lease.Event{start, end(2*hour, 75)}, nil, 0, 10 * hour, 0.25, Readings{Measured: 2 * hour, Idle: hour / 2}},
		"an engine's, from its first task":     {Engine, 0, []lease.Event{start, end(2*hour, 100)}, nil, 2 * hour, 10 * hour, 1, Readings{Measured: 2 * hour}},
		"readings that cannot be are cut":      {Near, 0, []lease.Event{start, end(99*hour, -5)}, nil, 0, 10 * hour, 0.25, Readings{Measured: 10 * hour, Idle: 10 * hour}},
		"a power cut ends it at its last sign": {Near, 0, []lease.Event{start, sign}, &Death{Amnesia: true}, 0, 3 * hour, 0.25, Readings{}},
		"a death by its time limit":            {Engine, 3 * hour, []lease.Event{start}, &Death{}, 2 * hour, 5 * hour, 1, Readings{}},
	} {
		j := open(job.Spec{Steps: []job.Step{{Request: job.Request{Time: unit.Duration(c.limit), GPU: gpu.Request{Memory: 10 * unit.GiB}}}}})
		a := &Allocation{Distance: c.distance, Placement: place.Placement{Cards: []place.Hold{{Card: gpu.Card{Usable: 40 * unit.GiB}, Share: 10 * unit.GiB}}}}
		j.Open(a, false, epoch)
		a.Begin(at(10 * hour))
		for _, e := range c.events {
			if _, err := j.Record(a, e); err != nil {
				t.Fatal(err)
			}
		}
		j.Close(a, c.death, at(10*hour))
		if u := j.Uses(a, at(11*hour))[0]; !u.From.Equal(at(c.from)) || !u.To.Equal(at(c.to)) || u.Cards != c.cards || u.Readings != c.readings {
			t.Errorf("%s: got %+v", name, u)
		}
	}
}
