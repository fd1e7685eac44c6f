package control

import (
	"os"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/secret"
)

// Secrets returns everyone's secrets.
func (c *Controller) Secrets() secret.Vault { return secret.NewVault(c.store, os.Getenv) }

// launchContext is a job's context with its secrets as they are now. An earlier server may have
// started the allocation, so a secret that is gone does not stop the launch: the runner fails its tasks.
func (c *Controller) launchContext(ref backend.Ref) (job.Context, error) {
	ctx, err := c.store.Context(ref.Job)
	if err == nil {
		err = c.Secrets().Fill(ref.Owner, &ctx)
	}
	return ctx, err
}
