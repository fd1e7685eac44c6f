package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/format/farmfile"
	"github.com/croft/croft/internal/format/jobfile"
	"github.com/croft/croft/internal/format/yamldoc"
)

// verdict is the result of checking one file.
type verdict struct {
	File     string   `json:"file"`
	Kind     string   `json:"kind,omitempty"`
	Valid    bool     `json:"valid"`
	Errors   []string `json:"errors"`
	Warnings []string `json:"warnings"`
}

func (a *app) check() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "check FILE...",
		Short: "Check job and farm files",
		Long:  "Check job and farm files, each alone and without the server. The exit status is 2 if any is invalid.",
		Args:  needs(1, -1),
		RunE: func(_ *cobra.Command, paths []string) error {
			var verdicts []verdict
			var status error
			for _, path := range paths {
				v, err := checkFile(path)
				if verdicts = append(verdicts, v); err != nil {
					status = exitStatus(exitRefused)
				}
				if a.asJSON {
					continue
				}
				if a.warn(v.Warnings); err != nil {
					a.complain(err)
				} else {
					a.printf("%s: a valid %s file\n", printable(path), v.Kind)
				}
			}
			if a.asJSON {
				if err := printJSON(a, verdicts); err != nil {
					return err
				}
			}
			return status
		},
	})
}

func checkFile(path string) (verdict, error) {
	v := verdict{File: path, Errors: []string{}, Warnings: []string{}}
	data, err := yamldoc.ReadFile(path)
	switch {
	case err != nil:
	case farmfile.Is(data):
		v.Kind = "farm"
		_, err = farmfile.Read(path, data)
	default:
		var warnings []string
		warnings, err = jobfile.Check(path, data)
		v.Kind, v.Warnings = "job", append(v.Warnings, warnings...)
	}
	if v.Valid = err == nil; err != nil {
		v.Errors = strings.Split(err.Error(), "\n")
	}
	return v, err
}
