package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/attach/attachtest"
	"github.com/croft/croft/internal/backend/deadline/deadlinetest"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/hub/hubtest"
	"github.com/croft/croft/internal/stack/stacktest"
)

// customer is a user whose default queue is on a stand-in for Deadline Cloud, and whose queue "local" is this machine.
type customer struct {
	*user
	aws   *deadlinetest.Service
	minio *attachtest.MinIO
}

type conditions = deadlinetest.Conditions

func newCustomer(t *testing.T, minio *attachtest.MinIO) customer {
	t.Helper()
	aws := deadlinetest.Start(t, minio)
	c := customer{bareUser(t, deadlinetest.Environ()...), aws, minio}
	t.Cleanup(func() { aws.Set(conditions{}) }) // so that its jobs can be cancelled
	c.farm("", "default: {fleets: [aws]}")
	return c
}

func (c customer) farm(settings, queue string) {
	c.Helper()
	c.write("../farm.yaml", fmt.Sprintf("fleets: {here: {cards: none, cpus: 2}, aws: {%s%s}}\nqueues: {%s, local: {fleets: [here]}}", c.aws.Fleet(), settings, queue))
	c.ok("farm", "apply", "../farm.yaml")
}

// printed is a log without croft's own lines.
func (c customer) printed(args ...string) string {
	c.Helper()
	return regexp.MustCompile(`(?m)^croft: .*\n`).ReplaceAllString(c.ok(append([]string{"logs"}, args...)...), "")
}

// harvest returns the names and contents of the files in a folder, and removes it.
func (u *user) harvest(dir string) string {
	u.Helper()
	var all strings.Builder
	u.must(filepath.WalkDir(u.path(dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			fmt.Fprintf(&all, "%s: %q\n", strings.TrimPrefix(path, u.path(dir)+"/"), u.read(path))
		}
		return err
	}))
	u.must(os.RemoveAll(u.path(dir)))
	return all.String()
}

// writeSweep writes a project and a job of 8 tasks, whose text has all that OpenJD, YAML or a shell could take for its own.
func (u *user) writeSweep() {
	u.must(os.MkdirAll(u.path("data/empty"), 0o755))
	u.write("data/in put.txt", "from the input")
	u.write("../beside.txt", "from beside the project")
	u.must(os.WriteFile(u.path("tool.sh"), []byte("#!/bin/sh\nprintf '<%s>' \"$@\"\n"), 0o755))
	u.must(os.Symlink("data/in put.txt", u.path("link")))
	u.write("sweep.yaml", `name: "sweep {{of}} $HOME"
time: 1h
retries: 2
priority: 7
input: [../beside.txt]
output: [results]
each: {lr: ["1e-4", "$(echo no) 'a'"], seed: 09..10, odd: ["{{Param.Root}}\nand}}", ""]}
env: {TEXT: "{{Session.WorkingDirectory}} yes }}}"}
setup: |
  export MADE="by setup, on
  two lines"
  echo preparing
run: |
  mkdir -p results && test -d data/empty
  echo "task $CROFT_TASK"
  ./tool.sh "$lr" "$seed" "$odd" "$TEXT" "$MADE" '{{lr}}' "$(cat link ../beside.txt)" > "results/$CROFT_TASK"
`)
}

const pipeline = `# A comment, which stays.
specificationVersion: jobtemplate-2023-09
name: pipeline
parameterDefinitions:
  - {name: In, type: PATH, objectType: FILE, dataFlow: IN, default: in.txt}
  - {name: Out, type: PATH, objectType: DIRECTORY, dataFlow: OUT, default: out}
  - {name: Fail, type: STRING, default: /nowhere}
  - {name: Count, type: INT, default: 3}
  - {name: Share, type: FLOAT, default: .5}
jobEnvironments:
  - name: greet
    script: {actions: {onEnter: {command: echo, args: ["openjd_env: GREETING=hello"]}}}
steps:
  - name: fan
    parameterSpace:
      taskParameterDefinitions:
        - {name: I, type: INT, range: "1-{{Param.Count}}"}
        - {name: Rate, type: FLOAT, range: [0.5, 1.25, 2.75]}
      combination: (I, Rate)
    script:
      actions: {onRun: {command: "{{Task.File.go}}"}}
      embeddedFiles:
        - name: go
          type: TEXT
          runnable: true
          data: |
            #!/bin/sh -e
            if [ -e "{{Param.Fail}}-{{Task.Param.I}}" ]; then echo "openjd_fail: told to"; exit 3; fi
            echo "$GREETING $EXTRA {{Task.Param.Rate}} $(cat "{{Param.In}}")" > "{{Param.Out}}/part{{Task.Param.I}}"
  - name: gather
    dependencies: [{dependsOn: fan}]
    script: {actions: {onRun: {command: sh, args: [-c, 'cat "$0"/part* > "$0/all"', "{{Param.Out}}"]}}}
`

func (u *user) writePipeline() {
	u.must(os.Mkdir(u.path("bundle"), 0o755))
	u.write("bundle/template.yaml", pipeline)
	u.write("bundle/in.txt", "input")
}

// attemptsOf gives a task's attempts by their causes, or else their states.
func attemptsOf(j shown, task int) string {
	var words []string
	for _, a := range j.TaskList[task].Attempts {
		if words = append(words, string(a.State)); a.Cause != nil {
			words[len(words)-1] = string(*a.Cause)
		}
	}
	return strings.Join(words, " ")
}

func TestDeadline(t *testing.T) {
	t.Parallel()
	minio := attachtest.Start(t)
	t.Run("two accounts", func(t *testing.T) { twoAccountsOnDeadline(t, minio) })
	for name, test := range map[string]func(customer){
		"a sweep gives the outputs that it does here": deadlineSweep,
		"a bundle goes as it is":                      deadlineBundle,
		"a killed server creates one job":             deadlineKilled,
		"a forgotten token creates one job":           deadlineForgotten,
		"a service that says little":                  deadlineSparse,
		"failures and retries":                        deadlineRetries,
		"a retry resumes a pipeline":                  deadlinePipelineRetry,
		"cancelling":                                  deadlineCancel,
		"waiting":                                     deadlineWaiting,
		"refusals":                                    deadlineRefusals,
		"credentials and permissions":                 deadlineCredentials,
		"a farm that croft deployed":                  deadlineDeployed,
		"spilling from this machine":                  deadlineSpill,
	} {
		t.Run(name, func(t *testing.T) { test(newCustomer(t, minio)) })
	}
}

func deadlineSweep(c customer) {
	c.writeSweep()
	c.ok("run", "--queue", "local", "sweep.yaml")
	here := c.harvest("results")
	c.has(here, `7: "<$(echo no) 'a'><10><><{{Session.WorkingDirectory}} yes }}}><by setup, on\ntwo lines><{{lr}}><from the inputfrom beside the project>"`)

	c.aws.Set(conditions{ThrottleEvery: 25})
	r := c.exits(0, "8 succeeded", "run", "sweep.yaml")
	equal(c.user, "the outputs", c.harvest("results"), here)
	c.has(r.out, "preparing")
	for task := range 8 {
		log := strings.TrimPrefix(c.printed("2", "--task", fmt.Sprint(task)), "preparing\n")
		equal(c.user, "a task's log", log, fmt.Sprintf("task %d\n", task))
	}
	if info, err := os.Lstat(c.path("link")); err != nil || info.Mode().IsRegular() || strings.Contains(c.ok("outputs", "2", "--list"), "link") {
		c.Fatalf("the link came back as a file (%v)", err)
	}
	sent := c.aws.Jobs()[0]
	equal(c.user, "its settings", fmt.Sprint(*sent.Priority, *sent.MaxRetriesPerTask, *sent.MaxWorkerCount, sent.Tasks), "57 2 -1 8")
	if c.aws.Throttled() == 0 {
		c.Fatal("no call was throttled")
	}
	const hash = "[0-9a-f]{32}"
	layout := regexp.MustCompile(fmt.Sprintf(`^%s/(Data/%s\.xxh128|Manifests/%s/%s/(Inputs/%[2]s/%[2]s_input|%[5]s/.*_output))$`, c.aws.Prefix, hash, c.aws.FarmID, c.aws.QueueID, sent.ID))
	for _, key := range c.minio.Keys(c.T, c.aws.Prefix) {
		if !layout.MatchString(key) {
			c.Errorf("%s is not in the service's layout", key)
		}
	}
	c.ok("rm", "2")
	if left, err := os.ReadDir(filepath.Join(c.home, "deadline")); err != nil || len(left) > 0 {
		c.Fatalf("removing the job left %v (%v)", left, err)
	}
}

func deadlineBundle(c customer) {
	c.writePipeline()
	c.ok("run", "--queue", "local", "bundle")
	here := c.harvest("bundle/out")
	c.has(here, `all: "hello  0.5 input\nhello  1.25 input\nhello  2.75 input\n"`)
	c.ok("run", "bundle")
	equal(c.user, "the outputs", c.harvest("bundle/out"), here)
	equal(c.user, "the template", c.aws.Jobs()[0].Template, pipeline)

	// What flags add is not in the template, so that is written anew.
	c.ok("run", "bundle", "--setup", "export EXTRA=more", "--time", "5m")
	equal(c.user, "the outputs", c.harvest("bundle/out"), strings.ReplaceAll(here, "hello  ", "hello more "))
	c.has(c.aws.Jobs()[1].Template, "timeout: 300")

	c.has(c.ok("run", "--conda", "python=3.12 numpy", "--conda-channels", "conda-forge", "--", "sh", "-c", "echo $STAND_IN_CONDA"), "python=3.12 numpy from conda-forge")
}

func deadlineKilled(c customer) {
	c.aws.Set(conditions{Unanswered: true})
	c.submit(fmt.Sprintf("echo ran >> %s; echo before; %s; echo after; echo done > out", c.outside("runs"), gate(c.outside("gate"))), "--output", "out")
	c.eventually("the job is created", func() bool { return len(c.aws.Jobs()) == 1 })
	c.killServer()
	c.aws.Set(conditions{})
	c.eventually("its output arrives", func() bool { return c.printed("1") == "before\n" })
	c.killServer()
	c.open(c.outside("gate"))
	c.eventually("it ends with no server", func() bool { return c.aws.Jobs()[0].Status == "SUCCEEDED" })
	c.ok("wait", "1")
	c.ok("outputs", "1")
	equal(c.user, "its log, output and runs", c.printed("1")+c.read("out")+c.read(c.outside("runs")), "before\nafter\ndone\nran\n")
	equal(c.user, "calls and jobs", [2]int{c.aws.Calls("CreateJob"), len(c.aws.Jobs())}, [2]int{2, 1})
}

func deadlineForgotten(c customer) {
	c.aws.Set(conditions{Unanswered: true, Paused: true})
	c.submit("echo first")
	c.submit("echo second")
	c.eventually("the jobs are created", func() bool { return len(c.aws.Jobs()) == 2 })
	c.killServer()
	journals, err := filepath.Glob(filepath.Join(c.home, "deadline/*/journal.jsonl"))
	c.must(err)
	for _, journal := range journals { // a long time passes
		c.write(journal, regexp.MustCompile(`"sent":"\d{4}`).ReplaceAllString(c.read(journal), `"sent":"2020`))
	}
	c.aws.Set(conditions{Forgetful: true})
	c.ok("wait", "1")
	c.ok("wait", "2")
	equal(c.user, "their logs, and the jobs there", fmt.Sprint(c.printed("1"), c.printed("2"), len(c.aws.Jobs())), "first\nsecond\n2")
}

func deadlineSparse(c customer) {
	c.aws.Set(conditions{Sparse: true, Denied: "GetSessionAction"})
	id := c.submit(fmt.Sprintf("[ -e %s ] || { touch %[1]s; exit 1; }; echo at last", c.outside("tried")), "--retries", "1")
	j := c.reaches(id, job.Succeeded)
	equal(c.user, "the attempts", attemptsOf(j, 0), "exit succeeded")
	c.has(c.printed(id), "at last")
	c.has(c.failsWith(c.submit("true", "--gpu", "1"), job.Setup).Message, "NOT_COMPATIBLE")

	c.aws.Set(conditions{Sessionless: true})
	c.ok("run", "--output", "out", "--", "sh", "-c", "echo kept > out")
	equal(c.user, "the output", c.read("out"), "kept\n")
}

func deadlineRetries(c customer) {
	// Task 0 succeeds, task 1 does on its second attempt, and task 2 not until it is mended.
	script := `echo x >> "$0/count$i"; n=$(wc -l < "$0/count$i"); echo "attempt $n"; [ $n -gt $i ] || exit 7; echo $i > out$i`
	c.exits(1, "", "run", "--retries", "1", "--each", "i=0..2", "--", "sh", "-c", script, filepath.Dir(c.dir))
	j := c.failsWith("1", job.Exit)
	equal(c.user, "the attempts", fmt.Sprint(attemptsOf(j, 0), ",", attemptsOf(j, 1), ",", attemptsOf(j, 2), ",", *j.ExitCode), "succeeded,exit succeeded,exit exit,7")
	c.has(c.ok("logs", "1", "--task", "1"), "attempt 1\n", "attempt 2\n")
	equal(c.user, "jobs there", len(c.aws.Jobs()), 1)

	c.ok("retry", "1")
	j = c.reaches("1", job.Succeeded)
	c.ok("outputs", "1")
	equal(c.user, "the attempts", attemptsOf(j, 2), "exit exit succeeded")
	equal(c.user, "the tasks of the second job, and the outputs", fmt.Sprint(c.aws.Jobs()[1].Tasks, c.read("out0"), c.read("out1"), c.read("out2")), "10\n1\n2\n")

	slow, unprepared := c.submit("sleep 100", "--time", "1s"), c.submit("true", "--setup", "echo no such package; exit 4")
	c.has(c.failsWith(slow, job.Timeout).Message, "time limit of 1s")
	c.has(c.failsWith(unprepared, job.Setup).Message, `environment "setup" failed`, "status 4")
	c.has(c.ok("logs", unprepared), "no such package")
}

func deadlinePipelineRetry(c customer) {
	c.writePipeline()
	c.write(c.outside("fail-2"), "")
	c.exits(1, "", "run", "bundle", "-p", "Fail="+c.outside("fail"))
	j := c.failsWith("1", job.Exit)
	c.has(j.Message, "told to", "status 3")
	equal(c.user, "the last step's cause", *j.TaskList[3].Cause, job.Dependency)
	c.must(os.Remove(c.outside("fail-2")))
	c.ok("retry", "1")
	c.reaches("1", job.Succeeded)
	c.ok("outputs", "1")
	equal(c.user, "tasks run again", c.aws.Jobs()[1].Tasks, 2)
	equal(c.user, "what was gathered", c.read("bundle/out/all"), "hello  0.5 input\nhello  1.25 input\nhello  2.75 input\n")
}

func deadlineCancel(c customer) {
	// The two workers take the last tasks first.
	id := c.submit("echo openjd_progress: 40; "+gate(c.outside("gate")+"$i"), "--each", "i=0..3")
	counts := func(want job.Counts) {
		c.Helper()
		want.Total = 4
		c.eventually(fmt.Sprintf("it has %+v", want), func() bool { return c.show(id).Tasks == want })
	}
	counts(job.Counts{Running: 2, Queued: 2})
	c.has(c.ok("why", id), "waiting for a worker to be free")
	c.eventually("it shows progress", func() bool { return c.show(id).TaskList[3].Progress != nil })
	third := c.process(c.outside("gate3"))
	c.ok("cancel", id, "--task", "0")
	c.ok("cancel", id, "--task", "3")
	counts(job.Counts{Running: 2, Cancelled: 2})
	equal(c.user, "the cancelled task lives", third.Alive(), false)

	c.aws.Interrupt()
	c.eventually("they start over", func() bool { return attemptsOf(c.show(id), 1) == "preempted running" })
	c.open(c.outside("gate1"))
	counts(job.Counts{Running: 1, Succeeded: 1, Cancelled: 2})
	c.ok("cancel", id)
	c.reaches(id, job.Cancelled)
	equal(c.user, "the jobs there", fmt.Sprint(len(c.aws.Jobs()), " ", c.aws.Jobs()[0].Status), "1 CANCELED")

	c.aws.Set(conditions{Paused: true})
	id = c.submit("true")
	c.waitsFor(id, "waiting for a worker")
	c.aws.CancelAll()
	c.has(c.reaches(id, job.Cancelled).Message, "cancelled in Deadline Cloud")
}

func deadlineWaiting(c customer) {
	c.aws.Set(conditions{Creating: true})
	id := c.submit("true")
	c.waitsFor(id, "Deadline Cloud is creating job-")
	c.aws.Set(conditions{Blocked: "BUDGET_THRESHOLD_REACHED"})
	c.waitsFor(id, "its budget is spent")
	c.has(c.exits(1, "", "doctor").out, "its budget is spent")
	c.ok("cancel", id)
	c.reaches(id, job.Cancelled)
	c.has(c.failsWith(c.submit("true", "--max-wait", "1s"), job.Timeout).Message, "longest wait")
	for _, j := range c.aws.Jobs() {
		equal(c.user, "a job that was given up", j.Status, "CANCELED")
	}

	c.aws.Set(conditions{CreateFailure: "too many tasks in a step"})
	c.has(c.failsWith(c.submit("true"), job.Setup).Message, "could not create job-", "too many tasks in a step")

	c.aws.Set(conditions{GPUs: 1})
	id = c.submit("true", "--gpu", "2")
	c.has(c.failsWith(id, job.Setup).Message, "NOT_COMPATIBLE")
	jobs := c.aws.Jobs()
	equal(c.user, "it could still run there", jobs[len(jobs)-1].Status, "CANCELED")
	c.ok("retry", id, "--gpu", "1")
	c.reaches(id, job.Succeeded)

	c.writePipeline()
	c.write("bundle/template.yaml", pipeline+"    hostRequirements: {amounts: [{name: amount.worker.gpu, min: 2}]}\n")
	c.exits(1, "", "run", "bundle")
	c.has(c.failsWith("pipeline", job.Setup).Message, `step "gather" NOT_COMPATIBLE`)
}

func deadlineRefusals(c customer) {
	c.env = append(c.env, "TOKEN=secret")
	c.farm(`, gpu: "A10G,L4"`, "default: {fleets: [aws]}")
	c.aws.Set(conditions{NoConda: true})
	for words, flags := range map[string][]string{
		"--budget cannot be enforced":       {"--budget", "5", "--output", "out"},
		"forwards a secret":                 {"--env", "TOKEN"},
		"no containers":                     {"--image", "ubuntu:24.04"},
		"whatever made it fail":             {"--retries", "1", "--retry-on", "timeout"},
		"workers have 1 × A10G or L4":       {"--gpu", "H100"},
		"cannot be told which":              {"--gpu", "L4"},
		"the fleet is in us-east-1":         {"--region", "eu"},
		"add a conda queue environment":     {"--conda", "numpy"},
		"cannot take \"numpy 1.26\"; write": {"--conda", "'numpy 1.26'"},
	} {
		c.exits(2, words, slices.Concat([]string{"submit"}, flags, []string{"--", "true"})...)
	}
	hub := hubtest.Start(c.T, map[string]hubtest.Repository{"lab/tiny": {Files: map[string]string{"weights": "tiny"}}})
	c.env = append(c.env, "HF_ENDPOINT="+hub.URL)
	c.exits(2, "cannot have hf://", "submit", "--dry-run", "--input", "hf://lab/tiny", "--", "true")
	c.has(c.ok("submit", "--dry-run", "--gpu-mem", "9GB", "--", "python", "train.py"),
		"fleet: aws (deadline)", "CreateJob in "+c.aws.QueueID, "note: a task gets a whole card", "name: amount.worker.gpu.memory\n          min: 9216", "exec -- 'python' 'train.py'")
	c.has(c.ok("doctor"), `the queue "Stand-in" answers`, "go to 1 fleet", "can be listed", "no conda environment")
	c.farm("", "default: {fleets: [aws, here]}")
	c.has(c.ok("submit", "--dry-run", "--json", "--input", "hf://lab/tiny", "--", "true"), `"fleet":"here"`)
	equal(c.user, "jobs and objects there", len(c.aws.Jobs())+len(c.minio.Keys(c.T, c.aws.Prefix)), 0)
}

func deadlineCredentials(c customer) {
	c.aws.Set(conditions{Expired: true})
	c.has(c.exits(2, "deadline:GetQueue", "submit", "--", "true").err, "have expired", "aws sso login")

	c.aws.Set(conditions{Denied: "CreateJob"})
	id := c.submit("echo hello")
	c.has(c.failsWith(id, job.Setup).Message, "use credentials that are allowed deadline:CreateJob")
	c.aws.Set(conditions{Denied: "ListSessions"})
	c.ok("retry", id)
	c.waitsFor(id, "use credentials that are allowed deadline:ListSessions")
	c.aws.Set(conditions{Denied: "GetLogEvents"})
	c.reaches(id, job.Succeeded)
	c.has(c.ok("logs", id), "this is "+c.aws.Jobs()[0].ID, "use credentials that are allowed logs:GetLogEvents")

	c.ok("shutdown")
	c.env = slices.DeleteFunc(c.env, func(entry string) bool { return strings.Contains(entry, "ACCESS_KEY") })
	c.has(c.exits(2, "deadline:GetQueue", "submit", "--", "true").err, "no AWS credentials", "croft shutdown")
	c.has(c.exits(1, "", "doctor").out, "no AWS credentials")
}

func deadlineSpill(c customer) {
	c.farm("", "default: {fleets: [here, aws], spill_after: 0s}")
	c.writePipeline()
	c.hold("busy", "--queue", "local")
	c.ok("run", "bundle")
	equal(c.user, "what was gathered", c.read("bundle/out/all"), "hello  0.5 input\nhello  1.25 input\nhello  2.75 input\n")
	var fleets []string
	for _, task := range c.show("pipeline").TaskList {
		equal(c.user, "a task's attempts", len(task.Attempts), 1)
		fleets = append(fleets, task.Attempts[0].Fleet)
	}
	equal(c.user, "where the first step ran", strings.Join(fleets[:3], " "), "here aws aws")
}

func deadlineDeployed(c customer) {
	stacks := stacktest.Start(c.T, map[string]string{"Farm": c.aws.FarmID, "DefaultQueue": c.aws.QueueID, "JobAttachmentsBucket": attachtest.Bucket})
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		to := c.aws.URL
		if strings.Contains(r.In.URL.Path, "/budgets") || r.In.Method == http.MethodPost && r.In.URL.Path == "/" && r.In.Header.Get("X-Amz-Target") == "" {
			to = stacks.URL
		}
		address, _ := url.Parse(to)
		r.Out.URL.Scheme, r.Out.URL.Host = address.Scheme, address.Host
	}})
	c.last = front.Close
	c.aws.Set(conditions{GPUs: 1})
	c.write("../farm.yaml", fmt.Sprintf(`fleets: {gpu: {backend: deadline, region: %s, endpoint: %q, gpu: "A10G,L4"}}
queues: {default: {conda_channels: [bioconda], budget: {usd: 100, per: month}}}`, deadlinetest.Region, front.URL))
	c.ok("farm", "apply", "../farm.yaml")

	// It is large enough to be sent in parts.
	large := strings.Repeat("0123456789abcdef", 9<<16)
	c.write("large", large)
	r := c.exits(0, "outside --output", "run", "--gpu", "24GB", "--conda", "numpy", "--snapshot", "--output", "copy", "--",
		"sh", "-c", "echo $STAND_IN_CONDA; cat large large > copy; mkdir -p venv; touch venv/pyvenv.cfg aside")
	equal(c.user, "what it printed, with the queue's own channels", r.out, "numpy from deadline-cloud\n")
	equal(c.user, "the copy is whole", c.read("copy") == large+large, true)
	all := c.ok("outputs", "1", "--all")
	equal(c.user, "what else it wrote, in "+all, strings.Contains(all, "aside") && !strings.Contains(all, "venv"), true)
	c.exits(2, "which is 4; ask for fewer, or give the fleet cpus: 8..", "submit", "--cpus", "8", "--", "true")
	c.exits(2, "raise the fleet's memory", "submit", "--memory", "33GB", "--", "true")
	c.exits(2, "raise the fleet's disk", "submit", "--disk", "1TB", "--", "true")
	c.has(c.ok("doctor"), c.aws.QueueID+": it has a conda environment")
	if plan := c.ok("plan", "--gpu", "1", "--time", "1h", "--", "true"); !strings.Contains(plan, "gpu (deadline)") || strings.Contains(plan, "cannot run it") {
		c.Errorf("the plan is:\n%s", plan)
	}

	// The service would give a step to either of two fleets, whose cards have the same memory.
	c.write("../farm.yaml", fmt.Sprintf(`fleets:
  gpu: {backend: deadline, region: %s, endpoint: %q, gpu: "A10G,L40S"}
  small: {backend: deadline, region: %[1]s, endpoint: %[2]q, gpu: L4}
queues: {default: {budget: {usd: 100, per: month}}}`, deadlinetest.Region, front.URL))
	c.exits(0, "quota of G instance GPUs", "farm", "apply", "../farm.yaml")
	const marked = "- name: attr.croft.fleet\n          anyOf: [fleet_small]"
	c.has(c.ok("submit", "--dry-run", "--gpu", "L4", "--", "true"), marked)
	c.exits(2, "cannot be told which", "submit", "--gpu", "48GB", "--", "true")
	c.writePipeline()
	c.has(c.ok("submit", "--dry-run", "bundle"), "any of the queue's fleets", "A comment, which stays")
	c.has(c.ok("submit", "--dry-run", "--fleet", "small", "bundle"), marked)
}
