package farmfile

import (
	_ "embed" // for the presets
	"strings"
)

//go:embed local.yaml
var localPreset string

// Preset returns the text of a farm file to start from.
func Preset(name string) (text string, err error) {
	if err := choose("preset", strings.ToLower(name), []string{"local"}, []string{"cuda", "slurm", "kubernetes"}); err != nil {
		return "", err
	}
	return localPreset, nil
}
