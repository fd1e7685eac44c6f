package api

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/croft/croft/internal/core/job"
)

// metrics tells nothing that a viewer's status does not.
func (r routes) metrics(w http.ResponseWriter, req *http.Request) error {
	standing, err := r.Status(req.Context(), false)
	if err != nil {
		return err
	}
	ended, err := r.Ended()
	if err != nil {
		return err
	}
	status := statusFor(callerOf(req), r.Self, standing)
	var e exposition
	e.gauge("croft_build_info", "The server's version.").add(1, "version", r.Self.Version)
	e.gauge("croft_start_time_seconds", "When the server started, since the epoch.").add(float64(r.Self.StartedAt.Unix()))
	e.gauge("croft_warnings", "The warnings in croft status.").add(float64(len(status.Warnings)))
	stored := e.gauge("croft_ended_jobs", "Jobs that are over and have not been removed.")
	for _, state := range job.States {
		if state.Final() {
			stored.add(float64(ended[state]), "state", string(state))
		}
	}
	exposeQueues(&e, status.Queues)
	exposeFleets(&e, status)
	exposeCards(&e, status.Fleets)
	exposePeople(&e, status.People)
	r.traffic.expose(&e)
	w.Header().Set("Content-Type", metricsMedia)
	e.write(w)
	return nil
}

func exposeQueues(e *exposition, queues []Queue) {
	jobs, tasks := e.gauge("croft_jobs", "Unfinished jobs."), e.gauge("croft_tasks", "Unfinished tasks.")
	spent := e.gauge("croft_queue_spent_usd", "Spent on rented machines in the budget's period, or with no budget in all.")
	reserved := e.gauge("croft_queue_reserved_usd", "Set aside for machines that are rented now.")
	budget := e.gauge("croft_queue_budget_usd", "The budget for a period.")
	for _, q := range queues {
		jobs.add(float64(q.QueuedJobs), "queue", q.Name, "state", string(job.Queued))
		jobs.add(float64(q.RunningJobs), "queue", q.Name, "state", string(job.Running))
		tasks.add(float64(q.QueuedTasks), "queue", q.Name, "state", string(job.Queued))
		tasks.add(float64(q.RunningTasks), "queue", q.Name, "state", string(job.Running))
		s := cmp.Or(q.Spending, &Spending{})
		spent.add(s.Spent.Float(), "queue", q.Name)
		reserved.add(s.Reserved.Float(), "queue", q.Name)
		if s.Budget != nil {
			budget.add(s.Budget.USD.Float(), "queue", q.Name, "per", string(s.Budget.Per))
		}
	}
}

func exposePeople(e *exposition, people []Person) {
	held := e.gauge("croft_user_gpus", "Cards that a person holds, or has asked an engine for.")
	recent := e.gauge("croft_user_recent_gpu_hours", "A person's recent use, as fair share counts it.")
	for _, p := range people {
		held.add(p.GPUs, "user", p.User)
		recent.add(p.Recent, "user", p.User)
	}
}

func exposeFleets(e *exposition, status Status) {
	up := e.gauge("croft_worker_up", "1 for a worker that answers.")
	machines := e.gauge("croft_rented_machines", "Machines that are being paid for.")
	hourly := e.gauge("croft_rented_usd_per_hour", "What those machines cost.")
	for _, f := range status.Fleets {
		for _, w := range f.Workers {
			answers := 1.0
			if w.Unreachable != "" {
				answers = 0
			}
			up.add(answers, "fleet", f.Name, "worker", w.Name)
		}
		count, price := 0.0, 0.0
		for _, m := range status.Rented {
			if m.Fleet == f.Name {
				count, price = count+1, price+m.Hourly.Float()
			}
		}
		machines.add(count, "fleet", f.Name)
		hourly.add(price, "fleet", f.Name)
	}
}

func exposeCards(e *exposition, fleets []Fleet) {
	cards := e.gauge("croft_gpus", "Cards, by their state in croft status.")
	usable := e.gauge("croft_gpu_memory_bytes", "A card's usable memory.")
	reserved := e.gauge("croft_gpu_reserved_memory_bytes", "A card's memory that tasks hold.")
	used := e.gauge("croft_gpu_used_memory_bytes", "A card's memory in use, by its driver.")
	busy := e.gauge("croft_gpu_utilization_ratio", "How busy a card is, by its driver.")
	for _, f := range fleets {
		states := map[CardState]int{CardFree: 0, CardShared: 0, CardHeld: 0, CardOutside: 0, CardFailed: 0, CardMIG: 0}
		for _, w := range f.Workers {
			for _, card := range w.GPUs {
				states[card.State]++
				labels := []string{"fleet", f.Name, "worker", w.Name, "gpu", strconv.Itoa(card.Index), "model", card.Model}
				usable.add(float64(card.Usable), labels...)
				reserved.add(float64(card.Reserved), labels...)
				if card.Used != nil {
					used.add(float64(*card.Used), labels...)
				}
				if card.Utilization != nil {
					busy.add(float64(*card.Utilization)/100, labels...)
				}
			}
		}
		for _, state := range slices.Sorted(maps.Keys(states)) {
			cards.add(float64(states[state]), "fleet", f.Name, "state", string(state))
		}
	}
}
