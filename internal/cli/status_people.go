package cli

import (
	"fmt"
	"strings"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/schedule"
	"github.com/croft/croft/internal/core/unit"
)

// printPeople lists people in fair share's order, unless there is only one and they have no cap.
func (a *app) printPeople(people []api.Person) {
	t := &table{header: []string{"PERSON", "RECENT USE", "QUEUE", "HOLDS", "RUNNING", "WAITING", "SPENT"}, wrap: true}
	worthShowing := len(people) > 1
	for _, p := range people {
		name, recent := p.User, schedule.Hours(p.Recent)
		for _, q := range p.Queues {
			holds, spent := schedule.GPUs(q.GPUs), ""
			if q.MaxGPUs != nil {
				holds, worthShowing = fmt.Sprintf("%s of %s", strings.Fields(holds)[0], unit.Count(*q.MaxGPUs, "GPU")), true
			}
			if s := q.Spending; s != nil {
				if spent = s.Spent.String(); s.Budget != nil {
					spent, worthShowing = spent+" of "+s.Budget.String(), true
				}
				if s.Reserved > 0 {
					spent += ", with " + s.Reserved.String() + " reserved"
				}
			}
			t.add(text(name), text(recent), text(q.Queue), text(holds), text(unit.Thousands(q.RunningTasks)), text(unit.Thousands(q.QueuedTasks)), text(spent))
			name, recent = "", ""
		}
	}
	if worthShowing {
		a.printf("\n")
		a.printTable(t)
	}
}
