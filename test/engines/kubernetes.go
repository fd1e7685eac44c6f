package engines

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// Cluster is a Kubernetes cluster for a test and its subtests.
type Cluster struct {
	Engine
	// Image is busybox, and Address is the API server's host and port.
	Image, Address string
	runners        string
	namespaces     atomic.Int32
}

// UpCluster starts a cluster, once the tests of other packages have finished with theirs.
func UpCluster(t testing.TB) *Cluster {
	t.Helper()
	lock, err := os.Open(filepath.Join(project(t), "test", "engines", "kubernetes"))
	if err == nil {
		t.Cleanup(func() { _ = lock.Close() })
		err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		t.Fatal(err)
	}
	c := &Cluster{Engine: Up(t, "kubernetes"), runners: t.TempDir()}
	c.Image = c.Get("TEST_IMAGE")
	c.Address = strings.TrimPrefix(c.kubectl(t, "", "config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"), "https://")
	// busybox has no C library.
	program, main := filepath.Join(c.runners, "croft-linux-"+runtime.GOARCH), filepath.Join(project(t), "cmd", "croft")
	run(t, append(os.Environ(), "CGO_ENABLED=0"), "go", "build", "-o", program, main)
	return c
}

// Equip gives a croft home the build that runs in the cluster's pods.
func (c *Cluster) Equip(t testing.TB, home string) {
	t.Helper()
	err := os.MkdirAll(home, 0o700)
	if err == nil {
		err = os.Symlink(c.runners, filepath.Join(home, "runners"))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (c *Cluster) kubectl(t testing.TB, input string, args ...string) string {
	t.Helper()
	var said strings.Builder
	cmd := exec.Command("sh", append([]string{"-c", `exec kubectl "$@"`, "sh"}, args...)...) // the engine's PATH has it
	cmd.Env, cmd.Stdin, cmd.Stderr = c.Environ, strings.NewReader(input), &said
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("kubectl %q: %v\n%s", args, err, said.String())
	}
	return strings.TrimSpace(string(out))
}

// Namespace is a test's own, with a user who has only the rights that docs/reference/kubernetes.md lists.
type Namespace struct {
	Name, Token string
	cluster     *Cluster
	t           testing.TB
}

const rights = `
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: user}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: croft}
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
- {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: croft}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: croft}
subjects: [{kind: ServiceAccount, name: user, namespace: %[1]s}]
`

// Namespace makes a new one.
func (c *Cluster) Namespace(t testing.TB) Namespace {
	t.Helper()
	n := Namespace{Name: fmt.Sprint("team-", c.namespaces.Add(1)), cluster: c, t: t}
	n.Create(fmt.Sprintf(rights, n.Name))
	n.Token = n.Kubectl("create", "token", "user")
	return n
}

// Kubectl runs a command in the namespace as the cluster's administrator.
func (n Namespace) Kubectl(args ...string) string {
	n.t.Helper()
	return n.cluster.kubectl(n.t, "", append([]string{"-n", n.Name}, args...)...)
}

// Create has the administrator make the objects of a manifest.
func (n Namespace) Create(manifest string, flags ...string) string {
	n.t.Helper()
	return n.cluster.kubectl(n.t, manifest, append([]string{"-n", n.Name, "create", "--validate=false", "-f", "-"}, flags...)...)
}

// Left names the Jobs and pods that it has.
func (n Namespace) Left() string {
	n.t.Helper()
	return n.Kubectl("get", "jobs,pods", "-o", "name")
}

// Kubeconfig writes the user's, which reaches the API server through an address, and returns its path.
func (n Namespace) Kubeconfig(address string) string {
	n.t.Helper()
	path := filepath.Join(n.t.TempDir(), "kubeconfig")
	text := fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: user, namespace: %s}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %s/pki/tls.crt}}]
users: [{name: user, user: {token: %s}}]
`, n.Name, address, n.cluster.Dir, n.Token)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		n.t.Fatal(err)
	}
	return path
}
