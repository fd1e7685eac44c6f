package jobfile

import (
	"fmt"
	"strings"

	"github.com/croft/croft/internal/core/job"
)

// addSecret reads NAME or VARIABLE=NAME.
func (d *Draft) addSecret(text string) error {
	variable, name, renamed := strings.Cut(text, "=")
	if !renamed {
		name = variable
	}
	if err := job.CheckSecretName(name); err != nil {
		return fmt.Errorf("%w; store a value with `croft secret set NAME`, and give that name here", err)
	}
	return d.addVariable(job.Variable{Name: variable, Masked: true, Secret: name})
}
