package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/croft/croft/internal/backend/kubernetes/cluster"
	"github.com/croft/croft/internal/sleep"
	"github.com/croft/croft/test/engines"
)

// nodePoolKind has the fields that CoreWeave's documentation names. It publishes no schema.
const nodePoolKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodepools.compute.coreweave.com}
spec:
  group: compute.coreweave.com
  scope: Cluster
  names: {kind: NodePool, plural: nodepools}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [instanceType, targetNodes]
            properties:
              instanceType: {type: string, enum: [gd-8xl40-i128, gd-8xh100ib-i128]}
              computeClass: {type: string, enum: [default, spot]}
              autoscaling: {type: boolean}
              targetNodes: {type: integer}
              minNodes: {type: integer}
              maxNodes: {type: integer}
              nodeLabels: {type: object, additionalProperties: {type: string}}
              nodeTaints:
                type: array
                items: {type: object, required: [key, effect], properties: {key: {type: string}, value: {type: string}, effect: {type: string}}}
          status: {type: object, properties: {currentNodes: {type: integer}}}
`

// poolRights are what docs/reference/rentals.md adds to a Kubernetes fleet's.
const poolRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [{apiGroups: [compute.coreweave.com], resources: [nodepools], verbs: [create, list, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: ServiceAccount, name: user, namespace: %[1]s}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lift}
rules: [{apiGroups: [batch], resources: [jobs], verbs: [patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lift}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lift}
subjects: [{kind: ServiceAccount, name: user, namespace: %[1]s}]
`

var (
	poolResource = cluster.Resource{Group: "apis/compute.coreweave.com/v1alpha1", Name: "nodepools"}
	nodeResource = cluster.Resource{Group: "api/v1", Name: "nodes"}
	podResource  = cluster.Resource{Group: "api/v1", Name: "pods"}
)

// autoscaler stands in for CoreWeave's controller. It lends the cluster's one node, with eight cards, to one pool at a time.
type autoscaler struct {
	client *cluster.Client
	// soldOut keeps pools from getting the node, and lent counts the times that one has.
	soldOut atomic.Bool
	lent    atomic.Int32
	// billing is set while a pool has the node.
	billing atomic.Bool
	holder  string
}

func startAutoscaler(t *testing.T, c *engines.Cluster, n engines.Namespace) *autoscaler {
	t.Helper()
	n.Create(nodePoolKind)
	n.Kubectl("wait", "--for=condition=Established", "crd/nodepools.compute.coreweave.com")
	n.Kubectl("patch", "node", "node1", "--subresource=status", "--type=merge", "--patch", `{"status": {"capacity": {"nvidia.com/gpu": "8"}}}`)
	a := &autoscaler{client: cluster.New(cluster.Address{Kubeconfig: []string{c.Get("KUBECONFIG")}, Namespace: n.Name})}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for sleep.For(t.Context(), 100*time.Millisecond) == nil {
			if err := a.reconcile(t.Context()); err != nil && t.Context().Err() == nil && !cluster.Is(err, http.StatusNotFound, http.StatusUnprocessableEntity) {
				t.Errorf("the stand-in for CoreWeave's controller: %v", err)
			}
		}
	})
	return a
}

type poolObject struct {
	Metadata struct{ Name, DeletionTimestamp string }
	Spec     struct {
		Autoscaling                     bool
		TargetNodes, MinNodes, MaxNodes int
		NodeLabels                      map[string]string
		NodeTaints                      json.RawMessage
	}
}

type podObject struct {
	Spec   struct{ NodeSelector map[string]string }
	Status struct{ Phase string }
}

func (p poolObject) wantsNode(pods []podObject) bool {
	waitedFor := slices.ContainsFunc(pods, func(pod podObject) bool {
		for label, value := range p.Spec.NodeLabels {
			if pod.Spec.NodeSelector[label] == value {
				return pod.Status.Phase == "Pending" || pod.Status.Phase == "Running"
			}
		}
		return false
	})
	if !p.Spec.Autoscaling {
		return p.Spec.TargetNodes > 0
	}
	return p.Spec.MinNodes > 0 || p.Spec.MaxNodes > 0 && waitedFor
}

func (a *autoscaler) patch(ctx context.Context, resource cluster.Resource, name, patch string) error {
	_, err := cluster.Call[struct{}](ctx, a.client, cluster.Request{Method: http.MethodPatch, Resource: resource, Global: true, Object: name, Body: []byte(patch)})
	return err
}

func (a *autoscaler) reconcile(ctx context.Context) error {
	pools, err := cluster.Call[struct{ Items []poolObject }](ctx, a.client, cluster.Request{Resource: poolResource, Global: true})
	if err != nil {
		return err
	}
	pods, err := cluster.Call[struct{ Items []podObject }](ctx, a.client, cluster.Request{Resource: podResource})
	for _, pool := range pools.Items {
		if err == nil {
			err = a.scale(ctx, pool, pods.Items)
		}
	}
	return err
}

// scale keeps a deleted pool until its node has gone.
func (a *autoscaler) scale(ctx context.Context, pool poolObject, pods []podObject) error {
	name, deleted := pool.Metadata.Name, pool.Metadata.DeletionTimestamp != ""
	has := !deleted && pool.wantsNode(pods) && (a.holder == name || a.holder == "" && !a.soldOut.Load())
	if !has && a.holder == name {
		if err := a.lend(ctx, pool, false); err != nil {
			return err
		}
	}
	finalizers, nodes := `["stand-in/node"]`, 0
	if deleted {
		finalizers = "null"
	} else if has {
		nodes = 1
	}
	err := a.patch(ctx, poolResource, name, fmt.Sprintf(`{"metadata":{"finalizers":%s},"status":{"currentNodes":%d}}`, finalizers, nodes))
	if err == nil && has && a.holder == "" {
		return a.lend(ctx, pool, true)
	}
	return err
}

func (a *autoscaler) lend(ctx context.Context, pool poolObject, lend bool) error {
	labels, taints := map[string]*string{}, "null"
	for label, value := range pool.Spec.NodeLabels {
		if labels[label] = nil; lend {
			labels[label] = &value
		}
	}
	if a.holder = ""; lend {
		a.holder, taints = pool.Metadata.Name, string(pool.Spec.NodeTaints)
		a.lent.Add(1)
	}
	a.billing.Store(lend)
	text, _ := json.Marshal(labels) // strings always marshal
	return a.patch(ctx, nodeResource, "node1", fmt.Sprintf(`{"metadata":{"labels":%s},"spec":{"taints":%s}}`, text, taints))
}
