package cli

import (
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/server"
)

// build describes this binary. Commit and Date are empty for one that was not built in a checkout.
type build struct {
	Version string `json:"version"`
	Commit  string `json:"commit"`
	Date    string `json:"date"`
	Go      string `json:"go"`
	OS      string `json:"os"`
	Arch    string `json:"arch"`
}

func (a *app) version() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "version",
		Short: "Print this binary's version",
		Long:  "Print this binary's version. It needs no server; `croft doctor` says whether the running one is another build.",
		Args:  needs(0, 0),
		RunE: func(*cobra.Command, []string) error {
			b := thisBuild()
			if a.asJSON {
				return printJSON(a, b)
			}
			details := []string{b.Go, b.OS + "/" + b.Arch}
			if b.Commit != "" {
				details = append([]string{b.Commit[:min(len(b.Commit), 7)], b.Date}, details...)
			}
			a.printf("croft %s (%s)\n", b.Version, strings.Join(details, ", "))
			return nil
		},
	})
}

func thisBuild() build {
	b := build{Version: server.Version(), Go: runtime.Version(), OS: runtime.GOOS, Arch: runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			switch setting.Key {
			case "vcs.revision":
				b.Commit = setting.Value
			case "vcs.time":
				b.Date = setting.Value
			}
		}
	}
	return b
}
