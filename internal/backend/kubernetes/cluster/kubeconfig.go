package cluster

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/transport"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/yamldoc"
)

// accountFolder is where a pod finds its service account.
const accountFolder = "/var/run/secrets/kubernetes.io/serviceaccount"

// Address leads to a namespace. With no Kubeconfig it is in the cluster that this process runs in.
type Address struct {
	Kubeconfig []string `json:"kubeconfig,omitempty"`
	Context    string   `json:"context,omitempty"`
	Namespace  string   `json:"namespace,omitempty"`
}

// Pinned fills in the context and namespace that a means now, so that it outlasts
// a change of current context. If the files cannot be read it is a itself.
func (a Address) Pinned() Address {
	if found, err := a.read(); err == nil {
		return found.Address
	}
	return a
}

// Check says why the files do not lead to a namespace.
func (a Address) Check() error {
	_, err := a.read()
	return err
}

// access is all that the files say of an address.
type access struct {
	Address
	server server
	user   user
}

type server struct {
	URL        string `yaml:"server"`
	CA         string `yaml:"certificate-authority"`
	CAData     string `yaml:"certificate-authority-data"`
	Insecure   bool   `yaml:"insecure-skip-tls-verify"`
	ServerName string `yaml:"tls-server-name"`
	Proxy      string `yaml:"proxy-url"`
}

type user struct {
	Token     string              `yaml:"token"`
	TokenFile string              `yaml:"tokenFile"`
	Cert      string              `yaml:"client-certificate"`
	CertData  string              `yaml:"client-certificate-data"`
	Key       string              `yaml:"client-key"`
	KeyData   string              `yaml:"client-key-data"`
	Username  string              `yaml:"username"`
	Password  string              `yaml:"password"`
	As        string              `yaml:"as"`
	AsUID     string              `yaml:"as-uid"`
	AsGroups  []string            `yaml:"as-groups"`
	AsExtra   map[string][]string `yaml:"as-user-extra"`
	Exec      *plugin             `yaml:"exec"`
	// Provider's token is used as kubectl last left it.
	Provider struct{ Config map[string]string } `yaml:"auth-provider"`
}

// entry is an item of any of a kubeconfig's three lists.
type entry struct {
	Name    string
	Cluster server
	User    user
	Context struct{ Cluster, User, Namespace string }
}

type kubeconfig struct {
	Current                   string `yaml:"current-context"`
	Clusters, Users, Contexts []entry
}

func (a Address) read() (access, error) {
	if len(a.Kubeconfig) == 0 {
		return a.inside(accountFolder)
	}
	all, err := merge(a.Kubeconfig)
	if err != nil {
		return access{}, err
	}
	files := strings.Join(a.Kubeconfig, " + ")
	if a.Context = cmp.Or(a.Context, all.Current); a.Context == "" {
		return access{}, fmt.Errorf("%s has no current context; name one under the fleet's context in farm.yaml", files)
	}
	find := func(what, name string, list []entry) entry {
		var names []string
		for _, e := range list {
			if names = append(names, e.Name); e.Name == name {
				return e
			}
		}
		err = cmp.Or(err, fmt.Errorf("%s has no %s %.100q%s", files, what, name, refuse.Hint(name, names)))
		return entry{}
	}
	context := find("context", a.Context, all.Contexts).Context
	a.Namespace = cmp.Or(a.Namespace, context.Namespace, "default")
	found := access{Address: a, server: find("cluster", context.Cluster, all.Clusters).Cluster}
	if context.User != "" {
		found.user = find("user", context.User, all.Users).User
	}
	return found, cmp.Or(err, farm.CheckNamespace(a.Namespace))
}

// merge reads files as kubectl does: missing ones are passed over, and the first to give a thing wins.
func merge(paths []string) (all kubeconfig, err error) {
	found := false
	for _, path := range paths {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		one, err := readKubeconfig(path)
		if err != nil {
			return all, err
		}
		found, all.Current = true, cmp.Or(all.Current, one.Current)
		all.Clusters, all.Users = slices.Concat(all.Clusters, one.Clusters), slices.Concat(all.Users, one.Users)
		all.Contexts = slices.Concat(all.Contexts, one.Contexts)
	}
	if !found {
		return all, fmt.Errorf("there is no kubeconfig at %s; set KUBECONFIG, or the fleet's kubeconfig, and run `croft farm apply`", strings.Join(paths, " or "))
	}
	return all, nil
}

func readKubeconfig(path string) (config kubeconfig, err error) {
	data, err := yamldoc.ReadFile(path)
	if err != nil {
		return config, err
	}
	if err := yaml.Unmarshal(data, &config); err != nil {
		// The rest of such a message quotes the file, which has secrets.
		where, _, _ := strings.Cut(strings.Join(strings.Fields(err.Error()), " "), "`")
		return config, fmt.Errorf("%s is not a kubeconfig (%s); check it with `kubectl config view`", path, strings.TrimSpace(where))
	}
	locate := func(files ...*string) {
		for _, file := range files {
			if *file != "" && !filepath.IsAbs(*file) {
				*file = filepath.Join(filepath.Dir(path), *file)
			}
		}
	}
	for i := range config.Clusters {
		locate(&config.Clusters[i].Cluster.CA)
	}
	for i := range config.Users {
		u := &config.Users[i].User
		if locate(&u.TokenFile, &u.Cert, &u.Key); u.Exec != nil && strings.Contains(u.Exec.Command, "/") {
			locate(&u.Exec.Command)
		}
	}
	return config, nil
}

func (a Address) inside(account string) (access, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	own, err := os.ReadFile(filepath.Join(account, "namespace"))
	if host == "" || err != nil {
		return access{}, errors.New("the fleet has no kubeconfig, and croft is not in a pod with a service account; set KUBECONFIG and run `croft farm apply`")
	}
	a.Namespace = cmp.Or(a.Namespace, strings.TrimSpace(string(own)))
	return access{
		Address: a,
		server:  server{URL: "https://" + net.JoinHostPort(host, cmp.Or(port, "443")), CA: filepath.Join(account, "ca.crt")},
		user:    user{TokenFile: filepath.Join(account, "token")},
	}, nil
}

// transport returns the server's address, and how to call it. No credential is sent without TLS.
func (a access) transport() (*url.URL, *transport.Config, error) {
	s, u := a.server, a.user
	if !strings.Contains(s.URL, "://") {
		s.URL = "https://" + s.URL
	}
	base, err := url.Parse(s.URL)
	if err != nil || base.Host == "" || base.Scheme != "https" && base.Scheme != "http" {
		return nil, nil, fmt.Errorf("the server of context %.100q is not an address like https://host:6443; mend the kubeconfig", a.Context)
	}
	config := &transport.Config{UserAgent: "croft", Impersonate: transport.ImpersonationConfig{UserName: u.As, UID: u.AsUID, Groups: u.AsGroups, Extra: u.AsExtra}}
	if s.Proxy != "" {
		proxy, err := url.Parse(s.Proxy)
		if err != nil {
			return nil, nil, fmt.Errorf("the proxy-url of context %.100q is not an address; mend the kubeconfig", a.Context)
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	if base.Scheme == "http" {
		return base, config, nil
	}
	decode := func(key, text string) []byte {
		data, bad := base64.StdEncoding.DecodeString(text)
		if bad != nil {
			err = fmt.Errorf("the %s of context %.100q is not base64; mend the kubeconfig", key, a.Context)
		}
		return data
	}
	config.TLS = transport.TLSConfig{
		Insecure: s.Insecure, ServerName: s.ServerName, CAFile: s.CA, CertFile: u.Cert, KeyFile: u.Key,
		CAData: decode("certificate-authority-data", s.CAData), CertData: decode("client-certificate-data", u.CertData), KeyData: decode("client-key-data", u.KeyData),
	}
	config.BearerToken, config.BearerTokenFile = cmp.Or(u.Token, u.Provider.Config["id-token"], u.Provider.Config["access-token"]), u.TokenFile
	config.Username, config.Password = u.Username, u.Password
	return base, config, err
}

// stamp changes when a file does, as after a new login.
func (a Address) stamp() (stamp string) {
	for _, path := range a.Kubeconfig {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}
