package cli

import (
	"fmt"
	"strings"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/unit"
)

func rentedTable(machines []api.Rented) *table {
	t := &table{header: []string{"RENTED", "FLEET", "MACHINE", "STATE", "PER HOUR", "SO FAR", "DEADLINE", "JOBS", "NOTE"}, wrap: true}
	for _, m := range machines {
		t.add(text(m.Name), text(m.Fleet), text(m.Kind), text(m.State), text(m.Hourly.String()), text(m.Cost.String()), text(clock(m.Deadline)),
			text(strings.Join(m.Jobs, ", ")), text(m.Note))
	}
	return t
}

func (a *app) printRented(machines []api.Rented) {
	a.printTable(rentedTable(machines))
	said := map[string]bool{}
	for _, m := range machines {
		for _, b := range m.Budgets {
			if !said[b.Job] {
				a.printf("job %s: %s spent of its budget of %s, %s left; spending %s an hour\n", b.Job, b.Spent, b.Budget, b.Left, b.Hourly)
			}
			said[b.Job] = true
		}
	}
	if len(machines) > 0 {
		a.printf("\n")
	}
}

func (a *app) printSpending(s *api.Spending) {
	if s == nil {
		return
	}
	line := s.Spent.String() + " spent"
	if s.Budget != nil {
		line += fmt.Sprintf(" of %s, %s left", s.Budget, s.Left)
	}
	if s.Reserved > 0 {
		line += fmt.Sprintf("; spending %s an hour, with %s reserved", s.Hourly, s.Reserved)
	}
	a.printf("  %s\n", line)
}

// noteLeftRunning warns of the machines that a server which has stopped was renting.
func (a *app) noteLeftRunning(machines []api.Rented) {
	for _, m := range machines {
		fate := "it ends itself by " + clock(m.Deadline)
		if m.Unattended {
			fate = "it may not end itself, and then bills until croft returns"
		}
		a.notef("%s in fleet %s is still rented, at %s an hour; %s", m.Name, m.Fleet, m.Hourly, fate)
	}
	if len(machines) > 0 {
		a.notef("any command starts the server again, which looks after the %s; `croft farm drain FLEET` releases a fleet's as their tasks end", unit.Count(len(machines), "machine"))
	}
}
