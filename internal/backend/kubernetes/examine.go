package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/kubernetes/cluster"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
)

const reachTime = 10 * time.Second

// right is what croft does to one resource of its namespace.
type right struct {
	group, resource, verbs string
	// lacking, if set, is what is lost without it. Otherwise no job can run.
	lacking string
}

// Examine implements backend.Examiner. It changes nothing in the cluster.
func (b *Backend) Examine(ctx context.Context, fleet farm.Fleet) []backend.Finding {
	address, s := b.address(fleet), settingsOf(fleet)
	c := cluster.New(address)
	brief, cancel := context.WithTimeout(ctx, reachTime)
	defer cancel()
	version, err := cluster.Call[struct{ GitVersion string }](brief, c, cluster.Request{Resource: cluster.Resource{Name: "version"}, Global: true})
	if err != nil {
		return []backend.Finding{{Subject: "cluster", Fault: true, Message: err.Error() + " (`kubectl version` must work with the fleet's kubeconfig and context)"}}
	}
	findings := []backend.Finding{{Subject: "cluster", Message: fmt.Sprintf("Kubernetes %s answers; Jobs go in namespace %s", cluster.Plain(version.GitVersion), address.Namespace)}}
	rights := []right{
		{"batch", "jobs", "create,get,list,watch,delete", ""},
		{"", "pods", "get,list,watch", ""},
		{"", "pods/exec", "create,get", ""},
		{"", "events", "list", "`croft why` cannot name a quota or a volume that holds up a pod"},
	}
	if s.Kueue != "" {
		rights = append(rights, right{"kueue.x-k8s.io", "workloads", "list", "`croft why` cannot give Kueue's reasons"})
	}
	for _, r := range rights {
		findings = append(findings, r.examine(ctx, c, address.Namespace))
	}
	if s.Kueue != "" {
		findings = append(findings, examineKueue(ctx, c, s.Kueue))
	}
	if s.ServiceAccount != "" {
		if account, err := cluster.Get[struct{}](ctx, c, cluster.Resource{Group: "api/v1", Name: "serviceaccounts"}, s.ServiceAccount); account == nil && err == nil {
			mend := fmt.Sprintf("the namespace has none called %[1]s; run `kubectl create serviceaccount %[1]s -n %s`, or change service_account", s.ServiceAccount, address.Namespace)
			findings = append(findings, backend.Finding{Subject: "service account", Fault: true, Message: mend})
		}
	}
	return append(findings, b.examineManifest(ctx, c, fleet, address.Namespace))
}

func (r right) examine(ctx context.Context, c *cluster.Client, namespace string) backend.Finding {
	resource, subresource, _ := strings.Cut(r.resource, "/")
	var denied []string
	for verb := range strings.SplitSeq(r.verbs, ",") {
		what := map[string]string{"namespace": namespace, "verb": verb, "group": r.group, "resource": resource, "subresource": subresource}
		review, err := cluster.Call[struct{ Status struct{ Allowed bool } }](ctx, c, cluster.Request{
			Method: http.MethodPost, Resource: cluster.Resource{Group: "apis/authorization.k8s.io/v1", Name: "selfsubjectaccessreviews"}, Global: true,
			Body: raw(object{"spec": raw(object{"resourceAttributes": raw(what)})}),
		})
		if err != nil {
			return backend.Finding{Subject: r.resource, Fault: true, Message: "your rights cannot be checked: " + err.Error()}
		}
		if !review.Status.Allowed {
			denied = append(denied, verb)
		}
	}
	if len(denied) == 0 {
		return backend.Finding{Subject: r.resource, Message: "you may " + strings.ReplaceAll(r.verbs, ",", ", ")}
	}
	role := "croft-" + strings.ReplaceAll(r.resource, "/", "-")
	return backend.Finding{Subject: r.resource, Fault: r.lacking == "", Message: fmt.Sprintf(
		"you may not %s them in namespace %s, so %s; have its administrator run `kubectl create role %[4]s -n %[2]s --verb=%[5]s --resource=%[6]s` and bind that role to you",
		strings.Join(denied, ", "), namespace, cmp.Or(r.lacking, "jobs cannot run"), role, r.verbs, strings.TrimSuffix(r.resource+"."+r.group, "."))}
}

func examineKueue(ctx context.Context, c *cluster.Client, queue string) backend.Finding {
	for _, version := range []cluster.Resource{workloads, olderWorkloads} {
		_, err := cluster.Call[struct{}](ctx, c, cluster.Request{Resource: cluster.Resource{Group: version.Group, Name: "localqueues"}, Object: queue})
		if err == nil {
			return backend.Finding{Subject: "kueue", Message: "the namespace has the LocalQueue " + queue}
		} else if cluster.Is(err, http.StatusForbidden) {
			return backend.Finding{Subject: "kueue", Message: "you may not read LocalQueues, so " + queue + " is not checked"}
		}
	}
	return backend.Finding{Subject: "kueue", Fault: true, Message: "no LocalQueue " + queue + " was found, so Jobs would stay suspended; install Kueue and make the queue, or change the fleet's kueue"}
}

// examineManifest has the cluster judge the Job of a task that asks for nothing.
func (b *Backend) examineManifest(ctx context.Context, c *cluster.Client, fleet farm.Fleet, namespace string) backend.Finding {
	launch := backend.Launch{Ref: backend.Ref{Key: backend.NewKey()}, Fleet: fleet, Spec: job.Spec{Steps: []job.Step{{Container: &job.Container{Image: "trial"}}}}}
	id, err := b.home.ID()
	if err != nil {
		return backend.Finding{Subject: "manifest", Fault: true, Message: err.Error()}
	}
	body, err := manifest(id, namespace, launch)
	if err == nil {
		err = createJob(ctx, c, body, url.Values{"dryRun": {"All"}})
	}
	switch {
	case err == nil:
		return backend.Finding{Subject: "manifest", Message: "the cluster would accept the fleet's Jobs"}
	case overQuota(err):
		return backend.Finding{Subject: "manifest", Message: "a Job would wait just now: " + err.Error()}
	}
	mend := "mend the fleet's pod_template; `croft run --dry-run` prints the manifest"
	if cluster.Is(err, http.StatusNotFound) {
		mend = fmt.Sprintf("run `kubectl create namespace %s`, or change the fleet's namespace", namespace)
	} else if cluster.Is(err, http.StatusForbidden) {
		mend = "ask the cluster's administrator, or change the fleet's namespace"
	}
	return backend.Finding{Subject: "manifest", Fault: true, Message: fmt.Sprintf("the cluster would refuse the fleet's Jobs: %v; %s", err, mend)}
}
