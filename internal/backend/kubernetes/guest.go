package kubernetes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/backend/kubernetes/cluster"
	"github.com/croft/croft/internal/core/farm"
)

// addressFile, a link in a guest's mirror, has the address that was theirs when the allocation began.
const addressFile = "address"

// handle is where the server's own account would run an allocation, and what the farm says of that, from which a guest starts.
type handle struct {
	cluster.Address
	Written cluster.Address `json:"written,omitzero"`
}

// written leaves out a kubeconfig that the farm does not name, which is that of whoever applied it.
func written(fleet farm.Fleet) cluster.Address {
	s := settingsOf(fleet)
	a := cluster.Address{Context: s.Context, Namespace: s.Namespace}
	if s.KubeconfigNamed {
		a.Kubeconfig = s.Kubeconfig
	}
	return a
}

// guestAddress gives an address the guest's own kubeconfig, unless the farm names one for all.
func guestAddress(a cluster.Address) cluster.Address {
	if a.Kubeconfig != nil {
		return a.Pinned()
	}
	for _, path := range filepath.SplitList(os.Getenv("KUBECONFIG")) {
		if filepath.IsAbs(path) {
			a.Kubeconfig = append(a.Kubeconfig, path)
		}
	}
	if a.Kubeconfig == nil {
		a.Kubeconfig = []string{filepath.Join(os.Getenv("HOME"), ".kube", "config")}
	}
	return a.Pinned()
}

// address is where a fleet's Jobs would go now.
func (b *Backend) address(fleet farm.Fleet) cluster.Address {
	if b.Guest {
		return guestAddress(written(fleet))
	}
	return addressOf(fleet)
}

// admitGuest refuses one who has no way to the cluster, and whose Jobs would only hold the fleet's slots.
func (b *Backend) admitGuest(fleet farm.Fleet) error {
	if !b.Guest {
		return nil
	}
	if err := b.address(fleet).Check(); err != nil {
		why, _, _ := strings.Cut(err.Error(), "; set KUBECONFIG") // that advice is for whoever applies the farm
		return fmt.Errorf("%s; on a shared server you need a kubeconfig of your own: ~/.kube/config, or a KUBECONFIG in ~/.config/croft/environment", why)
	}
	return nil
}

// addressOfRef is where an allocation's Job is. A guest's is recorded at first use, since the server could not know it.
func (b *Backend) addressOfRef(ref backend.Ref) (cluster.Address, error) {
	var h handle
	if err := json.Unmarshal(ref.Handle, &h); err != nil {
		return h.Address, fmt.Errorf("reading the handle of allocation %d: %w", ref.ID, err)
	}
	if !b.Guest {
		return h.Address, nil
	}
	path := filepath.Join(string(b.mirror(ref)), addressFile)
	text, err := os.Readlink(path)
	if errors.Is(err, fs.ErrNotExist) {
		text = string(raw(guestAddress(h.Written)))
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.Symlink(text, path))
	}
	var address cluster.Address
	if err == nil {
		err = json.Unmarshal([]byte(text), &address)
	}
	return address, err
}
