package kubernetes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/croft/croft/internal/backend/kubernetes/cluster"
	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/rent"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/prices"
	"github.com/croft/croft/internal/provider"
	"github.com/croft/croft/internal/provider/market"
	"github.com/croft/croft/internal/provider/vendors"
)

var nodePools = cluster.Resource{Group: "apis/compute.coreweave.com/v1alpha1", Name: "nodepools"}

// Pools is the provider of a CoreWeave fleet. A machine is a NodePool that scales between no node and
// one, and a Job of the same name whose pod holds all of that node. Tasks are packed into the
// pod as into any rented container. Once it ends, the autoscaler takes the node away.
type Pools struct {
	home  home.Home
	fleet farm.Fleet

	mu      sync.Mutex
	clients map[string]*cluster.Client
}

var _ provider.Provider = (*Pools)(nil)

// NewPools reads and calls nothing yet.
func NewPools(h home.Home, fleet farm.Fleet) *Pools {
	return &Pools{home: h, fleet: fleet, clients: map[string]*cluster.Client{}}
}

// pinFile is a link that holds what the fleet's address meant when it first rented. Were a change
// of the current context followed, its machines would seem to have gone while they were still billed.
func (p *Pools) pinFile() string {
	s := settingsOf(p.fleet)
	digest := sha256.Sum256(raw(cluster.Address{Kubeconfig: s.Kubeconfig, Context: s.Context, Namespace: s.Namespace}))
	return filepath.Join(p.home.Dir, "coreweave", fmt.Sprintf("%x", digest[:8]))
}

func (p *Pools) connect() (c *cluster.Client, address cluster.Address, err error) {
	pinned, err := os.Readlink(p.pinFile())
	if errors.Is(err, fs.ErrNotExist) {
		pinned, err = string(raw(addressOf(p.fleet))), nil
	}
	if err = cmp.Or(err, json.Unmarshal([]byte(pinned), &address)); err != nil {
		return nil, address, fmt.Errorf("reading %s: %w", p.pinFile(), err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients[pinned] == nil {
		p.clients[pinned] = cluster.New(address)
	}
	return p.clients[pinned], address, nil
}

func (p *Pools) pin(address cluster.Address) error {
	err := os.MkdirAll(filepath.Dir(p.pinFile()), 0o700)
	if err = cmp.Or(err, os.Symlink(string(raw(address)), p.pinFile())); errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Terms implements provider.Provider.
func (p *Pools) Terms() rent.Terms { return vendors.Terms(p.fleet) }

// Quote implements provider.Provider. CoreWeave has no call for prices or stock, so it gives the
// price table's nodes that can scale from zero, once the cluster has shown that it has pools.
func (p *Pools) Quote(ctx context.Context, q price.Query) ([]rent.Quote, error) {
	c, _, err := p.connect()
	if err == nil {
		_, err = listPools(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	quotes, err := nodesOnSale(p.home.Dir)
	return market.Fitting(quotes, q, market.Settings(p.fleet)), err
}

// nodesOnSale takes a user's own price for a type in place of croft's, even if it is higher: budgets are charged at it.
func nodesOnSale(home string) (quotes []rent.Quote, err error) {
	type kind struct {
		name string
		spot bool
	}
	own := map[kind]bool{}
	err = prices.Each(home, func(o price.Offer) {
		if o.Provider == farm.CoreWeave && o.Rentable() {
			quotes = append(quotes, rent.Quote{Offer: o, Token: o.InstanceType})
			if o.Kind == price.List {
				own[kind{o.InstanceType, o.Spot}] = true
			}
		}
	})
	return slices.DeleteFunc(quotes, func(q rent.Quote) bool { return q.Kind != price.List && own[kind{q.InstanceType, q.Spot}] }), err
}

// Create implements provider.Provider. The Job comes first, since it costs nothing without the pool.
func (p *Pools) Create(ctx context.Context, order rent.Order) (rent.Machine, error) {
	holder, err := holderManifest(p.fleet, order)
	if err != nil {
		return rent.Machine{}, &rent.Refusal{Trouble: rent.Invalid, Message: err.Error()}
	}
	c, address, err := p.connect()
	if err == nil {
		err = p.pin(address)
	}
	if err == nil {
		err = createJob(ctx, c, holder, url.Values{})
	}
	if err != nil {
		return rent.Machine{}, refusalIn(err)
	}
	r := cluster.Request{Method: http.MethodPost, Resource: nodePools, Global: true, Body: poolManifest(order), Query: url.Values{"fieldValidation": {"Strict"}}}
	if _, err := cluster.Call[struct{}](ctx, c, r); err != nil {
		// It is a refusal only if nothing is left.
		if refusal, ok := errors.AsType[*rent.Refusal](refusalIn(err)); ok && deleteHolder(ctx, c, order.Name) == nil {
			return rent.Machine{}, refusal
		}
		return rent.Machine{}, err
	}
	return rent.Machine{ID: order.Name, Name: order.Name, Phase: rent.Booting}, nil
}

// Destroy implements provider.Provider. The pool goes first, since it is what is billed.
func (p *Pools) Destroy(ctx context.Context, id string) error {
	c, _, err := p.connect()
	if err != nil {
		return err
	}
	return refusalIn(cmp.Or(deletePool(ctx, c, id), deleteHolder(ctx, c, id)))
}

func deleteObject(ctx context.Context, c *cluster.Client, r cluster.Request) error {
	if r.Object == "" || strings.ContainsAny(r.Object, "/.") {
		return fmt.Errorf("%.64q is not the name of a machine", r.Object) // it would name the whole collection
	}
	r.Method, r.Query = http.MethodDelete, url.Values{"propagationPolicy": {"Background"}}
	if _, err := cluster.Call[struct{}](ctx, c, r); !cluster.Is(err, http.StatusNotFound) {
		return err
	}
	return nil
}

func deletePool(ctx context.Context, c *cluster.Client, name string) error {
	return deleteObject(ctx, c, cluster.Request{Resource: nodePools, Global: true, Object: name})
}

func deleteHolder(ctx context.Context, c *cluster.Client, name string) error {
	return deleteObject(ctx, c, cluster.Request{Resource: jobs, Object: name})
}

// refusalIn finds the refusal in a cluster's answer, if there is one.
func refusalIn(err error) error {
	switch {
	case errors.Is(err, cluster.ErrCredentials):
		return &rent.Refusal{Trouble: rent.BadKey, Message: err.Error()}
	case !cluster.Is(err, http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusUnprocessableEntity):
		return err
	case strings.Contains(strings.ToLower(err.Error()), "quota"):
		return &rent.Refusal{Trouble: rent.Quota, Message: "the cluster is at a quota: " + err.Error()}
	case cluster.Is(err, http.StatusForbidden):
		return &rent.Refusal{Trouble: rent.BadKey, Message: err.Error() + "; docs/reference/rentals.md lists the rights that a CoreWeave fleet needs"}
	}
	return &rent.Refusal{Trouble: rent.Invalid, Message: "the cluster refuses the order: " + err.Error()}
}

const loginScheme = "kubernetes"

func loginOf(address cluster.Address, name, pod string) string {
	query := url.Values{"kubeconfig": address.Kubeconfig, "context": {address.Context}, "namespace": {address.Namespace}}
	return (&url.URL{Scheme: loginScheme, Host: name, Path: pod, RawQuery: query.Encode()}).String()
}

// Dial opens a shell on a machine that Pools has listed. The pod keeps its own deadline, which can
// be moved, so this first lifts the Job's, which is there for a pod that never starts.
func Dial(ctx context.Context, login string) (remote.Shell, error) {
	u, err := url.Parse(login)
	if err != nil || u.Scheme != loginScheme {
		return nil, fmt.Errorf("%.100q is not the address of a pod", login)
	}
	query := u.Query()
	c := cluster.New(cluster.Address{Kubeconfig: query["kubeconfig"], Context: query.Get("context"), Namespace: query.Get("namespace")})
	lift := cluster.Request{Method: http.MethodPatch, Resource: jobs, Object: u.Host, Body: json.RawMessage(`{"spec":{"activeDeadlineSeconds":null}}`)}
	if _, err := cluster.Call[struct{}](ctx, c, lift); err != nil {
		return nil, err
	}
	shell, err := c.Exec(ctx, strings.TrimPrefix(u.Path, "/"), containerName, "sh")
	if err != nil {
		return nil, err
	}
	return shell, nil
}
