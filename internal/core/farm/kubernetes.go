package farm

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// The strategies by which NVIDIA's device plugin offers MIG slices.
const (
	// MIGSingle offers each slice as if it were a card.
	MIGSingle = "single"
	// MIGMixed offers a resource for each profile.
	MIGMixed = "mixed"
)

const (
	maxPodTemplate = 256 << 10
	lowerAndDigits = "abcdefghijklmnopqrstuvwxyz0123456789"
)

// KubernetesSettings are those of a Kubernetes fleet.
type KubernetesSettings struct {
	// Kubeconfig lists absolute files, of which the first to give a thing wins. With none, croft is inside the cluster.
	Kubeconfig []string `json:"kubeconfig,omitempty"`
	// KubeconfigNamed says that the farm names it. Otherwise the guests of a shared server each use their own.
	KubeconfigNamed bool   `json:"kubeconfig_named,omitempty"`
	Context         string `json:"context,omitempty"`
	Namespace       string `json:"namespace,omitempty"`
	// Image serves the jobs that name none.
	Image          string            `json:"image,omitempty"`
	ServiceAccount string            `json:"service_account,omitempty"`
	PullSecrets    []string          `json:"pull_secrets,omitempty"`
	NodeSelector   map[string]string `json:"node_selector,omitempty"`
	Tolerations    []Toleration      `json:"tolerations,omitempty"`
	// Shm bounds /dev/shm. Zero leaves it to the pod's memory limit.
	Shm   unit.Bytes `json:"shm_bytes,omitempty"`
	Kueue string     `json:"kueue,omitempty"`
	// GPUVendor is whose cards a request gets if it does not say. Empty is NVIDIA.
	GPUVendor gpu.Vendor `json:"gpu_vendor,omitempty"`
	// ModelLabel is a node label whose values are the models that jobs name. Empty is the vendor's own label.
	ModelLabel string `json:"model_label,omitempty"`
	// MIG is a strategy, or empty if cards are whole. MIGProfiles are those on offer under MIGMixed.
	MIG         string   `json:"mig,omitempty"`
	MIGProfiles []string `json:"mig_profiles,omitempty"`
	// Deadline bounds the life of a Job. Zero is the backend's default.
	Deadline unit.Duration `json:"deadline_seconds,omitempty"`
	// PodTemplate is a PodTemplateSpec in JSON. Its first container is the task's.
	PodTemplate string `json:"pod_template,omitempty"`
}

// Toleration lets a pod onto nodes with a taint. Its JSON is that of Kubernetes.
type Toleration struct {
	Key      string `json:"key,omitempty"`
	Operator string `json:"operator,omitempty"`
	Value    string `json:"value,omitempty"`
	Effect   string `json:"effect,omitempty"`
	Seconds  *int64 `json:"tolerationSeconds,omitempty"`
}

// String is in the form that kubectl gives a taint.
func (t Toleration) String() string {
	text := cmp.Or(t.Key, "*")
	if t.Operator != "Exists" {
		text += "=" + t.Value
	}
	if t.Effect != "" {
		text += ":" + t.Effect
	}
	if t.Seconds != nil {
		text += fmt.Sprintf(" for %ds", *t.Seconds)
	}
	return text
}

func (t Toleration) validate() error {
	effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	switch {
	case t.Effect != "" && !slices.Contains(effects, t.Effect):
		return fmt.Errorf("a toleration has the unknown effect %.64q%s", t.Effect, refuse.Hint(t.Effect, effects))
	case !slices.Contains([]string{"", "Equal", "Exists"}, t.Operator):
		return fmt.Errorf("a toleration has the operator %.64q; write Equal or Exists", t.Operator)
	case t.Operator == "Exists" && t.Value != "":
		return fmt.Errorf("the toleration of %.64q has both a value and the operator Exists; keep one", t.Key)
	case t.Key == "" && t.Operator == "Exists":
		return nil
	}
	return checkLabel("tolerations", t.Key, t.Value)
}

// IsLabelValue reports whether Kubernetes allows text as the value of a label.
func IsLabelValue(text string) bool {
	return text == "" || len(text) <= maxName && isKubernetesName(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"+lowerAndDigits, "-_.")
}

func isKubernetesName(text, anywhere, inside string) bool {
	return text != "" && strings.Trim(text, anywhere+inside) == "" && strings.Trim(text, inside) == text
}

func checkLabel(key, name, value string) error {
	prefix, rest, prefixed := strings.Cut(name, "/")
	if !prefixed {
		rest = name
	}
	switch {
	case rest == "" || !IsLabelValue(rest) || prefixed && !isKubernetesName(prefix, lowerAndDigits, "-."):
		return fmt.Errorf("%s has %.64q, which cannot name a label; write one like example.com/pool", key, name)
	case !IsLabelValue(value):
		return fmt.Errorf("%s has the value %.64q; use up to %d letters and digits, with -, _ or dots between them", key, value, maxName)
	}
	return nil
}

// checkObject refuses what cannot name an object in a cluster. A name that passes is safe in a URL.
func checkObject(key, name, inside string, most int) error {
	if name != "" && (len(name) > most || !isKubernetesName(name, lowerAndDigits, inside)) {
		return fmt.Errorf("%s %.64q is not a name that Kubernetes allows; use up to %d lower-case letters and digits, with - between them", key, name, most)
	}
	return nil
}

// CheckNamespace refuses what cannot name a namespace.
func CheckNamespace(name string) error { return checkObject("namespace", name, "-", maxName) }

// ParseMIGProfile returns the compute slices and the memory that a profile such as 2g.10gb is named for.
func ParseMIGProfile(name string) (slices int, memory unit.Bytes, ok bool) {
	_, err := fmt.Sscanf(name, "%dg.%dgb", &slices, &memory)
	return slices, memory * unit.GiB, err == nil && slices > 0 && memory > 0 && memory < 1<<20 && IsLabelValue("mig-"+name)
}

func (s *KubernetesSettings) validate() error {
	if s == nil {
		return nil
	}
	const longName = 253
	err := cmp.Or(
		CheckNamespace(s.Namespace), checkObject("service_account", s.ServiceAccount, "-.", longName), checkObject("kueue", s.Kueue, "-.", maxName),
		s.validateValues(), s.validateGPUs(), s.validateTemplate(),
	)
	for _, secret := range s.PullSecrets {
		err = cmp.Or(err, checkObject("pull_secrets", secret, "-.", longName))
	}
	for _, name := range slices.Sorted(maps.Keys(s.NodeSelector)) {
		err = cmp.Or(err, checkLabel("node_selector", name, s.NodeSelector[name]))
	}
	for _, t := range s.Tolerations {
		err = cmp.Or(err, t.validate())
	}
	return err
}

func (s *KubernetesSettings) validateValues() error {
	switch {
	case slices.ContainsFunc(s.Kubeconfig, func(path string) bool { return !strings.HasPrefix(path, "/") }):
		return errors.New("kubeconfig is not an absolute path; give the whole path")
	case strings.ContainsFunc(strings.Join(s.Kubeconfig, "")+s.Context, job.Control):
		return errors.New("kubeconfig or context has a control character; use plain text")
	case s.Shm < 0 || s.Shm > job.MaxBytes:
		return fmt.Errorf("shm is %s; give at most %s", s.Shm, job.MaxBytes)
	case s.Deadline != 0 && (s.Deadline.Std() < time.Second || s.Deadline >= job.MaxDuration):
		return fmt.Errorf("deadline is %s; give at least a second, and under 10 years", s.Deadline)
	case s.Image == "":
		return nil
	}
	_, err := RegistryImage(s.Image)
	return err
}

// RegistryImage returns an image's name as a cluster takes it. Its error is a refusal.
func RegistryImage(image string) (string, error) {
	c := job.Container{Image: strings.TrimPrefix(image, "docker://")}
	if c.Image == "" || c.NeedsApptainer() || c.Transport() != "" || strings.ContainsFunc(image, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", refuse.Errorf("a cluster cannot run the image %.200q, which is not a name in a registry; push it to one, and name it as in ghcr.io/team/train:1", image)
	}
	return c.Image, nil
}

func (s *KubernetesSettings) validateGPUs() error {
	switch {
	case s.GPUVendor != "" && s.GPUVendor != gpu.NVIDIA && s.GPUVendor != gpu.AMD:
		return fmt.Errorf("gpu_vendor is %.64q; write nvidia or amd", s.GPUVendor)
	case s.MIG != "" && s.MIG != MIGSingle && s.MIG != MIGMixed:
		return fmt.Errorf("mig is %.64q; write the device plugin's strategy: none, single or mixed", s.MIG)
	case len(s.MIGProfiles) > 0 && s.MIG != MIGMixed:
		return errors.New("mig_profiles lists the resources of the mixed strategy; add mig: mixed, or remove it")
	}
	for _, name := range s.MIGProfiles {
		if _, _, ok := ParseMIGProfile(name); !ok {
			return fmt.Errorf("mig_profiles has %.64q, which is not a profile; write one like 1g.10gb", name)
		}
	}
	if s.ModelLabel == "" {
		return nil
	}
	return checkLabel("model_label", s.ModelLabel, "")
}

// validateTemplate refuses only what would be overruled. The cluster judges the rest.
func (s *KubernetesSettings) validateTemplate() error {
	var t struct {
		Spec struct {
			RestartPolicy string
			Containers    []struct{ Command, Args []string }
		}
	}
	if len(s.PodTemplate) > maxPodTemplate {
		return fmt.Errorf("pod_template is over %s; shorten it", unit.Bytes(maxPodTemplate))
	}
	err := json.Unmarshal([]byte(cmp.Or(s.PodTemplate, "{}")), &t)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("pod_template cannot have a value of type %s as %s; write it as in a Pod's manifest", wrong.Value, cmp.Or(strings.ToLower(wrong.Field), "a whole"))
	}
	switch containers := t.Spec.Containers; {
	case err != nil:
		return fmt.Errorf("pod_template: %w", err)
	case t.Spec.RestartPolicy != "" && t.Spec.RestartPolicy != "Never":
		return errors.New("pod_template sets restartPolicy, but croft does its own retries; remove it")
	case len(containers) > 0 && len(containers[0].Command)+len(containers[0].Args) > 0:
		return errors.New("the first container of pod_template is the task's, and takes no command or args; remove them, or put a container {name: task} before it")
	}
	return nil
}

func (s *KubernetesSettings) settings() []setting {
	if s == nil {
		return nil
	}
	var selector, tolerations []string
	for _, name := range slices.Sorted(maps.Keys(s.NodeSelector)) {
		selector = append(selector, name+"="+s.NodeSelector[name])
	}
	for _, t := range s.Tolerations {
		tolerations = append(tolerations, t.String())
	}
	template := ""
	if digest := sha256.Sum256([]byte(s.PodTemplate)); s.PodTemplate != "" {
		template = fmt.Sprintf("version %x", digest[:4])
	}
	list := func(items []string) string { return strings.Join(items, " + ") }
	return given(
		setting{"kubeconfig", list(s.Kubeconfig)}, setting{"context", s.Context}, setting{"namespace", s.Namespace}, setting{"image", s.Image},
		setting{"service_account", s.ServiceAccount}, setting{"pull_secrets", list(s.PullSecrets)}, setting{"node_selector", list(selector)},
		setting{"tolerations", list(tolerations)}, setting{"shm", unlessZero(s.Shm)}, setting{"kueue", s.Kueue},
		setting{"gpu_vendor", string(s.GPUVendor)}, setting{"model_label", s.ModelLabel}, setting{"mig", s.MIG},
		setting{"mig_profiles", list(s.MIGProfiles)}, setting{"deadline", unlessZero(s.Deadline)}, setting{"pod_template", template},
	)
}
