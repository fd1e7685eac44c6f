package spool

import (
	"bytes"
	"os"
	"testing"

	"github.com/croft/croft/internal/core/job"
)

func TestSecretsAreSealedAndReadOnce(t *testing.T) {
	const value = "a-value-to-hide\xff"
	dir := Dir(t.TempDir())
	spec := &Spec{Context: job.Context{Variables: []job.Variable{{Name: "A", Value: value, Masked: true, Secret: "S"}, {Name: "B", Value: "plain"}}}}
	inbox, err := dir.OpenInbox()
	if err == nil {
		err = inbox.Write(spec, nil)
	}
	if err != nil || spec.Context.Variables[0].Value != value {
		t.Fatalf("%v, and the caller's spec has %+v", err, spec.Context)
	}
	for _, name := range []string{inboxFile, secretsFile} {
		if data, err := os.ReadFile(dir.path(name)); err != nil || bytes.Contains(data, []byte("to-hide")) {
			t.Errorf("%s has %q: %v", name, data, err)
		}
	}
	if read, _, err := dir.ReadSpec(); err != nil || read.Context.Variables[0].Value != value || read.Context.Variables[1].Value != "plain" {
		t.Errorf("the runner read %+v: %v", read.Context, err)
	}
	if _, _, err := dir.ReadSpec(); err == nil {
		t.Error("the secrets could be read again")
	}
}
