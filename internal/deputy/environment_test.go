package deputy

import (
	"maps"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/job"
)

func readEnvironment(text string) (map[string]string, error) {
	env := map[string]string{"HOME": "/home/a", "PATH": "/bin"}
	return env, setAll("file", text, func(name string) string { return env[name] }, func(name, value string) error {
		env[name] = value
		return nil
	})
}

func TestAnAccountsVariablesAreReadAsAShellWould(t *testing.T) {
	got, err := readEnvironment("\ufeff# note\r\nexport PATH=\"$HOME/bin:${PATH}\"\r\n\nKUBECONFIG=~/k\nKEY='a$b=c'\nsecret-key\n1=x")
	want := map[string]string{"HOME": "/home/a", "PATH": "/home/a/bin:/bin", "KUBECONFIG": "/home/a/k", "KEY": "a$b=c"}
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if err == nil || !strings.Contains(err.Error(), "file:6:") || !strings.Contains(err.Error(), "file:7:") || strings.Contains(err.Error(), "secret") {
		t.Errorf("the error is %v", err)
	}
}

func FuzzEnvironment(f *testing.F) {
	f.Add("A=\"$B\"\nexport B='\nC=${")
	f.Fuzz(func(t *testing.T, text string) {
		env, _ := readEnvironment(text)
		for name, value := range env {
			if !job.Identifier(name) || len(value) >= job.MaxString {
				t.Errorf("it set %q to %d bytes", name, len(value))
			}
		}
	})
}
