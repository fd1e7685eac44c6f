package job

import (
	"slices"

	"github.com/croft/croft/internal/core/refuse"
)

// CheckSecretName refuses what cannot name a secret. It does not repeat the text, which may be a value in the wrong place.
func CheckSecretName(name string) error {
	if !Identifier(name) || len(name) > MaxName {
		return refuse.Errorf("a secret's name has up to %d letters, digits and _, and no digit first, as in HF_TOKEN", MaxName)
	}
	return nil
}

// CheckSecretValue refuses a value that no task could be given, whatever its variable is called.
func CheckSecretValue(value Text) error {
	if value == "" {
		return refuse.Errorf("the value is empty")
	}
	if why := flaw(value, MaxName+1); why != "" {
		return refuse.Errorf("the value %s", why)
	}
	return nil
}

// FromSecret reports whether a variable is to be given a secret's value.
func (c Context) FromSecret(variable string) bool {
	return slices.ContainsFunc(c.Variables, func(v Variable) bool { return v.Name == variable && v.Secret != "" })
}

func (v Variable) validateSecret() error {
	switch {
	case v.Secret == "":
		return nil
	case v.Value != "" || !v.Masked:
		return refuse.Errorf("variable %q names a secret, so it must be masked and have no value", v.Name)
	}
	return CheckSecretName(v.Secret)
}
