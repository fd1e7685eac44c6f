package farmfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/yamldoc"
)

var kubernetesKeys = []string{
	"kubeconfig", "context", "namespace", "image", "service_account", "pull_secrets", "node_selector", "tolerations",
	"shm", "kueue", "gpu_vendor", "model_label", "mig", "mig_profiles", "deadline", "pod_template",
}

// readKubernetes reads a fleet's pairs whose keys are among kubernetesKeys. Paths start from dir.
func readKubernetes(doc *yamldoc.Doc, pairs []yamldoc.Pair, dir string) *farm.KubernetesSettings {
	s := &farm.KubernetesSettings{Kubeconfig: usersKubeconfig()}
	for _, pair := range pairs {
		var err error
		switch pair.Key {
		case "pull_secrets":
			s.PullSecrets, _ = words(doc, pair)
		case "mig_profiles":
			s.MIGProfiles, _ = words(doc, pair)
		case "node_selector":
			s.NodeSelector = readSelector(doc, pair)
		case "tolerations":
			s.Tolerations = readTolerations(doc, pair)
		case "pod_template":
			s.PodTemplate, err = readPodTemplate(pair.Value, dir)
		default:
			if text, ok := doc.Text(pair); ok {
				err = setKubernetes(s, pair.Key, strings.TrimSpace(text), dir)
			}
		}
		if err != nil {
			doc.Errorf(pair.Line, "%v", err)
		}
	}
	return s
}

func setKubernetes(s *farm.KubernetesSettings, key, text, dir string) (err error) {
	switch key {
	case "kubeconfig":
		if text, err = locate(dir, text); err == nil {
			s.Kubeconfig, s.KubeconfigNamed = []string{text}, true
		}
	case "context":
		s.Context = text
	case "namespace":
		s.Namespace = text
	case "image":
		s.Image = text
	case "service_account":
		s.ServiceAccount = text
	case "kueue":
		s.Kueue = text
	case "model_label":
		s.ModelLabel = text
	case "gpu_vendor":
		s.GPUVendor = gpu.Vendor(strings.ToLower(text))
	case "mig":
		if s.MIG = strings.ToLower(text); s.MIG == "none" {
			s.MIG = ""
		}
	case "shm":
		s.Shm, err = unit.ParseBytes(text)
	case "deadline":
		if s.Deadline, err = unit.ParseDuration(text); err == nil && s.Deadline == 0 {
			err = errors.New("every Job has one; give more than 0, or leave it out")
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// usersKubeconfig finds the files that kubectl would read now, since the server's environment may be another.
func usersKubeconfig() (files []string) {
	for _, path := range filepath.SplitList(os.Getenv("KUBECONFIG")) {
		if whole, err := filepath.Abs(path); path != "" && err == nil {
			files = append(files, whole)
		}
	}
	usual, err := locate("", "~/.kube/config")
	if len(files) > 0 || err != nil {
		return files
	}
	if _, err := os.Stat(usual); err != nil && os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return nil
	}
	return []string{usual}
}

// readSelector takes a map, or name=value as kubectl and Nextflow write it.
func readSelector(doc *yamldoc.Doc, pair yamldoc.Pair) map[string]string {
	selector := map[string]string{}
	if pair.Value.Kind == yamldoc.Map {
		for _, entry := range doc.Entries(pair.Value, pair.Key) {
			selector[entry.Key], _ = doc.Text(entry)
		}
		return selector
	}
	list, _ := words(doc, pair)
	for _, word := range list {
		name, value, ok := strings.Cut(word, "=")
		if selector[name] = value; !ok {
			doc.Errorf(pair.Line, "node_selector has %.64q, with no value; write a map, as in {pool: gpu}", word)
		}
	}
	return selector
}

// readTolerations takes maps as in a manifest, or taints as kubectl writes them: key[=value][:effect].
func readTolerations(doc *yamldoc.Doc, pair yamldoc.Pair) (list []farm.Toleration) {
	items := pair.Value.Items
	if pair.Value.Kind == yamldoc.Scalar || pair.Value.Kind == yamldoc.Map {
		items = []*yamldoc.Node{pair.Value}
	}
	for _, item := range items {
		if item.Kind != yamldoc.Scalar {
			list = append(list, readToleration(doc, item))
			continue
		}
		taint, effect, _ := strings.Cut(item.Text, ":")
		key, value, valued := strings.Cut(taint, "=")
		t := farm.Toleration{Key: key, Operator: "Equal", Value: value, Effect: effect}
		if !valued && key != "" {
			t.Operator = "Exists"
		}
		list = append(list, t)
	}
	return list
}

func readToleration(doc *yamldoc.Doc, item *yamldoc.Node) (t farm.Toleration) {
	for _, field := range doc.Fields(item, "a toleration", yamldoc.Keys{Known: []string{"key", "operator", "value", "effect", "tolerationSeconds"}}) {
		text, _ := doc.Text(field)
		switch field.Key {
		case "key":
			t.Key = text
		case "operator":
			t.Operator = text
		case "value":
			t.Value = text
		case "effect":
			t.Effect = text
		default:
			seconds, err := strconv.ParseInt(text, 10, 64)
			if t.Seconds = &seconds; err != nil {
				doc.Errorf(field.Line, "tolerationSeconds is %.64q; give a whole number", text)
			}
		}
	}
	return t
}
