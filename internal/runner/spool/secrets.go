package spool

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/croft/croft/internal/core/job"
)

// putSecretsAside returns a spec without the values of its secrets. Those go in a file of their own,
// under a key made for it, so that no one file or deleted block on the disk gives them away.
func (d Dir) putSecretsAside(spec *Spec) (*Spec, error) {
	if !slices.ContainsFunc(spec.Context.Variables, func(v job.Variable) bool { return v.Secret != "" }) {
		return spec, nil
	}
	spec = new(*spec)
	spec.Context.Variables, spec.SecretsKey = slices.Clone(spec.Context.Variables), make([]byte, 32)
	values := map[string]job.Text{}
	for i, v := range spec.Context.Variables {
		if v.Secret != "" {
			values[v.Name], spec.Context.Variables[i].Value = v.Value, ""
		}
	}
	plain, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	_, _ = rand.Read(spec.SecretsKey) // it never fails
	aead, err := sealer(spec.SecretsKey)
	if err != nil {
		return nil, err
	}
	return spec, os.WriteFile(d.path(secretsFile), aead.Seal(nil, nil, plain, nil), 0o600)
}

// takeSecrets puts the values back in a spec, and deletes their file.
func (d Dir) takeSecrets(spec *Spec) error {
	sealed, err := os.ReadFile(d.path(secretsFile))
	if err == nil {
		err = os.Remove(d.path(secretsFile))
	}
	aead, keyErr := sealer(spec.SecretsKey)
	if err = errors.Join(err, keyErr); err != nil {
		return fmt.Errorf("reading the job's secrets: %w", err)
	}
	var values map[string]job.Text
	plain, err := aead.Open(nil, nil, sealed, nil)
	if err != nil || json.Unmarshal(plain, &values) != nil {
		return errors.New("the file of the job's secrets is damaged")
	}
	for i, v := range spec.Context.Variables {
		if v.Secret != "" {
			spec.Context.Variables[i].Value = values[v.Name]
		}
	}
	return nil
}

func sealer(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
