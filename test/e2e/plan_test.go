package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/measure"
	"github.com/croft/croft/internal/core/plan"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/provider/providertest"
)

const (
	noHub      = "HF_HUB_OFFLINE=1"
	smallModel = "meta-llama/Llama-3.2-1B"
)

// planner has one L4 of their own, and a fleet at a stand-in for RunPod.
func planner(t *testing.T, start func(testing.TB, string) *providertest.StandIn, queue string, env ...string) (*user, *providertest.StandIn) {
	t.Helper()
	u := bareUser(t, env...)
	s := start(t, farm.RunPod)
	u.env = append(u.env, s.Environ...)
	u.write("farm.yaml", fmt.Sprintf(`fleets:
  here: {cards: "L4:1", cpus: 4}
  burst: {backend: runpod, endpoint: %q, allow_unattended: true, idle: 1s}
queues: {default: {fleets: [here, burst], %s}}`, s.Endpoint, queue))
	u.ok("farm", "apply")
	return u, s
}

// soup writes a trainer's config, with so many rows of data.
func (u *user) soup(rows, epochs int) {
	u.write("data.jsonl", strings.Repeat(`{"text": "`+strings.Repeat("word ", 500)+"\"}\n", rows))
	u.write("soup.yaml", fmt.Sprintf("base: %s\ndata: {train: data.jsonl, val_split: 0}\ntraining: {epochs: %d}\noutput: ./tuned\n", smallModel, epochs))
}

func (u *user) plan(line string) (p api.Plan, chosen plan.Way) {
	u.Helper()
	p = decode[api.Plan](u, append([]string{"plan"}, strings.Fields(line)...)...)
	if at := slices.IndexFunc(p.Ways, func(w plan.Way) bool { return w.Chosen }); at >= 0 {
		chosen = p.Ways[at]
	}
	return p, chosen
}

func near(u *user, what string, got *unit.Duration, want time.Duration) {
	u.Helper()
	if got == nil || (got.Std()-want).Abs() > 3*time.Minute {
		u.Fatalf("%s: got %v, want about %s", what, got, want)
	}
}

func TestPlanWithNothingToRentFrom(t *testing.T) {
	u := newUser(t, `cards: "A100-40GB:2", cpus: 8`, noHub)
	u.hold("long", "--gpu", "2", "--time", "2h")
	u.submit("true", "--gpu", "2", "--time", "1h")
	const sweep = "--gpu 1 --time 30m --each i=1..5"
	p, chosen := u.plan(sweep)
	near(u, "the wait", chosen.Wait, 3*time.Hour)
	near(u, "the duration", chosen.Duration, 90*time.Minute)
	_, chosen = u.plan(sweep + " --priority 1")
	near(u, "the wait ahead of the queue", chosen.Wait, 2*time.Hour)
	if listed := p.Ways[1]; len(p.Ways) < 3 || listed.Kind != plan.Rental || listed.Usable || listed.Offer.Live || *listed.Cost < listed.Offer.Hourly*5/2/unit.USD(listed.Cards) {
		t.Errorf("the ways are %+v", p.Ways)
	}
	table := u.ok(strings.Fields("plan " + sweep)...)
	u.has(table, ">  here", "up to 1h 30m", "runpod", "croft farm init runpod", "it would run on fleet here")
	u.has(u.ok("plan", "--gpu", "H100"), "cannot run it", "H100", "no way is open to it now")

	u.exits(2, "no way ends by its deadline, in 4h: the soonest is fleet here", strings.Fields("submit --by 4h "+sweep+" -- true")...)
	u.has(u.ok("show", u.submit("true", strings.Fields("--by 5h "+sweep)...)), "deadline")
	u.exits(0, "duration is unknown", "submit", "--by", "1h", "--", "true")
}

func TestByRentsOnlyWhatTheDeadlineNeeds(t *testing.T) {
	u, s := planner(t, providertest.StartHollow, "spill_after: 0s", noHub)
	u.soup(200, 3000)
	p, chosen := u.plan("--fit soup.yaml --budget 100")
	equal(u, "with no deadline", chosen.Fleet, "here")
	own, rentals := p.Ways[0], p.Ways[1:]
	equal(u, "rentals", len(rentals), 3)
	// Each deadline falls just after one way's end, so the answer is the cheapest of those that end no later.
	for _, last := range p.Ways {
		by := last.End.Add(2 * time.Minute)
		want := last
		for _, w := range p.Ways {
			if w.End.Before(by) && *w.Cost < *want.Cost {
				want = w
			}
		}
		_, chosen = u.plan("--fit soup.yaml --budget 100 --by " + by.Format(time.RFC3339))
		equal(u, "by the end of "+last.Where(), chosen.Where(), want.Where())
	}
	sooner := (own.Duration.Std() / 2).Round(time.Minute).String()
	u.exits(2, "within the budget: fleet burst", "submit", "--fit", "soup.yaml", "--by", sooner, "--budget", "1", "--", "true")
	u.exits(2, "nothing is rented without a budget", "submit", "--fit", "soup.yaml", "--by", sooner, "--", "true")

	// It would spill at once without its deadline, which leaves time to wait for the card.
	u.hold("first", "--gpu", "1", "--time", "1h")
	id := u.submit("true", "--gpu", "1", "--time", "1h", "--by", "6h", "--budget", "10", "--output", "out")
	wait := u.show(id).Waiting[0]
	if left := time.Until(wait.SpillAt); !slices.Equal(wait.SpillTo, []string{"burst"}) || left < 4*time.Hour || left > 5*time.Hour {
		t.Errorf("it waits as %+v", wait)
	}
	u.open("first")
	equal(u, "its fleet", *u.reaches(id, job.Succeeded).Fleet, "here")
	equal(u, "machines", s.Made(), 0)

	s.Inject(providertest.Quote, providertest.BadKey)
	p, _ = u.plan("--gpu A100 --time 1h --budget 10")
	if w := p.Ways[1]; w.Usable || w.Offer.Live || !strings.Contains(w.Note, "key") {
		t.Errorf("with a bad key: %+v", w)
	}
}

// uvStandIn makes an environment whose python says where it came from.
const uvStandIn = `#!/bin/sh
[ "$1 $2 $3" = "sync --frozen --project" ] && mkdir -p "$UV_PROJECT_ENVIRONMENT/bin" || exit 9
: >"$UV_PROJECT_ENVIRONMENT/pyvenv.cfg"
printf '#!/bin/sh\necho built from %s\n' "$(cat "$4/uv.lock")" >"$UV_PROJECT_ENVIRONMENT/bin/python"
chmod +x "$UV_PROJECT_ENVIRONMENT/bin/python"
`

// virtualenv makes and enters one that git ignores.
func (u *user) virtualenv() {
	u.must(os.MkdirAll(u.path(".venv/bin"), 0o755))
	u.write(".venv/pyvenv.cfg", "")
	u.write(".venv/.gitignore", "*")
	u.must(os.WriteFile(u.path(".venv/bin/python"), []byte("#!/bin/sh\necho local\n"), 0o755))
	u.env = append(u.env, "PATH="+u.path(".venv/bin")+":"+os.Getenv("PATH"))
}

func TestByPassesOverAFreeCardThatIsTooSlow(t *testing.T) {
	u, s := planner(t, providertest.Start, "spill_after: 1h", noHub)
	u.soup(200, 3000)
	u.virtualenv()
	u.write(".gitignore", "data.jsonl")
	u.write("uv.lock", "the lock")
	u.write("pyproject.toml", "")
	tools := t.TempDir()
	u.must(os.WriteFile(filepath.Join(tools, "uv"), []byte(uvStandIn), 0o755))
	p, _ := u.plan("--fit soup.yaml")
	flags := "--fit soup.yaml --budget 50 --by " + (p.Ways[0].Duration.Std() / 3).Round(time.Minute).String()
	_, chosen := u.plan(flags)
	train := []string{"--env", "PATH=" + tools + ":/usr/bin:/bin", "--", "sh", "-c", `mkdir -p tuned; python >tuned/by; wc -l <data.jsonl >"$CROFT_CHECKPOINT_DIR/rows"`}
	u.exits(0, "rebuilt from uv.lock", slices.Concat([]string{"run"}, strings.Fields(flags), train)...)
	equal(u, "its python", u.read("tuned/by"), "built from the lock\n")
	equal(u, "the ignored data", strings.TrimSpace(u.read("tuned/rows")), "200")
	u.has(u.ok("show", "1"), "on fleet burst", "time on 1 × "+chosen.GPU, "cost, if rented", chosen.Cost.String(), "too quick", "met with")
	u.eventually("the machine is gone", func() bool { return len(s.Machines()) == 0 })

	u.exits(0, "rebuilt from uv.lock", "run", "--budget", "5", "--output", "out", "--", "sh", "-c", "python >out")
	equal(u, "python at home", u.read("out"), "local\n")
	equal(u, "machines", s.Made(), 1)
}

func TestChecksComeBeforeMoneyIsSpent(t *testing.T) {
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer good" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(hub.Close)
	u, s := planner(t, providertest.StartHollow, "spill_after: 0s, budget: {usd: 20}", "HF_ENDPOINT="+hub.URL, "HF_TOKEN=good")
	u.soup(10, 1)
	u.virtualenv()
	u.write(".gitignore", "secret.csv")
	u.write("secret.csv", "")
	u.write("lost.yaml", "base: ./nowhere/at/all\ndata: {train: missing.jsonl}\noutput: /tmp/elsewhere\n")
	for _, c := range [][2]string{
		{"-- true", "names no --output"},
		{"--output o -- python x.py", "python comes from .venv"},
		{"--yes --image i -- .venv/bin/python x.py", ".venv/bin/python comes from .venv"},
		{"--output o -- cat secret.csv", "secret.csv, which would stay behind"},
		{"--output o --input absent -- true", "absent does not exist"},
		{"--yes --fit soup.yaml -- true", "yours has access"},
		{"--yes --env HF_TOKEN=bad -- soup train soup.yaml", "HF_TOKEN has no access"},
		{"-- soup train lost.yaml", "missing.jsonl, which is not here to send"},
		{"-- soup train lost.yaml", "/tmp/elsewhere, from where nothing comes back"},
	} {
		u.exits(2, c[1], strings.Fields("submit --gpu A100 "+c[0])...)
	}
	u.exits(0, "nothing installs my-trainer", "submit", "--dry-run", "--gpu", "A100", "--output", "o", "--", "my-trainer")
	for _, c := range [][2]string{
		{"--output o --conda python -- python x.py", "must stay awake"},
		{"--env HF_TOKEN --fit soup.yaml -- true", "./tuned, where soup.yaml writes, is an output"},
		{"--time 1h --output o --input secret.csv -- cat secret.csv", "at worst $"},
	} {
		u.exits(0, c[1], strings.Fields("submit --dry-run --gpu A100 "+c[0])...)
	}
	equal(u, "jobs", u.ok("ls", "-aq"), "")

	// A job that did not ask to be rented runs at home.
	if r := u.exits(0, "", "run", "--gpu", "1", "--", "sh", "-c", "python; echo key=$RUNPOD_API_KEY"); r.out != "local\nkey=\n" || r.err != "" {
		t.Errorf("with the card free: %+v", r)
	}
	u.hold("first", "--gpu", "1")
	id := strings.TrimSpace(u.exits(0, "keeps to the fleets that cost nothing", "submit", "--gpu", "1", "--", "python").out)
	u.waitsFor(id, "")
	u.open("first")
	u.reaches(id, job.Succeeded)
	equal(u, "machines", s.Made(), 0)
}

func TestFinishedRunsCorrectEstimates(t *testing.T) {
	u := newUser(t, `cards: "L4:1", cpus: 4`, noHub)
	u.soup(16, 1)
	type quote struct {
		Hours      float64 `json:"duration_hrs"`
		Correction struct {
			Factor float64
			Runs   int
		}
	}
	cost := func(card string) quote { return decode[[]quote](u, "cost", "-g", card+":1")[0] }
	before := cost("L4")
	equal(u, "its checkpoint folder", u.ok("run", "--fit", "soup.yaml", "--", "sh", "-c", "sleep 3; echo $CROFT_CHECKPOINT_DIR"), u.path("tuned")+"\n")
	u.has(u.ok("show", "1"), "estimated from soup.yaml (Soup)", "time on 1 × L4", "it corrects later ones")
	took := decode[struct{ Estimate measure.Record }](u, "show", "1").Estimate.Timings[0]

	like, chosen := u.plan("--like 1 --memory 1GB")
	if r := like.Request; r.GPU.Cards() != 1 || r.Memory != unit.GiB || r.Time == 0 || (chosen.Duration.Std()-took.Time.Std()).Abs() > time.Second {
		t.Errorf("like a job of %s: %+v, for %s", took.Time, r, chosen.Duration)
	}
	fit, _ := u.plan("--fit soup.yaml --time 7h --gpu L4")
	equal(u, "an explicit time", fit.Request.Time.Std(), 7*time.Hour)
	u.exits(2, "--like: there is no job", "submit", "--like", "nothing", "--", "true")
	u.exits(2, "keep one", "submit", "--like", "1", "--fit", "soup.yaml", "--", "true")

	u.ok("shutdown")
	after := cost("L4")
	if c := after.Correction; c.Runs != 1 || c.Factor <= 1 || after.Hours <= before.Hours || cost("A10G").Correction.Runs != 0 {
		t.Errorf("a run of %s took the estimate from %+v to %+v", took.Time, before, after)
	}
	if _, err := os.Stat(filepath.Join(u.home, "croft.sock")); err == nil {
		t.Error("cost started a server")
	}
	u.write(filepath.Join(u.home, "runs.json"), "{")
	u.exits(0, "estimates are not corrected", "cost")
}

// planned asks through a login node, so that the answer passes through an agent too.
func (c slurmCluster) planned(t *testing.T) {
	u, _ := c.userThroughSSH(t)
	u.env = append(u.env, noHub)
	u.soup(200, 100)
	_, slow := u.plan("--fit soup.yaml --gpu T4")
	_, quick := u.plan("--fit soup.yaml --gpu A100")
	if slow.Kind != plan.Cluster || slow.Wait == nil || slow.GPU != "T4" || *quick.Duration >= *slow.Duration {
		t.Errorf("on a T4 %+v, and on an A100 %+v", slow, quick)
	}
}
