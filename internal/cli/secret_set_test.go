package cli

import (
	"strings"
	"testing"
)

func TestASecretLosesOnlyWhatAnEditorAdded(t *testing.T) {
	for text, want := range map[string]string{
		"abc": "abc", "abc\n": "abc", "abc\r\n": "abc", "abc\r": "abc", "abc\n\n": "abc", "abc\n  \n": "abc", "\ufeffabc\r\n": "abc",
		" a c \n": " a c ", "a\nb\n": "a\nb\n", "a\r\n\r\nb": "a\r\n\r\nb",
	} {
		if got, err := readSecret(strings.NewReader(text)); err != nil || got != want {
			t.Errorf("%q gives %q, want %q: %v", text, got, want, err)
		}
	}
}
