package runner

import (
	"bytes"
	"slices"

	"github.com/croft/croft/internal/core/job"
)

const (
	// shortestSecret spares values such as "1" and "false", which would riddle a log and hide nothing.
	shortestSecret = 6
	maskedText     = "********"
)

// secretsOf lists the values to hide, longest first.
func secretsOf(ctx job.Context) [][]byte {
	var secrets [][]byte
	for _, v := range ctx.Variables {
		if !v.Masked {
			continue
		}
		value := []byte(v.Value)
		if len(value) >= shortestSecret || v.Secret != "" && len(value) > 0 {
			secrets = append(secrets, value)
		}
		// A value of several lines may be printed a line at a time, indented, or with other line ends.
		for line := range bytes.Lines(value) {
			if line = bytes.TrimSpace(line); len(line) >= shortestSecret && len(line) < len(value) {
				secrets = append(secrets, line)
			}
		}
	}
	slices.SortFunc(secrets, longestFirst)
	return secrets
}

func longestFirst(a, b []byte) int { return len(b) - len(a) }

// masker hides secrets in a stream, however it is cut into reads.
type masker struct {
	secrets [][]byte
	// held is the end of the stream so far, where that could be the start of a secret.
	held []byte
}

func (m *masker) filter(data []byte) []byte {
	if len(m.secrets) == 0 {
		return data
	}
	return m.replace(append(m.held, data...), true)
}

// flush returns what was held back, at the end of the stream.
func (m *masker) flush() []byte { return m.replace(m.held, false) }

// masked returns a whole text with its secrets hidden.
func masked(text string, secrets [][]byte) string {
	return string((&masker{secrets: secrets}).replace([]byte(text), false))
}

func (m *masker) replace(data []byte, more bool) []byte {
	m.held = nil
	var out []byte
next:
	for len(data) > 0 {
		for _, secret := range m.secrets {
			switch {
			case data[0] != secret[0]:
			case bytes.HasPrefix(data, secret):
				out, data = append(out, maskedText...), data[len(secret):]
				continue next
			case more && bytes.HasPrefix(secret, data):
				m.held = bytes.Clone(data)
				return out
			}
		}
		out, data = append(out, data[0]), data[1:]
	}
	return out
}
