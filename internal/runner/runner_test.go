package runner

import (
	"net"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

func TestSecretsAreMaskedHoweverOutputIsCut(t *testing.T) {
	secrets := secretsOf(job.Context{Variables: []job.Variable{
		{Value: "abaabc", Masked: true}, {Value: "abaabcab", Masked: true}, {Value: "ab", Masked: true}, {Value: "cccccc"},
	}})
	reference := strings.NewReplacer("abaabcab", maskedText, "abaabc", maskedText)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"a", "ab", "abaabc", "aba", "cccccc"})).Draw(t, "text"), "")
		m := masker{secrets: secrets}
		var got []byte
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "read")
			got, rest = append(got, m.filter([]byte(rest[:n]))...), rest[n:]
		}
		if got := string(append(got, m.flush()...)); got != reference.Replace(text) {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func TestPortInUseIsPassedOver(t *testing.T) {
	first := newPorts(321)
	taken := first.free()
	listener, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(taken))
	if err != nil {
		t.Fatal(err)
	}
	second := newPorts(321)
	if got := second.free(); got == taken {
		t.Errorf("port %d was given while in use", got)
	}
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
}
